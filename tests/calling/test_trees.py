"""Nested inputs and outputs keep their order and their nesting, whatever type holds them."""

from collections import OrderedDict, UserDict, namedtuple

import pytest
import torch

from permlab._core.nested import tensors_in, with_tensors
from permlab.calling import named_leaves
from permlab.calling.trees import flattened, replaced

Pair = namedtuple("Pair", "first second")


class OwnOutput(OrderedDict):
    pass


class OwnList(list):
    pass


@pytest.mark.parametrize("mapping", [dict, OrderedDict, UserDict, OwnOutput])
def test_tensors_come_in_the_order_of_the_keys(mapping):
    z, a, m = torch.arange(3.0)
    tree = mapping(z=z, a=Pair(a, None), m=OwnList([m, "text"]))
    assert tensors_in(tree) == [0, 1, 2]
    assert [path for path, _ in named_leaves(tree)] == [("z",), ("a", 0), ("m", 0)]
    rebuilt = with_tensors(tree, [5, 6, 7])
    assert list(rebuilt.items()) == [("z", 5), ("a", (6, None)), ("m", [7, "text"])]
    assert rebuilt["a"].first == 6


def test_a_container_without_arrays_is_one_value_and_keeps_its_type():
    x, settings = torch.ones(2), UserDict(depth=3)
    tree = UserDict(x=x, lengths=[2, 1], settings=settings)
    values = flattened(tree)
    assert list(values) == [("x",), ("lengths",), ("settings",)]
    rebuilt = replaced(tree, values | {("lengths",): [1]})
    assert rebuilt["lengths"] == [1] and rebuilt["settings"] is settings


def test_nested_outputs_are_compiled_without_a_break():
    def numbered(x):
        outputs = {"z": x, "a": (x, None)}
        return with_tensors(outputs, [each * place for place, each in enumerate(tensors_in(outputs))])

    assert torch.compile(numbered, fullgraph=True, backend="eager")(torch.ones(())) == {"z": 0, "a": (1, None)}
