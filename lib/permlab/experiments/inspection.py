"""Does order matter in a user's data? A short sweep over λ, on a sample of the data if there is much."""

from collections.abc import Callable, Iterable

import torch

from permlab._core import Device, as_generator
from permlab.experiments.strength import StrengthSweep, sweep_settings, swept_model, swept_options
from permlab.training.loop import Trainer
from permlab.training.run import Run
from permlab.training.settings import Settings, as_task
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
    count = max(_FEWEST, min(_MOST, int(_PAIRS / data.sizes.double().square().mean())))
    if count < len(data):
        data = data.subset(torch.randperm(len(data), generator=as_generator(seed))[:count])
    task = as_task(data)
    steps = min(task.recipe["steps"], _MOST_STEPS[task.kind]) if steps is None else steps
    base = Settings.checked(task, swept_model(task), seed, None, swept_options(task) | {"steps": steps})
    plan = sweep_settings(base, strengths)
    runs: list[Run] = []
    for settings in plan:
        trainer = Trainer(settings, device)
        while not trainer.done:
            trainer.step()
            progress((len(runs) + trainer.run.steps / steps) / len(plan))
        runs.append(trainer.finish())
    return StrengthSweep.of(runs)
