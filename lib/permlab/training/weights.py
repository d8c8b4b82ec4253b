"""A model's weights as the content of a safetensors file, and back."""

import copy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from permlab._core import PermlabError, borrowed_generators
from permlab._core.copying import independent_copy
from permlab.models import Predictor
from permlab.models.own import OwnNetwork
from permlab.models.own.attributes import attributes_of, needed_part, same_part, set_attributes
from permlab.models.own.copy_on_trial import outputs_agree
from permlab.models.own.shift import Shifted, unshifted
from permlab.symmetry import Batch
from permlab.training.settings import Settings
from permlab.training.state import as_tensors, from_tensors

_ATTRIBUTES = "attributes"
"""The entry for what a user's module holds outside its `state_dict`."""


def weights_of(model: Predictor) -> bytes:
    state = model.state_dict()
    if isinstance(network := model.network, OwnNetwork) and (attributes := _attributes_to_store(model, network)):
        state[_ATTRIBUTES] = attributes
    return safetensors.torch.save(as_tensors(state))


def _attributes_to_store(model: Predictor, network: OwnNetwork) -> dict[str, Any]:
    """The attributes that the outputs need. A loaded run has no example to try that on, and keeps what it was given."""

    def outputs_with(changed: dict[str, Any]) -> Tensor:
        twin = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
        assert isinstance(twin.network, OwnNetwork) and network.example is not None
        set_attributes(twin.network.module, changed)
        return _outputs(twin, network.example.to(model.input_mean.device))

    expected = cache(partial(outputs_with, {}))

    def changes_outputs(name: str, value: Any) -> bool:
        try:
            return not outputs_agree(outputs_with({name: value}), expected())
        except Exception:  # The module has read the value, and cannot work with it.
            return True

    held = {name: value for name, value in attributes_of(network.module).items() if name in network.stored_attributes}
    if network.example is None:
        parts = {name: same_part(value, network.loaded_attributes.get(name)) for name, value in held.items()}
    else:
        parts = {name: needed_part(value, partial(changes_outputs, name)) for name, value in held.items()}
    return {name: part for name, part in parts.items() if part is not None}


def load_weights(model: Predictor, content: bytes) -> None:
    try:
        state = from_tensors(safetensors.torch.load(content))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise safetensors.SafetensorError(f"its description of the weights cannot be read: {error!r}") from error
    if isinstance(network := model.network, OwnNetwork):
        stored = state.pop(_ATTRIBUTES, {})
        network.loaded_attributes = {name: stored[name] for name in network.stored_attributes if name in stored}
        set_attributes(network.module, network.loaded_attributes)
    model.load_state_dict(state)


def copy_weights(source: nn.Module, target: nn.Module) -> None:
    """Make the user's module compute what a loaded one does. It becomes a `Shifted` if that one is, and only then."""
    trained, filled = unshifted(source), unshifted(target)
    set_attributes(filled, attributes_of(trained))
    filled.load_state_dict(trained.state_dict())
    if source is not trained or target is not filled:
        twin = independent_copy(filled, {id(weight): weight for weight in filled.parameters()})
        twin = Shifted(twin, source.offsets, source.elements) if isinstance(source, Shifted) else twin
        target.__class__, target.__dict__ = type(twin), vars(twin)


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
    is_same = outputs_agree(_outputs(loaded.to(device), example), expected)
    if not is_same and outputs_agree(_outputs(trained, example), expected):  # Otherwise no two of its calls agree.
        raise PermlabError(
            f"your {settings.module.name} would give other outputs after loading, since it has state that is not "
            f"saved; {remedy}"
        )


@torch.no_grad()
def _outputs(model: Predictor, example: Batch) -> Tensor:
    with borrowed_generators(0):
        return example.feed(model.eval())
