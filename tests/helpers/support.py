"""Oracles that share no code with permlab, and small helpers."""

import itertools
import math
import os
import time
from contextlib import suppress

import networkx as nx
import numpy as np
import psutil
import pytest
import torch
from scipy.optimize import linear_sum_assignment

from permlab import Graphs, PermlabError, Sets
from permlab._core import data_folder
from permlab.datasets.tasks import TASKS
from permlab.runs import jobs
from permlab.training.settings import models_for

PAIRS = [(task, model) for task in TASKS for model in models_for(task)]
NEVER_AT_HAND = [TASKS["ppi"].file.path]
"""Our folder of data lacks this file, which is why its figures are unmeasured."""
WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}
"""The headers of a request that opens a WebSocket."""
NO_CARD = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")


def refused(pattern):
    return pytest.raises(PermlabError, match=pattern)


def require_file(path):
    """The file of a real data set. Where `CI` is set and there is a folder of data, to lack it is a failure."""
    folder = data_folder()
    if folder and (folder / path).is_file():
        return folder / path
    is_expected = os.environ.get("CI") and folder and path not in NEVER_AT_HAND
    return (pytest.fail if is_expected else pytest.skip)(f"needs PERMLAB_DATA to name a folder that holds {path}")


def require_data(task):
    if file := TASKS[task].file:
        require_file(file.path)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def orders(n):
    return [list(order) for order in itertools.permutations(range(n))]


def brute_distance(x, y):
    x, y = np.asarray(x, float), np.asarray(y, float)
    return min(np.linalg.norm(x - y[order]) for order in orders(len(x)))


def brute_embedding(x, key):
    columns = (np.asarray(x, float) @ np.asarray(key, float)).T.tolist()
    return np.array([sorted(column, reverse=True) for column in columns]).T


def brute_ratio(x, y, key):
    return np.linalg.norm(brute_embedding(x, key) - brute_embedding(y, key)) / brute_distance(x, y)


def fan(columns):
    return [[wave(math.pi * k / columns) for k in range(columns)] for wave in (math.cos, math.sin)]


def ragged_mask(sizes, n):
    """Real elements at random places, so that padding is not only at the end."""
    return torch.stack([torch.randperm(n) < size for size in sizes])


def random_batch(kind, features, sizes, n):
    """Padding holds NaN, so that any leak shows."""
    mask = ragged_mask(sizes, n)
    x = randn(len(sizes), n, features).masked_fill(~mask[..., None], torch.nan)
    if kind == "sets":
        return Sets(x, mask)
    upper = (torch.rand(len(sizes), n, n) < 0.5).triu(1).double()
    return Graphs(x, (upper + upper.mT).masked_fill(~(mask[:, None] & mask[..., None]), torch.nan), mask)


def dense(*graphs):
    """networkx graphs of one size as `Graphs` with a constant feature."""
    adj = torch.stack([torch.from_numpy(nx.to_numpy_array(graph, sorted(graph))) for graph in graphs])
    return Graphs(torch.ones_like(adj[..., :1]), adj)


def wait_until(condition, seconds=120):
    """The limit only ends a test that is stuck. No test asserts how long something takes."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def kill_jobs():
    for job in jobs.live_jobs().values():
        with suppress(psutil.Error):
            psutil.Process(job["pid"]).kill()


def brute_wasserstein(x, y):
    """Repeating the points until both sets have one size makes the transport an assignment."""
    costs = (x.repeat(len(y), 1)[:, None] - y.repeat(len(x), 1)).square().sum(-1).numpy()
    return costs[linear_sum_assignment(costs)].mean() ** 0.5
