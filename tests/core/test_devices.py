"""Training and every diagnosis on a second device: a fake one everywhere, and CUDA where there is a card."""

import pytest
import torch
from torch.testing import assert_close

import elsewhere
import permlab
from permlab import Birkhoff, Sets
from permlab._core import borrowed_generators, choose_device
from permlab._core.randomness import generator_states
from permlab.birkhoff.penalty import STYLES
from permlab.birkhoff.schemes import SCHEMES
from permlab.datasets.nodes import Nodes
from permlab.diagnosis.landscape import gradient_field, tangents_at
from permlab.models.catalogue import MODELS
from permlab.models.graphsage import GraphSAGE
from permlab.models.layers import Shape
from permlab.pooling.sum import SumPooling
from permlab.sorting.search import enumeration
from permlab.sorting.search.polish import pair_ratios
from permlab.sorting.smooth import gaussian_embedding
from permlab.training.examples import held_out_examples
from support import NO_CARD, randn, refused

SMOOTH = gaussian_embedding(2, 5)


@pytest.fixture(params=["fake", pytest.param("cuda", marks=NO_CARD)])
def device(request, monkeypatch):
    monkeypatch.setattr("permlab.training.evaluation.FINAL_EXAMPLES", 8)
    if request.param == "cuda":
        yield torch.device("cuda")
    else:
        with elsewhere.Elsewhere():
            yield elsewhere.DEVICE


def test_a_tensor_left_on_the_cpu_is_caught(device):
    with pytest.raises(RuntimeError, match=r"left on the CPU|same device"):
        torch.ones(3, device=device) + torch.ones(3)


@pytest.mark.parametrize(("present", "chosen"), [({"cuda", "mps"}, "cuda"), ({"mps"}, "mps"), (set(), "cpu")])
def test_auto_prefers_cuda_then_mps(present, chosen, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: "cuda" in present)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: "mps" in present)
    monkeypatch.setattr("permlab._core.devices.computing_problem", lambda name: "")
    assert choose_device().type == chosen
    if "cuda" not in present:
        with refused("finds no CUDA GPU here; choose the device auto or cpu"):
            choose_device("cuda")


@pytest.mark.parametrize("model", [name for name, model in MODELS.items() if model.kind != "nodes"])
@pytest.mark.sampled(every=44)
def test_training_and_diagnoses_agree_with_the_cpu(model, device, tmp_path):
    task = "digits" if MODELS[model].kind == "sets" else "cycles"
    task = "ethanol" if MODELS[model].needs_coordinates else task
    settings = {"steps": 2, "batch_size": 4, "width": 4, "penalty": Birkhoff(epsilon=0.5), "latent_noise": 0.1}
    run = permlab.train(task, model, device=device, **settings)
    run.save(tmp_path)
    local = permlab.load_run(tmp_path, device="cpu")
    assert run.device.type == permlab.load_run(tmp_path, device=device).device.type == device.type

    whole = held_out_examples(run.settings)[0].inputs
    example = type(whole)(*whole._along_elements(lambda values: values[:, :5]))

    def diagnose(run):
        output = run.output()
        view = permlab.landscape(output, example, [0, 1, 2])
        return (
            run.scores(example, orders=2),
            permlab.orbit_variance(output, example).values,
            permlab.sensitivity(output, example).outputs,
            view.on_surface,
            torch.tensor([tangent.change for tangent in tangents_at(output, example, view, 1)]),
            gradient_field(output, example, view)[0],
        )

    assert_close(diagnose(run), diagnose(local), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize(("scheme", "style"), list(zip(SCHEMES, STYLES * 2, strict=False)))
@pytest.mark.sampled(every=10)
def test_every_scheme_and_style_agrees_with_the_cpu(scheme, style, device):
    penalty = Birkhoff(1, 0.3, scheme=scheme, style=style)
    runs = [
        permlab.train("digits", "transformer", penalty=penalty, steps=2, batch_size=4, device=d)
        for d in (device, "cpu")
    ]
    assert runs[0].history[-1]["loss"] == pytest.approx(runs[1].history[-1]["loss"], rel=1e-2)


@pytest.mark.parametrize("aggregator", ["lstm", "mean"])
def test_graphsage_agrees_with_the_cpu(aggregator, device):
    nodes = Nodes.of(torch.randn(9, 3), torch.randint(9, (20, 2)))

    def scores(device):
        with borrowed_generators(0):
            model = GraphSAGE(Shape(3, 2, 1), 4, aggregator, dropout=0.5).to(device)
        return nodes.to(device).shuffled(0).feed(model).cpu()

    assert_close(scores(device), scores("cpu"), atol=2e-3, rtol=2e-3)


@pytest.mark.slow
def test_the_mathematics_agrees_with_the_cpu(device):
    def compute(device):
        sets, key = Sets(x, torch.ones(3, 7)).to(device), [[1, 0, 1], [0, 1, 1]]
        results = (
            permlab.sort_embedding(sets.x, key, sets.mask),
            permlab.orbit_distance(sets.x, sets.x.flip(0)),
            permlab.orbit_distance(sets.x[:, :3], sets.x[:, 4:]),
            permlab.janossy(lambda pairs: pairs.prod(1), sets.x, sets.mask, k=2),
            permlab.equivariant_janossy(lambda x: x.cumsum(1), sets.x, samples=3, seed=0),
            permlab.separate_janossy(lambda x: x[:, 0, 0], sets.x, samples=3, seed=0),
            permlab.group_average(lambda x: x[:, 0], sets.x, permlab.generated_group([[[0, 1], [1, 0]]])),
            permlab.PoolingAggregation(SumPooling())(sets.x[0], torch.tensor([2, 0, 2, 2, 0, 2, 2]).to(device)),
            permlab.tangent(sets, permlab.center_step(7, 0.1)).x,
            permlab.sample_ratios(key, 3, pairs=50, device=device).ratios,
            torch.tensor(permlab.lipschitz(key, 2, starts=16, steps=10, device=device).lower_witnessed),
            torch.tensor(
                permlab.lipschitz(permlab.fan(5), 3, starts=16, steps=30, device=device).lower_witnessed > 0.7
            ),
            torch.tensor(permlab.search_ratio(SMOOTH, 3, 2, largest=True, starts=8, steps=5, device=device).ratio),
        )
        return [result.cpu() for result in results]

    x = randn(3, 7, 2)
    assert_close(compute(device), compute("cpu"))


class Positions(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.mix = torch.nn.Linear(2, 4), torch.nn.Conv1d(4, 4, 3, padding="same")

    def forward(self, x):
        return self.mix(self.lift(x).mT).tanh().sum((1, 2))


def test_the_audit_agrees_with_the_cpu(device):
    def findings(build, device):
        with borrowed_generators(0):
            model = build().to(device)
        report = permlab.audit(model, randn(3, 6, 2).float().to(device), checks="order", max_calls=40)
        return report.passed, [(finding.kind, finding.layer) for finding in report.findings]

    assert findings(Positions, device) == findings(Positions, "cpu") == (False, [("order", "mix")])
    assert findings(SumPooling, device) == (True, [])


def test_watch_agrees_with_the_cpu_and_leaves_the_generators_alone(device, tmp_path):
    def figures(device):
        with borrowed_generators(0):
            model, x = Positions().to(device), randn(3, 6, 2).float().to(device)
        before = generator_states()
        with permlab.watch(model, x, targets=x.sum((1, 2)), every=1, budget=None, folder=tmp_path) as watcher:
            found = watcher.step(loss=model(x).mean())
        assert watcher.problems == {} and all(map(torch.equal, before, generator_states()))
        return found

    there = figures(device)
    assert there == pytest.approx(figures("cpu"), rel=1e-2) and there["orbit_variance"] > 1e-3


def test_matchings_are_enumerated_on_the_device(device, monkeypatch):
    orders, heads, tails = enumeration._matchings()
    monkeypatch.setattr(enumeration, "_matchings", lambda: (orders, heads[::100], tails[::100]))
    key = permlab.random_key(3, 7).double()
    pairs = enumeration.enumerated_starts(key.to(device), [0, 1, 2, 4, 5, 6], torch.Generator().manual_seed(0))
    assert pairs.device.type == device.type
    assert pair_ratios(pairs.cpu(), key).min() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("model", ["transformer", "sort"])
def test_a_stack_of_runs_agrees_with_the_cpu(model, device):
    settings = {"seeds": 3, "steps": 2, "batch_size": 4, "width": 4, "penalty": Birkhoff(epsilon=0.5), "pi_sgd": True}
    there, here = (permlab.train_many("digits", model, device=place, **settings) for place in (device, "cpu"))
    assert {run.device.type for run in there} == {device.type}
    assert [run.history[-1]["loss"] for run in there] == pytest.approx(
        [run.history[-1]["loss"] for run in here], rel=1e-2
    )


def test_watch_measures_a_model_on_the_device_and_leaves_its_generator_alone(device):
    model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Flatten(), torch.nn.Linear(5, 1))
    x = torch.randn(4, 5, 1)
    expected = permlab.orbit_variance(model, x, samples=4).mean
    model, x, before = model.to(device), x.to(device), generator_states()
    with permlab.watch(model, x, targets=x.amax(1), every=1, budget=None) as watcher:
        assert watcher.step(loss=x.sum())["orbit_variance"] == pytest.approx(expected, 1e-2)
    assert watcher.problems == {}
    assert all(map(torch.equal, before, generator_states()))
