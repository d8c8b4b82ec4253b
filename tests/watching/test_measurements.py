"""What a watcher measures, against the diagnoses and against plain loops."""

import math
from itertools import permutations

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import permlab
from permlab.diagnosis import tangents_at
from permlab.diagnosis.landscape import slopes_at
from permlab.figures import watched as figures
from permlab.figures.turntable import turntable_data
from permlab.pooling import OrderingPooling
from permlab.watching.sphere import as_orientations
from watched_loops import batch, network, train


def once(model, inputs, **options):
    with permlab.watch(model, inputs, **options) as watcher:
        return watcher.run


def test_figures_come_at_every_hundredth_step():
    with permlab.watch(network(), batch()[0], start=50) as watcher:
        steps = [watcher.steps for _ in range(260) if watcher.step(loss=torch.tensor(2.0), metric=3)]
    assert steps == [100, 200, 300]
    assert [row["step"] for row in watcher.run.history] == [50, 100, 200, 300, 310]
    assert (watcher.run.history[1]["loss"], watcher.run.history[1]["your metric"]) == (2, 3)
    assert not any(watcher.step() for _ in range(100))


def test_the_trained_model_has_the_figures_that_the_diagnoses_give():
    model, (x, y) = network(), batch()
    with permlab.watch(model, x, targets=y, every=4, budget=None) as watcher:
        kept = x.clone()
        x.zero_()  # A loader may do that.
        train(model, lambda loss: watcher.step())
    run, view = watcher.run, permlab.landscape(model, kept, example=0)
    assert run.history[-1]["orbit_variance"] == pytest.approx(permlab.orbit_variance(model, kept, samples=4).mean, 1e-4)
    assert run.history[-1]["metric"] == pytest.approx((model.eval()(kept) - y).abs().mean().item(), 1e-5)
    assert run.history[-1]["metric"] != run.history[-1]["metric_permuted"]
    looped = [model(kept[:1, [0, *order]]).item() for order in permutations(range(1, 5))]
    assert sorted(run.pictures[-1].outputs) == pytest.approx(sorted(looped), abs=1e-5)
    slopes = [tangent.slope for tangent in tangents_at(model, kept, view, 7)]
    assert run.pictures[-1].slopes[7] == pytest.approx(slopes, abs=1e-5)
    assert run.pictures[0].outputs != pytest.approx(run.pictures[-1].outputs, abs=1e-3)


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: x.amax(1),
        lambda x: x.max(1).values,
        lambda x: x.median(1).values,
        lambda x: x.sort(1).values[:, 1],
        lambda x: (x[:, 0] - x[:, 1]).abs(),
        lambda x: (x[:, 0] - x[:, 1]).relu(),
        lambda x: x[:, 0].sqrt(),
        lambda x: torch.from_numpy(x.numpy()[:, 0] ** 2),
    ],
)
@pytest.mark.parametrize("values", [[0.0, 1, 1, 1], [2.0, 2, 0, 1], [0.5, 1, 3, 2]])
def test_the_slopes_are_those_of_each_tangent_also_at_a_kink(pool, values):
    x = torch.tensor([values], dtype=torch.float64)
    expected = slopes_at(pool, x, permlab.landscape(pool, x), range(24)).nan_to_num(0, 0, 0)
    assert_close(torch.tensor(once(pool, x).pictures[0].slopes).double(), expected, rtol=1e-3, atol=1e-3)


def test_without_a_kink_the_slopes_take_two_passes_for_each_vertex(capsys):
    class Counting(nn.Module):
        def forward(self, x):
            print(len(x) * x.requires_grad)  # The watcher would restore a list.
            return x[:, 0, 0].tanh()

    with permlab.watch(Counting(), batch()[0]):
        assert sum(map(int, capsys.readouterr().out.split())) == 2 * 24


def test_the_dependence_begins_at_the_first_layer_that_mixes_positions():
    changes = once(network(), batch()[0]).pictures[0].layers
    assert [name for name, change in changes.items() if change] == ["2", "3", "4", "5"]


def test_an_invariant_model_is_flat_everywhere_and_its_key_is_stored():
    model = nn.Sequential(nn.Linear(2, 2), OrderingPooling(permlab.fan(3)), nn.Linear(15, 1))
    run = once(model, batch()[0])
    assert run.history[0]["orbit_variance"] < 1e-12
    assert set(run.pictures[0].layers.values()) == {0}
    assert figures.watched_permutohedron(run)["panels"][0]["frames"][0]["spread"] == "0, to rounding"
    assert run.keys == {"1": model[1].key.tolist()}


class OneByOne(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.each, self.head, self.weights = nn.Linear(2, 3), nn.Linear(3, 1), weights

    def forward(self, x):
        return self.head(sum(self.weights**place * self.each(x[:, place]) for place in range(x.shape[1])))


@pytest.mark.parametrize(
    ("build", "coloured"),
    [
        (lambda: nn.Sequential(nn.Linear(2, 4), nn.ReLU(inplace=True), nn.Linear(4, 3)), []),
        (lambda: nn.Sequential(nn.Linear(2, 5), nn.Conv1d(5, 5, 1)), ["1"]),
        (lambda: OneByOne(1), []),
        (lambda: OneByOne(2), ["head"]),
    ],
    ids=["equivariant", "mixing", "invariant loop", "weighted loop"],
)
def test_a_layer_that_treats_all_elements_alike_has_no_colour(build, coloured):
    torch.manual_seed(0)
    with permlab.watch(build(), batch()[0], every=1, budget=None) as watcher:
        watcher.step()
    for picture in watcher.run.pictures:
        assert len(picture.layers) > 1
        assert [name for name, change in picture.layers.items() if change] == coloured


def test_a_deep_model_shows_a_limited_number_of_layers_from_its_start_to_its_end():
    blocks = nn.Sequential(*(nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(60)))
    names = list(once(nn.Sequential(blocks, nn.Flatten(), nn.Linear(10, 1)), batch()[0]).pictures[0].layers)
    assert (len(names) <= 24, len(names) > 12, names[-1]) == (True, True, "2")


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def coloured_layers(*functions):
    x = torch.randn(4, 7, 3, generator=torch.Generator().manual_seed(0))
    changes = once(nn.Sequential(*map(Apply, functions)), x).pictures[0].layers
    return [name for name, change in changes.items() if change]


@pytest.mark.parametrize("place", [20, 21, 22])
def test_among_too_many_layers_the_first_that_depends_on_order_is_shown(place):
    functions = [torch.sin] * 60
    functions[place] = lambda x: x.cumsum(1)
    assert coloured_layers(*functions)[0] == str(place)


def test_a_sum_that_cancels_has_no_colour_but_a_small_true_change_has():
    centred, total = (lambda x: x - x.mean(1, keepdim=True)), (lambda x: x.sum(1))
    assert coloured_layers(centred, total, torch.sin) == []
    assert coloured_layers(centred, lambda x: 1e-8 * x, lambda x: x.cumsum(1), total) == ["2", "3"]


def test_a_model_that_keeps_state_shows_its_layers():
    changes = once(nn.Sequential(RunningMean(), Apply(lambda x: x[:, 0])), batch()[0]).pictures[0].layers
    assert {name: bool(change) for name, change in changes.items()} == {"0": False, "1": True}


def test_a_layer_that_the_loop_adds_is_shown():
    model = nn.Sequential(nn.Linear(2, 2))
    with permlab.watch(model, batch()[0], every=1, budget=None) as watcher:
        model.append(Apply(lambda x: x.cumsum(1)))
        watcher.step()
    assert [bool(change) for change in watcher.run.pictures[-1].layers.values()] == [False, True]


def test_noise_that_begins_during_the_training_is_not_taken_for_an_effect_of_order():
    noise = torch.zeros(())
    model = Apply(lambda x: x.sum(1) + noise * torch.randn(len(x), 1))
    with permlab.watch(model, batch()[0], every=1, budget=None) as watcher:
        noise.fill_(1)
        assert math.isnan(watcher.step()["orbit_variance"])


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(9, 3), nn.Embedding(6, 3)

    def forward(self, ids, mask):
        return ((self.words(ids) * self.places.weight[: ids.shape[1]]) * mask[..., None]).sum(1)


def test_padded_tokens_get_vertices_without_tangents_and_an_accuracy():
    model, ids = Tokens(), torch.randint(1, 9, (4, 6))
    mask = torch.arange(6) < torch.tensor([[2], [5], [6], [3]])
    right = model(ids, mask).argmax(1)
    run = once(model, {"ids": ids, "mask": mask}, targets=torch.cat([right[:3], (right[3:] + 1) % 3]), entry=2)
    looped = [model(ids[1:2, [0, *order]], mask[1:2, :5])[0, 2].item() for order in permutations(range(1, 5))]
    assert sorted(run.pictures[0].outputs) == pytest.approx(sorted(looped), abs=1e-5)
    assert (run.pictures[0].slopes, run.problems) == ([], {})
    assert (run.about["metric"], run.history[0]["metric"]) == ("accuracy", 0.75)


def test_targets_of_elements_follow_them_and_leave_out_the_padding():
    x, mask = torch.randn(3, 5, 2), torch.arange(5) < torch.tensor([[5], [3], [4]])
    targets = (2 * x).masked_fill(~mask[..., None], 99)
    row = once(lambda x, mask: 2 * x, permlab.Sets(x, mask), targets=targets).history[0]
    assert (row["orbit_variance"], row["metric"], row["metric_permuted"]) == (0, 0, 0)


@pytest.mark.parametrize("channels", [3, 6])
def test_targets_with_the_channels_first_are_lined_up_with_the_output(channels):
    x, mask = torch.randn(4, channels, 6), torch.arange(6) < torch.tensor([[6], [3], [4], [5]])
    options = {"axes": ("b _ n", permlab.Mask("b n")), "returns": "b _ n"}
    targets = (2 * x + 1).masked_fill(~mask[:, None], 99)
    row = once(lambda x, mask: 2 * x, (x, mask), targets=targets, **options).history[0]
    assert [row["metric"], row["metric_permuted"]] == pytest.approx([1, 1])


def test_targets_of_pairs_leave_out_the_padding():
    x, mask = torch.randn(3, 5, 2), torch.arange(5) < torch.tensor([[5], [3], [4]])
    row = once(lambda x, mask: x @ x.mT, permlab.Sets(x, mask), targets=x @ x.mT + 1).history[0]
    assert [row["metric"], row["metric_permuted"]] == pytest.approx([1, 1])


@pytest.mark.parametrize("axis", [1, 2])
def test_the_classes_may_come_before_or_after_the_axes_of_the_targets(axis):
    x = torch.randn(8, 5, 3, 4)
    assert once(lambda x: x.sum(1), x, targets=x.sum(1).argmax(axis)).history[0]["metric"] == 1


def test_the_pixels_of_a_segmentation_have_their_own_classes():
    images = torch.randn(2, 3, 6, 6)
    row = once(nn.Tanh(), images, targets=images.argmax(1), group="D4", axes=permlab.Image("b _ h w")).history[0]
    assert (row["metric"], row["metric_rotated"]) == (1, 1)


@pytest.mark.parametrize("model", [lambda x: x.sum(1), lambda x: (x.sum(1), x.amax(1))], ids=["square", "two outputs"])
def test_no_accuracy_is_given_if_the_place_of_the_classes_is_in_doubt(model):
    x = torch.randn(8, 5, 3, 3)
    run = once(model, x, targets=x.sum(1).argmax(1))
    assert ("metric" in run.history[0], "not clear" in run.problems["metric"]) == (False, True)


def test_targets_of_minus_100_do_not_count_in_the_accuracy():
    x, mask = torch.randn(4, 5, 3), torch.arange(5) < torch.tensor([[5], [4], [5], [2]])
    targets = x.argmax(2)
    targets[0, :2] = (targets[0, :2] + 1) % 3
    targets[1, 1:], targets[2, 0], targets[3] = -100, -100, -100
    run = once(lambda x, mask: x, permlab.Sets(x, mask), targets=targets)
    assert (run.about["metric"], run.problems) == ("accuracy", {})
    assert [run.history[0][name] for name in ("metric", "metric_permuted")] == pytest.approx([8 / 10] * 2)
    one_each = torch.tensor([int(x[0, 0].argmax()), -100, -100, int(x[3, 0].argmin())])
    assert once(lambda x: x[:, 0], x, targets=one_each).history[0]["metric"] == 0.5


class RunningMean(nn.Module):
    """It subtracts a mean of its earlier inputs, which it updates in evaluation mode too."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.ones(()))

    def forward(self, x):
        output = x - self.mean
        self.mean.lerp_(x.detach().mean(), 0.1)
        return output


@pytest.mark.parametrize("read", [lambda x: x.sum((1, 2)), lambda x: x[:, 0, 0]], ids=["invariant", "first"])
def test_a_layer_that_keeps_state_in_evaluation_mode_is_measured_from_its_present_state(read):
    layer, x = RunningMean(), batch()[0]
    run = once(lambda x: read(layer(x)), x)
    expected = permlab.orbit_variance(lambda x: read(x - 1), x, samples=4).mean
    assert (run.problems, float(layer.mean)) == ({}, 1)
    assert run.history[0]["orbit_variance"] == pytest.approx(expected, abs=1e-9, rel=1e-4)


def test_the_nodes_of_a_pyg_batch_have_their_own_targets():
    from torch_geometric.data import Batch, Data
    from torch_geometric.nn import GCNConv

    layer = GCNConv(2, 3)
    rings = [torch.stack([torch.arange(n), torch.arange(n).roll(1)]) for n in (4, 6)]
    graphs = Batch.from_data_list([Data(torch.randn(edges.shape[1], 2), edges) for edges in rings])
    run = once(
        lambda data: layer(data.x, data.edge_index), graphs, targets=layer(graphs.x, graphs.edge_index).argmax(1)
    )
    assert (run.problems, run.history[0]["metric"], run.history[0]["metric_permuted"]) == ({}, 1, 1)
    assert len(run.pictures[0].outputs) == 24


def test_binary_targets_ask_for_a_metric():
    x, y = batch()
    assert "pass metric=" in once(network(), x, targets=y > 1).problems["metric"]
    run = once(lambda x: x[..., 0].amax(1), x, targets=y > 1, metric=lambda out, y: ((out > 1) == y).float().mean())
    assert run.history[0]["metric"] == 1


@pytest.mark.parametrize("points", [5, 70])
@pytest.mark.parametrize("tilt", [0.0, 0.5])
def test_with_a_group_the_stored_sphere_is_that_of_orientations(tilt, points):
    def model(pos):
        offsets = pos - pos.mean(1, keepdim=True)
        return {"energy": offsets.square().sum((1, 2)) + tilt * offsets[..., 2].amax(1), "forces": offsets + tilt}

    pos, returns = torch.randn(2, points, 3), {"energy": "b", "forces": permlab.Vectors("b n xyz")}
    run = once(model, pos, group="E3", returns=returns)
    stored, _ = as_orientations(run.sphere)
    direct = permlab.orientations(model, pos, example=0, step=stored.grid.step, returns=returns)
    for name, response in direct.outputs.items():
        torch.testing.assert_close(stored.outputs[name].errors, response.errors, atol=1e-4, rtol=1e-4)
        assert stored.outputs[name].within_rounding == (not tilt)
    expected = permlab.orbit_variance(model, pos, group="E3", returns=returns, samples=4).mean
    assert run.history[0]["orbit_variance"] == pytest.approx(expected, abs=1e-8)
    assert (run.problems, turntable_data({"model": stored})["label"]) == ({}, "energy")


def test_a_group_of_images_is_visited_whole():
    model, images = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(32, 1)), torch.randn(3, 1, 6, 6)
    options = {"group": "D4", "axes": permlab.Image("b _ h w")}
    run = once(model, images, **options)
    assert run.history[0]["orbit_variance"] == pytest.approx(permlab.orbit_variance(model, images, **options).mean)
    assert (run.orbit.exact, len(run.orbit.outputs), run.sphere, run.problems) == (True, 8, None, {})


def test_a_diverged_model_gives_nan_and_recovers():
    model = network()
    with permlab.watch(model, batch()[0], every=1, budget=None) as watcher:
        model[5].bias.data.fill_(math.inf)
        assert math.isnan(watcher.step(loss=math.inf)["orbit_variance"])
        model[5].bias.data.zero_()
        assert watcher.step()["orbit_variance"] > 0
    assert len(figures.watched_curves({"run": watcher.run}, "orbit_variance").data[0].x) == 2


@pytest.mark.parametrize(("cost", "examples"), [(0.001, 32), (0.05, 9)])
def test_on_a_simulated_clock_the_budget_holds(monkeypatch, cost, examples):
    """A step takes 0.03 s, and the model takes `cost` for 25 examples. The curves may take 0.072 s."""
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def model(x):
        clock[0] += cost * len(x) / 25
        return x[:, 0]

    with permlab.watch(model, torch.randn(32, 6)) as watcher:
        for _ in range(20_000):
            clock[0] += 0.03
            watcher.step()
    assert clock[0] / 600 - 1 < 0.05
    assert (len(watcher.run.pictures) > 5, len(watcher.run.history)) == (True, 201)
    assert watcher.run.history[-1]["examples"] in range(examples - 1, examples + 1)


@pytest.mark.parametrize("wrong", [{"every": 0}, {"name": "../x"}, {"samples": 1}, {"group": "SO9"}, {"budget": -1}])
def test_a_wrong_argument_is_refused_before_the_training_begins(wrong, home):
    with pytest.raises(permlab.PermlabError):
        permlab.watch(network(), batch()[0], **wrong)
    assert not home.exists()
