"""Every option of `train`, declared once. Tasks, models and recipes say which they take, and give defaults."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from permlab._core.errors import PermlabError, number, one_of, whole_number
from permlab.datasets.qm9 import MOLECULES
from permlab.models.ids import ID_SCHEMES
from permlab.sorting.keys import as_key, parse_key


@dataclass(frozen=True)
class Option:
    meaning: str
    check: Callable[[str, Any], Any]
    """Takes the option's name and a value, and returns the value as it is stored."""
    choices: tuple[str, ...] = ()
    before: Any = None
    """For an option that is newer than some stored runs, the value that those were trained with."""


def _choice(meaning: str, *choices: str, before: str | None = None) -> Option:
    return Option(meaning, partial(one_of, choices=choices), choices, before)


def _between(least: int, most: int) -> Callable[[str, Any], int]:
    return partial(whole_number, least=least, most=most)


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise PermlabError(f"{name} is {value!r}; pass True or False")
    return value


def _key(name: str, value: Any) -> list[list[float]] | None:
    return None if value is None else as_key(parse_key(value) if isinstance(value, str) else value).tolist()


OPTIONS = {
    "steps": Option("Optimiser steps.", _between(1, 10_000_000)),
    "batch_size": Option("Examples in each step.", _between(2, 65_536)),
    "learning_rate": Option("The peak of AdamW's one-cycle schedule.", partial(number, positive=True)),
    "memory": Option("AdamW's β₂, the memory of its step sizes.", partial(number, most=0.99999), before=0.999),
    "weight_decay": Option("AdamW's weight decay.", number),
    "jitter": Option("The deviation of Gaussian noise on the standardised training features.", number),
    "latent_noise": Option("The deviation of Gaussian noise on the latent layer during training.", number),
    "latent_norm": Option("γ, the weight of the latent layer's norm in the loss.", number),
    "pi_sgd": Option("Shuffle every training example, and average 20 orders in a prediction.", _flag),
    "n": Option("Elements in each example.", _between(2, 1000)),
    "molecules": Option(
        "The size of the random subset; the size of the data set, or more, takes all.", _between(100, MOLECULES)
    ),
    "width": Option("The width of the hidden layers; for a GCN, of its output.", _between(1, 1000)),
    "layers": Option("Rounds of message passing.", _between(1, 100)),
    "ids": Option("How many one-hot ids there are, unless they are unique.", _between(1, 1000)),
    "id_scheme": _choice(
        "Node i gets the id i modulo `ids`; or a unique one; or, with ties, one only among nodes of equal features.",
        *ID_SCHEMES,
        before="modulo",
    ),
    "k": Option("How many elements, nodes or neighbours are read at a time.", _between(1, 1000)),
    "k2": Option("The same for the neighbours of those neighbours.", _between(1, 1000)),
    "tuples": _choice("Each subset of k elements once, sorted, or every ordered tuple.", "sorted", "ordered"),
    "readout": _choice("What follows the pooling.", "mlp", "affine", before="mlp"),
    "sharpness": Option("The scale of the first layer's initial weights.", partial(number, positive=True), before=1.0),
    "search": _choice("Depth-first or breadth-first.", "dfs", "bfs"),
    "aggregator": _choice("What pools a node's neighbours.", "lstm", "mean"),
    "dropout": Option("The share of features and hidden units dropped in training.", partial(number, most=0.95)),
    "norm_floor": Option("What batch norm adds to each variance.", partial(number, positive=True), before=1e-5),
    "centres": Option("Gaussian kernels; 0 takes the talk's 5nd.", _between(0, 1_000_000)),
    "copies": Option("Relabelled copies of each training graph.", _between(0, 1000)),
    "columns": Option("Columns of the random key that training starts from.", _between(1, 1000)),
    "key": Option("A key to start from, in place of a random one.", _key),
    "learn_key": Option("Whether the key is trained.", _flag),
}
