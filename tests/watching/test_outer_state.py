"""A forward pass that changes something outside its module trains in the same way whether or not it is watched."""

import signal
import sys

import pytest
import torch

import permlab
from watched_loops import batch, network, train

PROGRAMS = {
    "a global number": """
        calls = 0
        def factor(self, x):
            global calls
            calls += 1
            return calls""",
    "a global that the first call creates": """
        def factor(self, x):
            global shift
            if "shift" not in globals():
                shift = torch.randn(())
            return shift""",
    "an enclosing variable": """
        def counter(calls=0):
            def factor(self, x):
                nonlocal calls
                return (calls := calls + 1)
            return factor
        factor = counter()""",
    "an attribute of the class": """
        Base.calls = 0
        def factor(self, x):
            type(self).calls += 1
            return self.calls""",
    "an attribute of an object": """
        state = SimpleNamespace(inner=SimpleNamespace(calls=0))
        def factor(self, x):
            state.inner.calls += 1
            return state.inner.calls""",
    "a variable of another file": """
        def factor(self, x):
            helper.calls += 1
            return helper.calls""",
    "a tensor": """
        total = torch.zeros(())
        def factor(self, x):
            return total.add_(x.mean()).clone()""",
    "an array": """
        totals = {"calls": np.zeros(1)}
        def factor(self, x):
            totals["calls"] += 1
            return totals["calls"].item()""",
    "a module outside the model": """
        norm = nn.BatchNorm1d(2, affine=False)
        def factor(self, x):
            norm(x.detach().flatten(0, 1))
            return norm.running_mean.sum()""",
    "a cached property": """
        class Source:
            @cached_property
            def noise(self):
                return torch.randn(())
        source = Source()
        def factor(self, x):
            return source.noise""",
    "a cache": """
        noise = cache(lambda: torch.randn(()))
        def factor(self, x):
            return noise()""",
    "a cache in a list": """
        noises = [lru_cache(lambda: torch.randn(()))]
        def factor(self, x):
            return noises[0]()""",
    "a cache that another size would empty": """
        @torch.no_grad()
        @lru_cache(maxsize=1)
        def noise(*, size):
            return torch.randn(())
        def factor(self, x):
            return noise(size=len(x))""",
    "a cached method": """
        Base.noise = lru_cache(1)(lambda self, size: torch.randn(()))
        def factor(self, x):
            return self.noise(len(x))""",
    "a cached static method": """
        Base.noise = staticmethod(lru_cache(1)(lambda size: torch.randn(())))
        def factor(self, x):
            return self.noise(len(x))""",
    "a cached generator": """
        generator = cache(lambda: np.random.default_rng(0))
        def factor(self, x):
            return generator().normal()""",
    "a cache that is imported late": """
        def factor(self, x):
            from helper import noise
            return noise()""",
    "a slot": """
        class State:
            __slots__ = ("calls",)
        state = State()
        state.calls = 0
        def factor(self, x):
            state.calls += 1
            return state.calls""",
    "an attribute that is set by its name": """
        state = SimpleNamespace(calls=0)
        def factor(self, x):
            setattr(state, "calls", state.calls + 1)
            return state.calls""",
    "a context variable": """
        import contextvars
        calls = contextvars.ContextVar("calls")
        def factor(self, x):
            calls.set(calls.get(0) + 1)
            return calls.get()""",
    "a long list": """
        calls = [0] * 20_000
        def factor(self, x):
            calls.append(0)
            return len(calls) - 20_000""",
    "a large tensor": """
        bank = torch.zeros(2**20 + 1)
        def factor(self, x):
            return bank.add_(1)[0].item()""",
    "a large array": """
        bank = np.zeros(2**20 + 1)
        def factor(self, x):
            bank[0] += 1
            return bank[0].item()""",
    "a method of a generator": """
        import random
        draws = random.Random(0).random, np.random.default_rng(0).normal
        def factor(self, x):
            return draws[0]() + draws[1]()""",
    "a generator that spawns others": """
        parent = np.random.default_rng(0)
        def factor(self, x):
            return parent.spawn(1)[0].normal()""",
    "an object of torch": """
        engine = torch.quasirandom.SobolEngine(1)
        def factor(self, x):
            return engine.draw().item()""",
    "an object of SciPy": """
        from scipy import stats
        normal = stats.norm()
        normal.random_state = np.random.default_rng(0)
        def factor(self, x):
            return float(normal.rvs())""",
    "a layer that adapts itself with an optimiser": """
        inner = nn.utils.skip_init(nn.Linear, 2, 1, bias=False)
        nn.init.ones_(inner.weight)
        optimizer = torch.optim.Adam(inner.parameters(), 0.1)
        @torch.enable_grad()
        def factor(self, x):
            inner(x.detach()).square().mean().backward()
            optimizer.step()
            return inner.weight.sum().item()""",
    "a count": """
        import itertools
        calls, next_step = {"all": itertools.count(1, 2)}, itertools.count().__next__
        def factor(self, x):
            return next(calls["all"]) + next_step()""",
    "the iterator of a list": """
        schedule = iter([step / 10 for step in range(1000)])
        def factor(self, x):
            return next(schedule)""",
    "a generator that only the training uses": """
        schedule = (step / 10 for step in range(1000))
        def factor(self, x):
            return next(schedule) if self.training else 0""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_training_is_the_same_bit_for_bit(name, load):
    plain, model = train(load(PROGRAMS[name]), steps=4), load(PROGRAMS[name])
    with permlab.watch(model, batch()[0], every=2, budget=None) as watcher:
        assert train(model, lambda loss: watcher.step(), steps=4) == plain
    assert watcher.problems == {}
    model = load(PROGRAMS[name])
    with torch.no_grad():
        model.eval()(batch(3)[0])
    assert train(model.train(), lambda loss: model.factor(batch(3)[0]), steps=4) != plain  # A plain call is noticed.


def test_a_measurement_uses_the_value_that_the_training_has_cached(load):
    model = load("""
        weights = lru_cache(lambda: torch.randn(5))
        Base.forward = lambda self, x: x[..., 0] @ weights()
        factor = None""")
    x = batch()[0]
    with permlab.watch(model, x, every=1) as watcher:
        model(x)
        assert watcher.step()["orbit_variance"] == pytest.approx(permlab.orbit_variance(model, x, samples=4).mean)


def test_a_variable_that_something_else_assigns_during_a_measurement_keeps_its_value(load):
    """A signal may ask the loop to stop at any moment."""
    model = load("""
        should_stop = False
        def factor(self, x):
            exec("should_stop = True", globals())
            return 0 * should_stop""")
    permlab.watch(model, batch()[0]).close()
    assert sys.modules["program"].should_stop


@pytest.mark.parametrize(
    "program",
    [
        "schedule = (step / 10 for step in range(1000))\ndef factor(self, x): return next(schedule)",
        "def factor(self, x, schedule=map(float, range(1000))): return next(schedule)",
        "import io\nfile = io.BufferedReader(io.BytesIO(bytes(range(256))))\n"
        "def factor(self, x): return file.read(1)[0]",
    ],
    ids=["in a variable", "in no variable", "a file"],
)
def test_an_iterator_that_cannot_be_copied_is_left_to_the_training(program, load):
    plain, model = train(load(program), steps=4), load(program)
    with permlab.watch(model, batch()[0], every=2) as watcher:
        assert train(model, lambda loss: watcher.step(), steps=4) == plain
    assert "takes items from an iterator" in watcher.problems["orbit variance"]


@pytest.mark.parametrize("kind", ["queue.Queue", "queue.SimpleQueue", "multiprocessing.Queue"])
@pytest.mark.parametrize(("take", "is_measured"), [("noise.get()", False), ("self.training and noise.get()", True)])
def test_a_queue_is_left_to_the_training(kind, take, is_measured, load):
    program = f"""
        import multiprocessing, queue
        noise = {kind}()
        for step in range(1000):
            noise.put(step / 10)
        def factor(self, x): return {take}"""
    plain, model = train(load(program), steps=4), load(program)
    with permlab.watch(model, batch()[0], every=2) as watcher:
        assert train(model, lambda loss: watcher.step(), steps=4) == plain
    assert ("orbit variance" not in watcher.problems) == is_measured


def test_a_hook_of_every_module_and_the_metric_leave_no_trace():
    seen, generator = [], torch.Generator()
    state, (x, y) = generator.get_state(), batch()
    with (
        torch.nn.modules.module.register_module_forward_hook(lambda *call: seen.append(call)),
        permlab.watch(network(), x, targets=y, metric=lambda *_: torch.rand((), generator=generator)) as watcher,
    ):
        assert 0 < watcher.run.history[0]["metric"] < 1
    assert (seen, generator.get_state().equal(state)) == ([], True)


def test_an_exit_in_the_model_ends_no_training_but_one_from_a_signal_does(load):
    with permlab.watch(load("import sys\ndef factor(self, x): sys.exit()"), batch()[0]) as watcher:
        assert "sys.exit" in watcher.problems["orbit variance"]
    model = load("import signal\ndef factor(self, x): signal.raise_signal(signal.SIGTERM)")
    earlier = signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with pytest.raises(SystemExit):
            permlab.watch(model, batch()[0])
    finally:
        signal.signal(signal.SIGTERM, earlier)


def test_a_gradient_that_the_loop_keeps_in_another_precision_stays():
    model = network()
    weight = next(model.parameters())
    weight.grad = gradient = torch.ones_like(weight)
    gradient.data = gradient.double()
    with permlab.watch(model, batch()[0]) as watcher:
        assert (watcher.problems, weight.grad is gradient) == ({}, True)
