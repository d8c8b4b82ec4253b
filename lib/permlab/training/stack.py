"""Several networks of one architecture as one module, whose forward pass is one batched computation."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from permlab._core.layers import layer_output
from permlab.datasets.objectives import Units
from permlab.models import Predictor
from permlab.symmetry.batches import Sets
from permlab.training.settings import Settings


class NetworkStack(nn.Module):
    """Reads a batch made of one equal part for each network, and gives each part to its own network.

    Each weight is stacked on a new first axis, and the networks' own weights become views of those rows. So an
    optimiser on the stack trains all of them.

    The layers `encoding` and `latent` change nothing. They show the positional encoding and the latent layer of each
    example, so that the Birkhoff penalty can treat the stack as any other model.
    """

    def __init__(self, networks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.networks = tuple(networks)  # In a tuple, they are no submodules.
        stacked, _ = torch.func.stack_module_state(list(networks))
        self.names = list(stacked)
        self.weights = nn.ParameterList(nn.Parameter(each, each.requires_grad) for each in stacked.values())
        for index, network in enumerate(networks):
            for parameter, weights in zip(network.parameters(), self.weights, strict=True):
                parameter.data = weights.data[index]
        self.encoding_name: str | None = getattr(networks[0], "positional_encoding", None)
        self.encoding, self.latent = nn.Identity(), nn.Identity()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """From `(networks · batch, n, features)` with the padding last, to `(networks · batch, outputs)`."""
        count, weights = len(self.networks), dict(zip(self.names, self.weights, strict=True))
        if self.encoding_name:
            rows = weights[self.encoding_name][:, None, : x.shape[1]].expand(-1, len(x) // count, -1, -1)
            weights[self.encoding_name] = self.encoding(rows.flatten(0, 1)).unflatten(0, (count, -1))
        parts = [each.unflatten(0, (count, -1)) for each in (x, mask) if each is not None]
        outputs, latent = torch.vmap(self._one_network)(weights, *parts)
        self.latent(latent.flatten(0, 1))
        return outputs.flatten(0, 1)

    def _one_network(self, weights: dict[str, Tensor], *inputs: Tensor) -> tuple[Tensor, Tensor]:
        network = self.networks[0]
        return layer_output(network, "latent", lambda: torch.func.functional_call(network, weights, inputs))

    def release(self) -> None:
        """Give each network a copy of its weights, so that it no longer keeps the whole stack in memory."""
        for network in self.networks:
            for parameter in network.parameters():
                parameter.data = parameter.data.clone()


def stacked_units(models: Sequence[Predictor]) -> Units:
    """The units of several models, each with a new first axis."""
    return Units(*map(torch.stack, zip(*(model.units for model in models), strict=True)))


def can_stack(settings: Settings) -> bool:
    """Whether runs like this one can train as one `NetworkStack`. docs/training.md lists those that cannot."""
    options, penalty, shape = settings.training, settings.penalty, settings.shape
    if settings.definition.kind != "sets" or options.latent_noise or options.copies:
        return False
    if settings.module or settings.definition.vocabularies or shape.typical_size:
        return False
    if penalty and penalty.style == "shuffle":
        return False
    network = settings.build_model().network.train()
    encoding = getattr(network, "positional_encoding", None)
    if list(network.buffers()) or (encoding and not getattr(network, "encoding_per_example", False)):
        return False
    if penalty and (penalty.on not in ("auto", "input", encoding) or penalty.measure not in ("prediction", "latent")):
        return False
    x = torch.zeros(2, shape.largest, shape.features)
    sizes_vary = settings.definition.largest is not None
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("error")  # vmap warns where it can only loop over the networks.
        try:
            Sets(x, torch.ones(x.shape[:2]) if sizes_vary else None).feed(NetworkStack([network]))
        except (RuntimeError, UserWarning):
            return False
    return True
