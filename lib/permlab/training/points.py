"""Training on points in space: which features are their coordinates."""

from collections.abc import Mapping
from typing import Any

from permlab._core import PermlabError
from permlab.datasets import Task
from permlab.userdata import OwnTask, TensorTask

_FOR_POINTS = ("rotations", "tangent_prop")


def options_left_out(task: Task) -> tuple[str, ...]:
    """The options for points that a task does not have. Only the owner of some data can say that it holds points."""
    if not isinstance(task, OwnTask | TensorTask):
        return ("coordinates",) if task.coordinates else ("coordinates", *_FOR_POINTS)
    holds_vectors = task.kind in ("sets", "graphs") and task.features > 1
    if isinstance(task, TensorTask):
        holds_vectors = holds_vectors and len(task.layout.element) == 1
    return () if holds_vectors else ("coordinates", *_FOR_POINTS)


def coordinates_of(task: Task, options: Mapping[str, Any], is_needed: bool, has_own_module: bool) -> int:
    """Check the option `coordinates` of a user's data. If it is needed and not given, the names of columns tell it."""
    count, turns = options["coordinates"], any(options[name] for name in _FOR_POINTS)
    names = [name.lower() for name in task.outline.features] if isinstance(task, OwnTask) else []
    if not count and (is_needed or turns):
        count = 3 if names[:3] == ["x", "y", "z"] else 2 if names[:2] == ["x", "y"] and "z" not in names else 0
        if not count:
            raise PermlabError(
                f"{task.name} does not say which of its features are coordinates; put them first, and pass "
                "coordinates=3, or coordinates=2 for points in the plane"
            )
    if count == 1 or count > task.features or any(place < count for place in task.vocabularies):
        raise PermlabError(f"coordinates is {count}; pass 2 or 3, and let so many of the first features hold numbers")
    if count and task.has_integer_inputs and has_own_module:
        raise PermlabError("your module gets integers, which cannot be turned; pass the points as x.float()")
    others = names[count:] if turns else []
    if vector := next((name for name in others if "x" in name and name.replace("x", "y") in others), None):
        raise PermlabError(
            f"{vector!r} and {vector.replace('x', 'y')!r} look like parts of a vector, but only the coordinates are "
            "turned; leave them out of the features, or use your own loop with permlab.tangent_prop"
        )
    return count
