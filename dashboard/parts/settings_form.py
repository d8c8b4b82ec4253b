"""The menus that describe a new run. They derive from the library's tables of tasks, models and options."""

from typing import Any

import streamlit as st

from parts import link
from permlab.datasets.tasks import TASKS
from permlab.models.catalogue import MODELS
from permlab.tensors import MAX_SEED
from permlab.training.options import OPTIONS
from permlab.training.penalty import Birkhoff
from permlab.training.settings import Settings, default_options, models_for


def new_run() -> Settings:
    task = link.choice("Task", "task", list(TASKS), "max", resets=["model", *OPTIONS])
    st.caption(TASKS[task].summary)
    offered = models_for(task)
    model = link.choice(
        "Model", "model", offered, "transformer" if "transformer" in offered else offered[0], resets=list(OPTIONS)
    )
    st.caption(MODELS[model].summary)
    penalty = _penalty() if link.buttons("Penalty", "penalty", ["none", "Birkhoff"], "none") != "none" else None
    seed = link.integer("Seed", "seed", 0, 0, MAX_SEED)
    with st.expander("Steps and other options"):
        options = {name: _option(name, default) for name, default in default_options(task, model).items()}
    return Settings.checked(task, model, seed, penalty, options)


def _penalty() -> Birkhoff:
    left, right = st.columns(2)
    with left:
        strength = link.decimal("Strength λ", "strength", Birkhoff.strength, 1e6, step=1.0)
    with right:
        epsilon = link.decimal("Distance ε", "epsilon", Birkhoff.epsilon, 1000, step=0.01)
    return Birkhoff(strength, epsilon)


def _option(name: str, default: Any) -> Any:
    label, meaning = name.replace("_", " "), OPTIONS[name].meaning
    if isinstance(default, bool):
        return link.switch(label, name, default, help=meaning)
    if isinstance(default, int):
        return link.integer(label, name, default, 0, MAX_SEED, help=meaning)
    if isinstance(default, float):
        return link.decimal(label, name, default, 1e6, step=0.001, help=meaning)
    return link.text(label, name, default or "", st.text_input, help=meaning).strip() or default
