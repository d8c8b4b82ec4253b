"""Whether stored runs belong to the settings in the sidebar. A result must not pass for that of other settings."""

from collections.abc import Collection
from dataclasses import asdict, replace
from typing import Any

from permlab.birkhoff.sites import declared_encoding
from permlab.runs.store import data_of
from permlab.training.settings import Settings


def is_same_problem(stored: Settings, chosen: Settings) -> bool:
    """Whether both have the same data and the same model. A page shows no result of which that is untrue."""
    return (data_of(stored.definition), stored.model) == (data_of(chosen.definition), chosen.model)


def differences(stored: Settings, chosen: Settings, varied: Collection[str]) -> str:
    """A sentence that names the other settings in which they differ, apart from the `varied` ones. It may be empty."""
    used, wanted = _by_name(stored), _by_name(chosen)
    differing = [name for name in used if name not in varied and used[name] != wanted.get(name, used[name])]
    listed = "; ".join(f"{name.replace('_', ' ')} {used[name]}, not {wanted[name]}" for name in differing)
    return f"These runs differ from the settings in the sidebar: {listed}." if differing else ""


def _by_name(settings: Settings) -> dict[str, Any]:
    return {"seed": settings.seed, **settings.options, **_penalty(settings)}


def _penalty(settings: Settings) -> dict[str, Any]:
    """The penalty's settings, with what `auto` stands for. A default shuffle stays `auto`, since its λ is rescaled."""
    if (penalty := settings.penalty) is None:
        return {}
    network = None if settings.module else settings.build_model().network
    if network is not None and (computed := penalty.for_model(network)).style != "shuffle":
        penalty = computed
    if penalty.on == "auto" and penalty.style != "auto":
        on_input = network is None or penalty.acts_only_on_input
        penalty = replace(penalty, on="input" if on_input else declared_encoding(network))
    return asdict(penalty)
