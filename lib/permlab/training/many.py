"""Training many runs at once.

One small model cannot keep a processor busy. So the weights of several runs are stacked along a new first axis, and all
of them take each step together. Such a set of runs is called a stack.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from permlab._core import Device, PermlabError, choose_device, whole_number
from permlab.birkhoff.penalty import Birkhoff
from permlab.training.agreement import agrees_with_plain_steps
from permlab.training.cuda_graphs import uses_cuda_graphs
from permlab.training.executors import executor_for, take_steps
from permlab.training.loop import Trainer
from permlab.training.own_module import SHARED_WEIGHTS
from permlab.training.run import Run
from permlab.training.settings import ModelLike, Settings, TaskLike
from permlab.training.stack import NetworkStack, can_stack

MAX_RUNS = 1000
_SMALLEST_STACK = 3
"""Two runs are no faster in a stack than one after the other."""
_PAIRS_IN_A_STACK = 2**22
"""Attention and soft permutations have an entry for each pair of elements. This bounds the pairs in a step."""
_SIDE_BY_SIDE, _PAIRS_SIDE_BY_SIDE = 16, 2**26
"""The most stacks or single runs that share a CUDA GPU at one time, and the most pairs in a step of them all."""


def train_many(
    task: TaskLike,
    model: ModelLike,
    *,
    seeds: int | Iterable[int] = 16,
    penalty: Birkhoff | None = None,
    strengths: Iterable[float] | None = None,
    device: Device = "auto",
    progress: Callable[[Run], object] | None = None,
    **options: object,
) -> list[Run]:
    """Train a model once for each seed, as one batched computation.

    Each run has the same data, initial weights and batches as `train` gives it for its seed. The rounding errors
    differ, so after many steps the results differ a little. A stack is checked against its single runs first.
    Models that cannot be batched, or that fail this check, are trained singly; docs/training.md lists them.

    Args:
        task: The name of a task, or your own data, as for `train`.
        model: The name of a model, your own `nn.Module`, or a function that builds one, as for `train`.
        seeds: A list of seeds, or a number k for the seeds 0 to k − 1.
        penalty: A `Birkhoff` penalty to add to the loss.
        strengths: Values of λ that replace the penalty's own strength. Each seed is trained at each of them.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"mps"`.
        progress: A function that is called with each unfinished `Run` whenever its curves gain a point.
        **options: Options of `train`, such as `steps`.

    Returns:
        A list of `Run`: all seeds at the first strength, then all seeds at the second, and so on. A run that
        diverges does not affect the others. It causes a warning, its `metrics` are empty, and its `note` says why.

    >>> runs = train_many("max", "mlp", seeds=range(3), steps=3)
    >>> [run.settings.seed for run in runs]
    [0, 1, 2]
    """
    seeds = list(seeds if isinstance(seeds, Iterable) else range(whole_number("seeds", seeds, 1, MAX_RUNS)))
    base = Settings.checked(task, model, 0, penalty, options)
    penalties = [penalty] if strengths is None else [replace(base.swept_penalty, strength=s) for s in strengths]
    whole_number("the number of runs", len(seeds) * len(penalties), 1, MAX_RUNS)
    plan = [
        Settings.checked(base.definition, base.module or base.model, seed, each, options)
        for each in penalties
        for seed in seeds
    ]
    runs, failures = train_all(plan, device, progress)
    if len(failures) == len(runs):
        raise PermlabError(failures[0])
    if base.module and not base.module.builder and len(set(seeds)) > 1:
        for run in runs:
            run.note = f"{run.note} {SHARED_WEIGHTS}".strip()
    for index, reason in failures.items():
        runs[index].note = f"{runs[index].note} This run failed: {reason}.".strip()
        warnings.warn(f"{plan[index].title}, seed {plan[index].seed}: {reason}", stacklevel=2)
    return runs


def train_all(
    plan: Sequence[Settings], device: Device = "auto", progress: Callable[[Run], object] | None = None
) -> tuple[list[Run], dict[int, str]]:
    """Train any runs, in stacks where that is possible. It also says why some failed, by their places."""
    runs: dict[int, Run] = {}
    failures: dict[int, str] = {}
    for places in groups_of(plan, uses_cuda_graphs(choose_device(device))):
        group = TrainerGroup([plan[place] for place in places], device)
        group.train(progress)
        runs |= zip(places, group.finish(), strict=True)
        failures |= {places[index]: reason for index, reason in group.failures.items()}
    return [runs[place] for place in range(len(plan))], failures


def stacks_of(plan: Sequence[Settings], most: int = MAX_RUNS) -> list[list[int]]:
    """The places in `plan` of the runs that train together, at `most` so many in a stack.

    The runs of a stack differ only in their seeds and their strengths.
    """
    alike: dict[str, list[int]] = {}
    for place, settings in enumerate(plan):
        shared = replace(settings, seed=0, penalty=settings.penalty and replace(settings.penalty, strength=1))
        alike.setdefault(repr(shared.to_json()), []).append(place)
    stacks = []
    for places in alike.values():
        first = plan[places[0]]
        fitting = _PAIRS_IN_A_STACK // _pairs_in_a_step(first)
        size = min(most, fitting, len(places))
        if size < _SMALLEST_STACK or not can_stack(first):
            size = 1
        stacks += [places[start : start + size] for start in range(0, len(places), size)]
    return stacks


def groups_of(plan: Sequence[Settings], side_by_side: bool, most: int = MAX_RUNS) -> list[list[int]]:
    """The places in `plan` of the runs that one `TrainerGroup` trains.

    A group has at `most` so many runs, and is one stack. With `side_by_side` it is several stacks or single runs of
    equal length, whose CUDA graphs a GPU can run at the same time.
    """
    stacks = stacks_of(plan, most)
    if not side_by_side:
        return stacks

    def fit_together(together: list[list[int]]) -> bool:
        runs = [plan[place] for places in together for place in places]
        return (
            len(together) <= _SIDE_BY_SIDE
            and len(runs) <= most
            and len({run.training.steps for run in runs}) == 1
            and sum(map(_pairs_in_a_step, runs)) <= _PAIRS_SIDE_BY_SIDE
        )

    def neighbours_share_data(places: list[int]) -> tuple[int, str, int]:
        first = plan[places[0]]
        return first.training.steps, first.task, first.seed

    groups: list[list[list[int]]] = []
    for places in sorted(stacks, key=neighbours_share_data):
        if groups and fit_together([*groups[-1], places]):
            groups[-1].append(places)
        else:
            groups.append([places])
    return [[place for places in group for place in places] for group in groups]


def _pairs_in_a_step(settings: Settings) -> int:
    return settings.training.batch_size * settings.shape.largest**2


def _checked_stacks(trainers: Sequence[Trainer]) -> Iterator[list[Trainer]]:
    """The trainers in their stacks. Those of a stack that differs from its single runs each come alone."""
    for places in stacks_of([trainer.settings for trainer in trainers]):
        stack = [trainers[place] for place in places]
        yield from [stack] if len(stack) == 1 or agrees_with_plain_steps(stack) else ([each] for each in stack)


class TrainerGroup:
    """The trainers of runs of equal length, which take their steps together. It is used as a `Trainer` is."""

    def __init__(self, plan: Sequence[Settings], device: Device = "auto", points: int | None = None) -> None:
        self.trainers = [Trainer(settings, device, points) for settings in plan]
        self.failures: dict[int, str] = {}
        """Why some runs have diverged, by their places. The others go on."""
        self.executors = [executor_for(trainers) for trainers in _checked_stacks(self.trainers)]

    @property
    def steps(self) -> int:
        return self.trainers[0].run.steps

    @property
    def done(self) -> bool:
        return self.trainers[0].done or not self.healthy

    @property
    def record_is_due(self) -> bool:
        return self.trainers[0].record_is_due

    @property
    def healthy(self) -> dict[int, Trainer]:
        """The trainers that have not failed, by their places."""
        return {index: trainer for index, trainer in enumerate(self.trainers) if index not in self.failures}

    def step(self, count: int = 1) -> None:
        """Take one optimiser step of every run, or `count` of them."""
        take_steps(self.executors, count)

    def record(self) -> None:
        """Add a point to the curves of every run, unless no step was taken since the last."""
        for index, trainer in self.healthy.items():
            try:
                trainer.record()
            except PermlabError as error:
                self.failures[index] = str(error)

    def train(self, progress: Callable[[Run], object] | None = None) -> None:
        """Take all the remaining steps, and record the curves."""
        while not self.done:
            self.step(self.trainers[0].steps_to_next_record)
            self.record()
            if progress:
                for trainer in self.healthy.values():
                    progress(trainer.run)

    def release(self) -> None:
        """End the training, and give each run its own copy of its weights."""
        self.record()
        for each in self.executors:
            if isinstance(each.trained, NetworkStack):
                each.trained.release()
        self.executors.clear()  # Dropping them frees the data and the CUDA graphs.

    def finish(self) -> list[Run]:
        """Score the runs that have not failed, and return all of them."""
        self.release()
        for trainer in self.healthy.values():
            trainer.finish()
        return [trainer.run for trainer in self.trainers]
