"""The menus that describe a new run. They derive from the library's tables of tasks, models and options."""

from dataclasses import asdict, fields
from typing import Any

import streamlit as st

from parts import link, own_model, upload
from permlab._core import MAX_SEED, Option
from permlab.auditing.own_model import OwnModel
from permlab.birkhoff.penalty import MAX_TANGENTS, SMALL_STEPS, STYLES, Birkhoff
from permlab.birkhoff.schemes import SCHEMES
from permlab.datasets.declaration import Task
from permlab.datasets.tasks import TASKS
from permlab.experiments.strength import swept_model, swept_options
from permlab.models.catalogue import MODELS
from permlab.models.own import OWN_MODULE, OwnModule
from permlab.runs.store import data_of
from permlab.runs.sweeps.planned import MAX_STACK
from permlab.training.settings import (
    Settings,
    architecture_of,
    as_task,
    declared_options,
    default_options,
    live_options,
    models_for,
    option_names,
)

_OPTIONS = tuple(option_names())
_ON_TASK = ("model", "on", *_OPTIONS)
SETTINGS = ("task", "model", "seed", "length", *_OPTIONS, *(field.name for field in fields(Birkhoff)))
"""The names in the link of the menus that describe one run."""


def new_runs(preview: Any, swept: bool = False) -> list[Settings]:
    """The settings for each seed. With `swept` there is one seed, and the penalty's strength is left to the sweep.

    A user's file is shown in the container `preview`. While it cannot be trained on, there are no settings.
    """
    own = own_model.trainable()
    offered, first = [*([own_model.DATA] if own else []), upload.OWN, *TASKS], "first-large" if swept else "max"
    name = link.choice("Task", "task", offered, own_model.DATA if own else first, resets=_ON_TASK)
    if name in TASKS:
        st.caption(TASKS[name].summary)
    upload.uploader(_ON_TASK)
    task = as_task(name) if name in TASKS else own.task if own and name == own_model.DATA else None
    if name == upload.OWN:
        with preview or st.container():
            task = upload.preview(expanded=not link.has("sweep" if swept else "run"))
    if task is None:
        return []

    model = _model(task, own if name == own_model.DATA else None, swept)
    defaults = default_options(task, model) | (swept_options(task) if swept else {})
    with st.container():  # These controls come and go. An expander below them would close if it had to move.
        if (live := live_options(task, model)) and _length() == "Live":
            defaults |= live
    with st.container():
        possible = task.input_kind.has_elements
        penalised = swept or (possible and link.buttons("Penalty", "penalty", ["none", "Birkhoff"], "none") != "none")
        penalty = _penalty(model, swept) if penalised else None
    seeds = [link.integer("Seed", "seed", 0, 0, MAX_SEED)] if swept else _seeds()
    with st.expander("Steps and other options"):
        options = {name: _option(name, each, defaults[name]) for name, each in declared_options(task, model).items()}
    return [Settings.checked(task, model, seed, penalty, options) for seed in seeds]


def link_to(settings: Settings) -> dict[str, str]:
    """The link that sets the menus to these settings. It cannot name a user's file, which must have been uploaded."""
    own = own_model.trainable()
    if own and data_of(settings.definition) == data_of(own.task):
        task = own_model.DATA
    else:
        task = settings.task if data_of(settings.definition) in TASKS else upload.OWN
    defaults = default_options(settings.definition, settings.module or settings.model)
    chosen = {"task": task, "model": settings.model, "seed": settings.seed, "length": "Full"}
    chosen |= {name: value for name, value in settings.options.items() if value != defaults.get(name)}
    if penalty := settings.penalty:
        chosen |= {"penalty": "Birkhoff"} | {name: value for name, value in asdict(penalty).items() if value != "auto"}
    return {name: str(value) for name, value in chosen.items()}


def _model(task: Task, own: OwnModel | None, swept: bool) -> str | OwnModule:
    offered = [OWN_MODULE, *models_for(task)] if own else models_for(task)
    suggested = (
        OWN_MODULE if own else swept_model(task) if swept else task.suggested_model or task.input_kind.suggested_model
    )
    name = link.choice("Model", "model", offered, suggested, resets=["on", *_OPTIONS])
    st.caption(own.name if own and name == OWN_MODULE else MODELS[name].summary)
    return own.module if own and name == OWN_MODULE else name


def _seeds() -> list[int]:
    left, right = st.columns(2)
    with left:
        first = link.integer("Seed", "seed", 0, 0, MAX_SEED)
    with right:
        meaning = "The number of seeds to train, counting up from the first. The curves show their median and range."
        count = link.integer("Runs", "seeds", 1, 1, MAX_STACK, help=meaning)
    return list(range(first, first + count))


def _length() -> str:
    meaning = "Live takes under half a minute. Full is the tuned default."
    return link.buttons("Length", "length", ["Live", "Full"], "Live", resets=["steps", "molecules"], help=meaning)


def _penalty(model: str | OwnModule, swept: bool) -> Birkhoff:
    usual = Birkhoff() if isinstance(model, str) else Birkhoff.shuffling()
    strength = usual.strength if swept else link.decimal("Strength λ", "strength", usual.strength, 1e6, step=1.0)
    with st.expander("Variant of the penalty"):
        meaning = "With auto, transformer gets a small step on its encoding, and any other model gets a shuffle."
        # A link that says anything about the step asks for one, as the same arguments of `Birkhoff` do.
        has_step = any(link.has(name) for name in ("epsilon", "scheme", "on"))
        suggested = SMALL_STEPS["style"] if has_step and not link.has("style") else usual.style
        styles = ["auto", *STYLES] if isinstance(model, str) else list(STYLES)
        style = link.choice("Style", "style", styles, suggested, resets=["on"], help=meaning)
        measures = ["prediction", "latent"] if isinstance(model, str) else ["prediction"]
        measure = link.buttons("Change is measured in", "measure", measures, Birkhoff.measure)
        if style in ("auto", "shuffle"):
            return Birkhoff(strength, style=style, measure=measure)
        encoding = getattr(architecture_of(model).build, "positional_encoding", None)
        places = [encoding, "input"] if encoding and not Birkhoff(style=style).acts_only_on_input else ["input"]
        on = link.choice("Soft permutations act on", "on", places, places[0])
        scheme = link.choice("Scheme", "scheme", list(SCHEMES), SMALL_STEPS["scheme"])
        st.caption(SCHEMES[scheme].summary)
        more: dict[str, Any] = {"style": style, "on": on, "measure": measure, "scheme": scheme}
        if SCHEMES[scheme].tempered:
            more["temperature"] = link.decimal("Temperature", "temperature", Birkhoff.temperature, 1e6, step=0.1)
        meaning = "At 2, a segment is an exact swap."
        epsilon = link.decimal("Distance ε", "epsilon", SMALL_STEPS["epsilon"], 1000, step=0.01, help=meaning)
        more["tangents"] = link.integer("Tangents for each example", "tangents", Birkhoff.tangents, 1, MAX_TANGENTS)
        more["warmup"] = link.decimal("Share of training in which λ rises", "warmup", Birkhoff.warmup, 1, st.slider)
    return Birkhoff(strength, epsilon, **more)


def _option(name: str, option: Option, default: Any) -> Any:
    label, meaning = name.replace("_", " "), option.meaning
    if option.choices:
        return link.choice(label, name, option.choices, default, help=meaning)
    if isinstance(default, bool):
        return link.switch(label, name, default, help=meaning)
    if isinstance(default, int):
        return link.integer(label, name, default, 0, MAX_SEED, help=meaning)
    if isinstance(default, float):
        return link.decimal(label, name, default, 1e6, step=0.001, help=meaning)
    return link.text(label, name, default or "", st.text_input, help=meaning).strip() or default
