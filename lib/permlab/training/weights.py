"""A model's weights as the content of a safetensors file, and back."""

import copy
from dataclasses import replace

import safetensors.torch
import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators
from permlab.models import Predictor
from permlab.models.own import Builder, OwnNetwork
from permlab.models.own_attributes import attributes_of, set_attributes
from permlab.symmetry import Batch
from permlab.training.settings import Settings
from permlab.training.state import as_tensors, from_tensors

_ATTRIBUTES = "attributes"
"""The entry for what a user's module holds outside its `state_dict`."""


def weights_of(model: Predictor) -> bytes:
    state = model.state_dict()
    if isinstance(network := model.network, OwnNetwork):
        held = attributes_of(network.module)
        if attributes := {name: held[name] for name in network.stored_attributes if name in held}:
            state[_ATTRIBUTES] = attributes
    return safetensors.torch.save(as_tensors(state))


def load_weights(model: Predictor, content: bytes) -> None:
    try:
        state = from_tensors(safetensors.torch.load(content))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise safetensors.SafetensorError(f"its description of the weights cannot be read: {error!r}") from error
    if isinstance(network := model.network, OwnNetwork):
        stored = state.pop(_ATTRIBUTES, {})
        set_attributes(network.module, {name: stored[name] for name in network.stored_attributes if name in stored})
    model.load_state_dict(state)


def copy_weights(source: nn.Module, target: nn.Module | Builder) -> None:
    """Put a loaded module's weights into the user's own. A function that builds one has none to replace."""
    if isinstance(target, nn.Module):
        set_attributes(target, attributes_of(source))
        target.load_state_dict(source.state_dict())


def require_same_when_loaded(settings: Settings, model: Predictor) -> None:
    """Refuse to save a user's module that would give other outputs after loading. A built-in model costs nothing."""
    network = model.network
    if settings.module is None or not isinstance(network, OwnNetwork) or network.example is None:
        return
    device = model.input_mean.device
    loaded = replace(settings, module=replace(settings.module, builder=None)).build_model()
    remedy = "keep that state in a buffer, or return it from get_extra_state; this run's module is still in run.module"
    try:
        load_weights(loaded, weights_of(model))
    except RuntimeError as error:
        raise PermlabError(
            f"the weights of your {settings.module.name} would not load into a new one "
            f"({' '.join(str(error).split())}); give its buffers their shapes in __init__, or use get_extra_state"
        ) from error
    trained, example = copy.deepcopy(model), network.example.to(device)
    expected = _outputs(trained, example)
    is_same = _agree(_outputs(loaded.to(device), example), expected)
    if not is_same and _agree(_outputs(trained, example), expected):  # Otherwise no two of its calls agree.
        raise PermlabError(
            f"your {settings.module.name} would give other outputs after loading, since it has state that is not "
            f"saved; {remedy}"
        )


@torch.no_grad()
def _outputs(model: Predictor, example: Batch) -> Tensor:
    with borrowed_generators(0):
        return example.feed(model.eval())


def _agree(first: Tensor, second: Tensor) -> bool:
    rounding = 1e-4 * float(second.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(first, second, rtol=0, atol=rounding, equal_nan=True)
