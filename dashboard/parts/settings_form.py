"""The menus that describe a new run. They derive from the library's tables of tasks, models and options."""

from typing import Any

import streamlit as st

from parts import link
from permlab.datasets.tasks import TASKS
from permlab.models.catalogue import MODELS
from permlab.symmetry.schemes import SCHEMES
from permlab.tensors import MAX_SEED
from permlab.training.options import OPTIONS
from permlab.training.penalty import MAX_TANGENTS, STYLES, Birkhoff
from permlab.training.settings import Settings, default_options, models_for


def new_run(swept: bool = False) -> Settings:
    """With `swept`, the penalty is always on, and its strength is left to the sweep."""
    task = link.choice("Task", "task", list(TASKS), "first-large" if swept else "max", resets=["model", "on", *OPTIONS])
    st.caption(TASKS[task].summary)
    offered = models_for(task)
    default = next(name for name in ("transformer", "rp-gin" if task == "cycles" else "ordering") if name in offered)
    model = link.choice("Model", "model", offered, default, resets=["on", *OPTIONS])
    st.caption(MODELS[model].summary)
    penalised = swept or link.buttons("Penalty", "penalty", ["none", "Birkhoff"], "none") != "none"
    penalty = _penalty(model, swept) if penalised else None
    seed = link.integer("Seed", "seed", 0, 0, MAX_SEED)
    with st.expander("Steps and other options"):
        options = {name: _option(name, default) for name, default in default_options(task, model).items()}
    return Settings.checked(task, model, seed, penalty, options)


def _penalty(model: str, swept: bool) -> Birkhoff:
    strength = Birkhoff.strength if swept else link.decimal("Strength λ", "strength", Birkhoff.strength, 1e6, step=1.0)
    with st.expander("Variant of the penalty"):
        style = link.choice("Style", "style", STYLES, Birkhoff.style, resets=["on"])
        encoding = getattr(MODELS[model].build, "positional_encoding", None)
        places = [encoding, "input"] if encoding and style != "projected-gradient" else ["input"]
        on = link.choice("Soft permutations act on", "on", places, places[0])
        measure = link.buttons("Change is measured in", "measure", ["prediction", "latent"], Birkhoff.measure)
        scheme = link.choice("Scheme", "scheme", list(SCHEMES), Birkhoff.scheme)
        st.caption(SCHEMES[scheme].summary)
        more: dict[str, Any] = {"style": style, "on": on, "measure": measure, "scheme": scheme}
        if SCHEMES[scheme].tempered:
            more["temperature"] = link.decimal("Temperature", "temperature", Birkhoff.temperature, 1e6, step=0.1)
        epsilon = link.decimal("Distance ε", "epsilon", 0.01, 1000, step=0.01, help="At 2, a segment is an exact swap.")
        more["tangents"] = link.integer("Tangents for each example", "tangents", Birkhoff.tangents, 1, MAX_TANGENTS)
        more["warmup"] = link.decimal("Share of training in which λ rises", "warmup", Birkhoff.warmup, 1, st.slider)
    return Birkhoff(strength, epsilon, **more)


def _option(name: str, default: Any) -> Any:
    label, meaning = name.replace("_", " "), OPTIONS[name].meaning
    if isinstance(default, bool):
        return link.switch(label, name, default, help=meaning)
    if isinstance(default, int):
        return link.integer(label, name, default, 0, MAX_SEED, help=meaning)
    if isinstance(default, float):
        return link.decimal(label, name, default, 1e6, step=0.001, help=meaning)
    return link.text(label, name, default or "", st.text_input, help=meaning).strip() or default
