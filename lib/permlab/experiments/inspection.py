"""Does order matter in a user's data? A short sweep over λ, on a sample of the data if there is much."""

from collections.abc import Callable, Iterable

import torch

from permlab._core.devices import Device
from permlab._core.tensors import as_generator
from permlab.experiments.strength import SEES_ORDER, SWEPT_MODELS, StrengthSweep, sweep_settings
from permlab.training.loop import Trainer
from permlab.training.own_data import own_recipe
from permlab.training.run import Run
from permlab.training.settings import Settings
from permlab.userdata import OwnData

FEW_STRENGTHS = (0.0, 0.25, 2.0, 16.0, 128.0)
_MOST_STEPS = {"sets": 600, "graphs": 300}
_FEWEST, _MOST, _PAIRS = 150, 2500, 2**23


def quick_sweep(
    data: OwnData,
    *,
    strengths: Iterable[float] = FEW_STRENGTHS,
    steps: int | None = None,
    seed: int = 0,
    device: Device = "auto",
    progress: Callable[[float], object] = lambda done: None,
) -> StrengthSweep:
    """No run is stored, and none has curves. `progress` is told the share of the work that is done."""
    kind, count = data.outline.kind, max(_FEWEST, min(_MOST, int(_PAIRS / data.sizes.double().square().mean())))
    if count < len(data):
        data = data.subset(torch.randperm(len(data), generator=as_generator(seed))[:count])
    if steps is None:
        steps = min(own_recipe(data.outline, SWEPT_MODELS[kind])["steps"], _MOST_STEPS[kind])
    plan = sweep_settings(
        Settings.checked(data, SWEPT_MODELS[kind], seed, None, SEES_ORDER | {"steps": steps}), strengths
    )
    runs: list[Run] = []
    for settings in plan:
        trainer = Trainer(settings, device)
        while not trainer.done:
            trainer.step()
            progress((len(runs) + trainer.run.steps / steps) / len(plan))
        runs.append(trainer.finish())
    return StrengthSweep.of(runs)
