"""Several networks of one architecture as one module, whose forward pass is one batched computation."""

import warnings
from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from permlab._core.layers import layer_output
from permlab.symmetry.batches import Sets
from permlab.training.hidden_state import one_hidden_state
from permlab.training.settings import Settings


class NetworkStack(nn.Module):
    """Reads a batch made of one equal part for each network, and gives each part to its own network.

    Each weight is stacked on a new first axis, and the networks' own weights become views of those rows. So an
    optimiser on the stack trains all of them.

    The layers `latent` and `encoding` change nothing. They show the latent layer of each example and, with
    `shows_encoding`, its positional encoding. So the Birkhoff penalty can treat the stack as any other model.
    """

    def __init__(self, networks: Sequence[nn.Module], shows_encoding: bool = False) -> None:
        super().__init__()
        self.networks = tuple(networks)  # In a tuple, they are no submodules.
        stacked, _ = torch.func.stack_module_state(list(networks))
        self.names = list(stacked)
        linear = {f"{name}.weight" for name, layer in networks[0].named_modules() if isinstance(layer, nn.Linear)}
        self._is_transposed = [name in linear for name in self.names]
        """A linear layer's gradient comes transposed. Storing its weights so saves a slow copy in every step."""
        self.weights = nn.ParameterList(
            nn.Parameter(each.detach().contiguous(), each.requires_grad) for each in self._transposed(stacked.values())
        )
        for index, network in enumerate(networks):
            for parameter, weights in zip(network.parameters(), self._transposed(self.weights), strict=True):
                parameter.data = weights.data[index]
        self._places = _places_of_weights(networks[0])
        self.encoding_name: str | None = getattr(networks[0], "positional_encoding", None) if shows_encoding else None
        self.encoding, self.latent = nn.Identity(), nn.Identity()

    def _transposed(self, weights: Iterable[Tensor]) -> list[Tensor]:
        """Turn the networks' shapes into the stored ones, or back."""
        return [each.mT if turn else each for each, turn in zip(weights, self._is_transposed, strict=True)]

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """From `(networks · batch, n, features)` with the padding last, to `(networks · batch, outputs)`."""
        count, weights = len(self.networks), self._transposed(self.weights.parameters())
        if self.encoding_name:
            place = self.names.index(self.encoding_name)
            rows = weights[place][:, None, : x.shape[1]].expand(-1, len(x) // count, -1, -1)
            weights[place] = self.encoding(rows.flatten(0, 1)).unflatten(0, (count, -1))
        parts = [each.unflatten(0, (count, -1)) for each in (x, mask) if each is not None]
        outputs, latent = torch.vmap(self._one_network)(weights, parts)
        self.latent(latent.flatten(0, 1))
        return outputs.flatten(0, 1)

    def _one_network(self, weights: list[Tensor], inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        network, by_name = self.networks[0], {name: weights[place] for name, place in self._places.items()}
        call = partial(torch.func.functional_call, network, by_name, tuple(inputs), tie_weights=False)
        return layer_output(network, "latent", call)

    def gradients(self) -> list[list[Tensor | None]]:
        """For each network, the gradient of each of its parameters, or None where there is none."""
        stacked = [
            weights.grad.mT if turn and weights.grad is not None else weights.grad
            for weights, turn in zip(self.weights, self._is_transposed, strict=True)
        ]
        return [[None if each is None else each[index] for each in stacked] for index in range(len(self.networks))]

    def release(self) -> None:
        """Give each network a copy of its weights, so that it no longer keeps the whole stack in memory."""
        for network in self.networks:
            for parameter in network.parameters():
                parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)


def _places_of_weights(network: nn.Module) -> dict[str, int]:
    """For the name of each weight of each layer, its place in `network.parameters()`. Tied weights share a place.

    The option `tie_weights` of `functional_call` would not do. It damages a network that has one layer under two names.
    """
    places = {weights: place for place, weights in enumerate(network.parameters())}
    return {
        name: places[weights]
        for prefix, layer in network.named_modules()
        for name, weights in layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
    }


def needs_host(settings: Settings) -> bool:
    """Whether a run's step has work that neither a stack nor a CUDA graph can hold."""
    options, task = settings.training, settings.definition
    has_other_batches = task.vocabularies or task.typical_size or not task.input_kind.has_elements
    return bool(settings.module or options.latent_noise or options.tangent_prop or has_other_batches)


def can_stack(settings: Settings) -> bool:
    """Whether runs like this one can train as one `NetworkStack`. docs/training.md lists those that cannot.

    This quick test needs no data, and serves to plan. Before a stack trains, `agrees_with_plain_steps` checks it.
    """
    options, penalty, shape = settings.training, settings.penalty, settings.shape
    if needs_host(settings) or settings.definition.kind != "sets" or options.copies or options.rotations:
        return False
    network = settings.build_model().network.train()
    if penalty and penalty.for_model(network).style == "shuffle":
        return False
    encoding = getattr(network, "positional_encoding", None)
    if list(network.buffers()) or (encoding and not getattr(network, "encoding_per_example", False)):
        return False
    if len({weights.untyped_storage().data_ptr() for weights in network.parameters()}) < len([*network.parameters()]):
        return False  # Two parameters share their memory, which they would not do in a stack.
    if penalty and (penalty.on not in ("auto", "input", encoding) or penalty.measure not in ("prediction", "latent")):
        return False
    x = torch.zeros(2, shape.largest, shape.features)
    sizes_vary = settings.definition.largest is not None
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("error")  # vmap warns where it can only loop over the networks.
        try:
            with one_hidden_state([network]):
                Sets(x, torch.ones(x.shape[:2]) if sizes_vary else None).feed(NetworkStack([network]))
        except Exception:  # If the model itself fails, its plain step will say so.
            return False
    return True
