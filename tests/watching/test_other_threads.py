"""Neither `watch` nor the penalty undoes what another thread does while the model is being called."""

import csv
import queue
import random
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import permlab
from permlab._core import borrowed_generators
from watched_loops import batch, network, train


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield pool


@pytest.fixture
def meanwhile(pool, monkeypatch):
    """Makes another thread do some work in each call of `Flatten`, which is torch's code and so is not read."""

    def meanwhile(work):
        results, flatten = [], torch.Tensor.flatten

        def interrupted(tensor, *dims):
            if dims == (1, -1):
                results.append(pool.submit(work).result())
            return flatten(tensor, *dims)

        monkeypatch.setattr(torch.Tensor, "flatten", interrupted)
        return results

    return meanwhile


def watch(model):
    with permlab.watch(model, batch()[0], every=1, budget=None) as watcher:
        watcher.step()
    assert watcher.problems == {}


def penalised(penalty):
    return lambda model: [penalty(model, batch()[0], seed=0) for _ in range(2)]


USES = pytest.mark.parametrize(
    "use",
    [watch, penalised(permlab.Birkhoff.shuffling()), penalised(permlab.Birkhoff(1.0, 0.01))],
    ids=["watch", "shuffling", "a small step"],
)
DRAWS = {"Python": lambda: random.random(), "NumPy": lambda: np.random.randn(), "torch": lambda: torch.rand(()).item()}


def seed():
    random.seed(1), np.random.seed(1), torch.manual_seed(1)


def plain(kind=nn.Sequential):
    return kind(nn.Flatten(), nn.Linear(batch()[0][0].numel(), 2), nn.BatchNorm1d(2))


class Counting(nn.Sequential):
    def forward(self, x):
        self.sizes.append(len(x))
        self.state.calls += 1
        self.calls, self.last = self.calls + 1, len(x)
        return super().forward(x)


@USES
@pytest.mark.parametrize("draw", DRAWS.values(), ids=list(DRAWS))
def test_another_thread_gets_the_numbers_that_it_would_get_alone(use, draw, meanwhile):
    model, drawn = plain(), meanwhile(draw)
    seed()
    use(model)
    seed()
    assert len(drawn) > 2 and drawn == [draw() for _ in drawn]
    assert {type(random), type(np.random), type(torch)} == {ModuleType}


@USES
@pytest.mark.parametrize("draw", DRAWS.values(), ids=list(DRAWS))
def test_a_model_that_begins_to_draw_late_is_rewound_beside_a_thread_with_its_own_generator(use, draw, meanwhile):
    model, own = plain(), torch.Generator()
    meanwhile(lambda: (torch.rand((), generator=own), np.random.default_rng(0).random(), random.Random(0).random()))
    use(model)
    drawn = []
    model.register_forward_hook(lambda *_: drawn.append(draw()))
    seed()
    use(model)
    drawn.append(draw())
    seed()
    # `watch` leaves neither a draw nor its record. In a penalty, the passes that are compared draw the same number.
    assert drawn == [draw()] if use is watch else drawn[0] == drawn[1] == draw()


@USES
def test_what_another_thread_writes_to_the_model_stays_and_what_the_model_writes_does_not(use, meanwhile):
    model = plain(Counting)
    model.sizes, model.calls, model.replay, model.produced = [], 0, [], 0
    model.state = state = SimpleNamespace(
        calls=0, made=0, recent=(deque(),), jobs=queue.Queue(), source=random.Random(0)
    )

    def work():
        model.replay.append(state.source.random())
        state.recent[0].append(0), state.jobs.put(0)
        model.produced, model.newest, state.made = model.produced + 1, 0, state.made + 1

    done, source = meanwhile(work), random.Random(0)
    use(model)
    assert model.replay == [source.random() for _ in done] and hasattr(model, "newest")
    assert {model.produced, state.made, len(state.recent[0]), state.jobs.qsize()} == {len(done)}
    assert (model.sizes, model.calls, hasattr(model, "last"), model[2].num_batches_tracked) == ([], 0, False, 0)
    assert all(layer.training for layer in model.modules())
    assert state.calls == 0 or use is not watch  # The penalty restores only the layers themselves.


@USES
def test_the_work_of_a_thread_that_ends_during_a_pass_stays(use, meanwhile, monkeypatch):
    model, begin = plain(), threading.Event()
    model.replay = []
    thread = threading.Thread(target=lambda: begin.wait() and model.replay.append(0), daemon=True)
    thread.start()
    monkeypatch.setattr("permlab.calling.outer_state._POOLS", set())
    meanwhile(lambda: (begin.set(), thread.join()))
    use(model)
    assert model.replay == [0]


def test_a_training_beside_an_idle_thread_is_the_same_bit_for_bit(pool):
    model = network()
    with permlab.watch(model, batch()[0], every=3, budget=None) as watcher:
        assert train(model, lambda loss: watcher.step()) == train(network())


@pytest.mark.slow
def test_a_compiled_model_that_draws_is_one_graph_beside_another_thread(pool):
    graphs = []
    torch.compiler.reset()
    compiled = partial(torch.compile, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)
    noisy, x = compiled(lambda x: x + torch.rand(()) + random.uniform(0, 1)), batch()[0]
    with borrowed_generators():
        assert type(torch) is not ModuleType
        first = noisy(x)
    assert noisy(x).equal(first)
    with borrowed_generators():
        noisy(x)
    assert len(graphs) == 1


@pytest.mark.parametrize("make", [csv.writer, lambda file: csv.DictWriter(file, "a")], ids=["writer", "DictWriter"])
def test_a_writer_of_csv_gets_only_the_rows_of_the_training(make, tmp_path):
    with (tmp_path / "log.csv").open("w", newline="") as file:
        model, writer = network(), make(file)
        model.register_forward_pre_hook(lambda *_: writer.writerow({"a": 1}) and None)
        with permlab.watch(model, batch()[0], every=2) as watcher:
            train(model, lambda loss: watcher.step(), steps=4)
    assert (watcher.problems, len((tmp_path / "log.csv").read_text().split())) == ({}, 4)
