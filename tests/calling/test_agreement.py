"""One model and one batch, in every form of input and every array library, get one verdict and one orbit variance."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch

from permlab import Sets, audit, orbit_variance

FEATURES = 2


def invariant(xp, x):
    return xp.tanh(x).sum(0) + xp.amax(x, 0)


def equivariant(xp, x):
    return x * xp.tanh(x).sum(0)


def reads_the_ends(xp, x):
    return x[0] * xp.tanh(x[-1]) + x[-1]


def running_sum(xp, x):
    return xp.cumsum(xp.tanh(x), 0)


MODELS = {invariant: True, equivariant: True, reads_the_ends: False, running_sum: False}
"""Functions of one set in the array library `xp`, each with whether it passes."""
HAS_ROWS = (equivariant, running_sum)


def plain_loop(f, x):
    outputs = []
    for order in map(list, itertools.permutations(range(len(x)))):
        output = f(np, x[order])
        outputs.append(output[np.argsort(order)] if f in HAS_ROWS else output)
    return np.var(outputs, axis=0).sum()


def in_form(form, f, sets, xp):
    """A model that applies `f` to each set and fails on arrays of another library, and its inputs."""
    sizes, kind = np.array([len(x) for x in sets]), type(xp.asarray(sets[0]))
    mask = np.arange(sizes.max()) < sizes[:, None]
    padded = np.full((*mask.shape, FEATURES), 7.0, np.float32)
    padded[mask] = np.concatenate(sets)
    x, mask, lengths = map(xp.asarray, (padded, mask, sizes))
    nodes, batch = xp.asarray(np.concatenate(sets)), xp.asarray(np.repeat(range(len(sets)), sizes))

    def one(x):
        assert isinstance(x, kind)
        return f(xp, x)

    def masked(x, mask):
        outputs = [one(each[real]) for each, real in zip(x, mask, strict=True)]
        if f in HAS_ROWS:  # Each row goes to its element's place, and the padding repeats a row.
            outputs = [each[xp.cumsum(real, 0) - 1] for each, real in zip(outputs, mask, strict=True)]
        return xp.stack(outputs)

    def packed(x, batch):
        outputs = [one(x[batch == example]) for example in range(int(batch.max()) + 1)]
        return xp.concatenate(outputs) if f in HAS_ROWS else xp.stack(outputs)

    def listed(sets):
        return [*map(one, sets)] if f in HAS_ROWS else xp.stack([*map(one, sets)])

    if form == "PyG":
        from torch_geometric.data import Batch, Data

        return lambda graphs: packed(graphs.x, graphs.batch), Batch.from_data_list([Data(xp.asarray(x)) for x in sets])
    return {
        "array": (lambda x: xp.stack([*map(one, x)]), x),
        "Sets": (masked, Sets(padded, np.asarray(mask))),
        "tuple": (masked, (x, mask)),
        "mapping": (masked, {"x": x, "mask": mask}),
        "lengths": (lambda x, lengths: masked(x, xp.arange(x.shape[1]) < lengths[:, None]), (x, lengths)),
        "packed": (packed, (nodes, batch)),
        "list": (listed, [xp.asarray(x) for x in sets]),
        "DataFrame": (lambda frame: one(frame[["a", "b"]].to_numpy()), pd.DataFrame(sets[0], columns=["a", "b"])),
    }[form]


CASES = [
    *itertools.product(["array", "tuple", "mapping", "lengths", "packed", "list"], ["torch", "numpy", "jax.numpy"]),
    *[("Sets", "torch"), ("Sets", "numpy"), ("PyG", "torch"), ("DataFrame", "numpy")],
]
SIZES = {"array": [3, 3], "DataFrame": [4]}
"""These forms cannot hold sets of different sizes."""


@pytest.mark.sampled(every=9, rest="slow")
@pytest.mark.parametrize("f", MODELS)
@pytest.mark.parametrize(("form", "library"), CASES)
def test_every_form_and_library_agrees_with_a_plain_loop(form, library, f):
    generator = np.random.default_rng(list(MODELS).index(f))
    sizes = SIZES.get(form, generator.permutation([2, 3, 4]))
    sets = [generator.normal(size=(size, FEATURES)).astype(np.float32) for size in sizes]
    model, inputs = in_form(form, f, sets, pytest.importorskip(library))

    expected = [plain_loop(f, x.astype(float)) for x in sets]
    assert (max(expected) < 1e-20) == MODELS[f]
    torch.testing.assert_close(orbit_variance(model, inputs).values.tolist(), expected, rtol=1e-4, atol=1e-10)

    output = "equivariant" if f in HAS_ROWS else None
    report = audit(model, inputs, output=output, checks="order", max_calls=30, max_size=4)
    assert (report.passed, [each.kind for each in report.findings]) == (MODELS[f], [] if MODELS[f] else ["order"])
