"""What the manual's reference documents: every public name, and the results that they return, by topic."""

import inspect
import pkgutil
import typing
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

TITLES = {
    "auditing": "The audit",
    "calling": "Declaring inputs and outputs",
    "diagnosis": "Diagnosis and lists",
    "separation": "Expressivity",
    "language": "Language models",
    "training": "Training",
    "watching": "Your own loop",
    "userdata": "Your own data",
    "datasets": "Tasks and data",
    "models": "Models",
    "pooling": "Poolings",
    "birkhoff": "Birkhoff regularization",
    "sorting": "Sorting embeddings",
    "symmetry": "Sets, graphs and orders",
    "runs": "Sweeps",
    "sharing": "Sharing",
    "experiments": "Experiments",
    "figures": "Figures",
    "_core": "Helpers",
}
# Every function and class that these packages offer is for users.
WHOLE_PACKAGES = ("permlab.figures", "permlab.pooling")
# Of the other packages, the names that the manual uses and that `permlab` itself does not offer.
FURTHER_NAMES = (
    "permlab.datasets.Dataset",
    "permlab.datasets.Task",
    "permlab.datasets.digit_sets",
    "permlab.language.prompt",
    "permlab.language.refers_to_others",
    "permlab.models.Architecture",
    "permlab.models.Shape",
    "permlab.models.WithForces",
    "permlab.sorting.fourier_embedding",
    "permlab.sorting.gaussian_embedding",
    "permlab.sorting.polynomial_embedding",
    "permlab.symmetry.pooled_refinement",
)
# Results that no function returns, but that other results hold.
INNER_RESULTS = (
    "permlab.auditing.Finding",
    "permlab.auditing.Witness",
    "permlab.auditing.Coverage",
    "permlab.diagnosis.responses.Response",
    "permlab.diagnosis.lists.Cure",
    "permlab.diagnosis.lists.CurvePoint",
    "permlab.diagnosis.lists.ListRecord",
    "permlab.runs.Outcome",
    "permlab.separation.Counts",
    "permlab.symmetry.turntable.Turntable",
    "permlab.training.Settings",
)


@dataclass
class Topic:
    """The entries of one package of the library."""

    package: str
    title: str
    names: dict[str, Any] = field(default_factory=dict)  # by the name that a user writes, such as "permlab.audit"
    results: list[type] = field(default_factory=list)


def topics() -> list[Topic]:
    names = _offered_by("permlab")
    names += FURTHER_NAMES
    names += (name for package in WHOLE_PACKAGES for name in _offered_by(package))
    entries: dict[Any, str] = {}  # each function or class once, under the first of its names
    for name in names:
        thing = pkgutil.resolve_name(name)
        if inspect.isclass(thing) or inspect.isroutine(thing):
            entries.setdefault(thing, name)

    by_package = {package: Topic(package, title) for package, title in TITLES.items()}
    for thing, name in entries.items():
        by_package[_package_of(thing)].names[name] = thing
    returned = [result for thing in entries if inspect.isroutine(thing) for result in _returned_by(thing)]
    for result in dict.fromkeys([*returned, *map(pkgutil.resolve_name, INNER_RESULTS)]):
        if result not in entries:
            by_package[_package_of(result)].results.append(result)
    return list(by_package.values())


def _offered_by(package: str) -> list[str]:
    return [f"{package}.{name}" for name in pkgutil.resolve_name(package).__all__]


def _package_of(thing: Any) -> str:
    return thing.__module__.split(".")[1]


def _returned_by(function: Any) -> Iterator[type]:
    """The library's own classes in a function's return type, such as `Run` in `list[Run]`."""
    function = inspect.unwrap(function)
    annotation = function.__annotations__.get("return")
    pending = [function.__globals__.get(annotation) if isinstance(annotation, str) else annotation]
    while pending:
        each = pending.pop()
        if arguments := typing.get_args(each):
            pending += arguments
        elif inspect.isclass(each) and each.__module__.startswith("permlab."):
            yield each
