"""How a group acts on declared tensors, and which inputs and outputs are read as points or vectors."""

import pytest
import torch
from torch import nn
from torch_geometric.data import Batch, Data

from permlab import Image, Index, Irreps, Mask, PermlabError, Points, Sets, Vectors
from permlab.calling import Declared, Subject, read_inputs, transformed
from permlab.calling.reordering import WholeBatch
from permlab.symmetry import Motion, named_group

G = named_group("E3").random(4, seed=1)
MIRROR = Motion.about([1, 2, 3], 1.0) @ Motion.linear(-torch.eye(3))


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def test_each_declaration_acts_as_its_formula_says():
    x, stress, (matrix, shift) = randn(2, 5, 3), randn(2, 3, 3), (G[0].matrix, G[0].shift)
    assert torch.allclose(transformed(x, Points("b n xyz"), G[0]), x @ matrix.T + shift)
    assert torch.allclose(transformed(x.mT, Vectors("b xyz n"), G[0]), matrix @ x.mT)
    assert torch.allclose(transformed(stress, Vectors("b xyz xyz"), G[0]), matrix @ stress @ matrix.T)
    assert transformed(x, "b n _", G[0]) is x
    a, b = x
    crossed = torch.linalg.cross(MIRROR.turn(a), MIRROR.turn(b))
    assert torch.allclose(transformed(torch.linalg.cross(a, b), Vectors("n xyz", pseudo=True), MIRROR), crossed)
    assert not torch.allclose(transformed(torch.linalg.cross(a, b), Vectors("n xyz"), MIRROR), crossed)
    coloured = transformed(torch.cat([x, x], 2), Points("b n xyz"), G[0])
    assert torch.allclose(coloured, torch.cat([x @ matrix.T + shift, x], 2))


def test_images_turn_as_rot90_and_as_the_coordinates_of_their_pixels():
    x = randn(2, 3, 5, 5)
    quarter = Motion.about(None, torch.pi / 2)
    assert transformed(x, Image("b _ h w"), quarter).equal(x.rot90(1, (2, 3)))
    places = torch.stack(torch.meshgrid(torch.arange(-2.0, 3), torch.arange(2.0, -3, -1), indexing="xy"), -1)
    for motion in named_group("D4").elements():
        assert transformed(places, Image("h w _"), motion).equal(motion.inverse().turn(places))


@pytest.mark.slow
def test_irreps_have_the_matrices_of_e3nn_but_in_float64_and_with_a_derivative():
    o3 = pytest.importorskip("e3nn.o3")
    text = "2x0e+0o+2x1o+1e+2e+3o"
    spec, x = Irreps("n _", text), randn(4, o3.Irreps(text).dim)
    for motion in (*G, MIRROR):
        by_e3nn = x @ o3.Irreps(text).D_from_matrix(motion.matrix).T.double()
        assert torch.allclose(transformed(x, spec, motion), by_e3nn, atol=1e-5)
    twice = transformed(transformed(x, spec, G[0]), spec, MIRROR)
    assert torch.allclose(twice, transformed(x, spec, MIRROR @ G[0]), atol=1e-13, rtol=0)
    assert torch.autograd.gradcheck(
        lambda amounts: transformed(x, spec, named_group("SO3").along(amounts)), randn(3).zero_().requires_grad_()
    )


def graphs():
    parts = [Data(pos=randn(n, 3), z=torch.arange(n), cell=randn(3, 3), field=randn(1, 3)) for n in (3, 3)]
    return Batch.from_data_list(parts)


@pytest.mark.parametrize(
    "inputs",
    [
        lambda: {"pos": randn(2, 5, 3), "cell": randn(2, 3, 3)},
        lambda: {"pos": randn(7, 3), "batch": torch.arange(7) // 4, "cell": randn(2, 3, 3)},
        graphs,
    ],
)
def test_a_whole_batch_moves_as_its_examples_do_each_with_its_own_motion(inputs):
    inputs = inputs()
    structure = read_inputs(inputs, group="E3")
    one_by_one = structure.join(tuple(each.moved(G[place]) for place, each in enumerate(structure.examples)))
    at_once = WholeBatch(inputs, structure).after(G[:2])
    for key in ("pos", "cell"):
        assert torch.allclose(at_once[key], one_by_one[key]) and not torch.allclose(at_once[key], inputs[key])
    assert torch.allclose(at_once["cell"].view(2, 3, 3)[1], inputs["cell"].view(2, 3, 3)[1] @ G[1].matrix.T)


Z, EDGES = torch.arange(5), torch.tensor([[0, 1, 2, 3], [1, 2, 3, 4]])


@pytest.mark.parametrize(
    ("group", "inputs", "axes"),
    [
        ("E3", lambda: randn(3, 3, 3), Points("b n xyz")),
        ("E3", lambda: randn(5, 3), Points("n xyz")),
        ("SO3", lambda: randn(2, 3, 9), Points("b xyz n")),
        ("SE2", lambda: randn(2, 5, 2), Points("b n xyz")),
        ("E3", lambda: Sets(randn(2, 5, 3), torch.tensor([[5], [3]]) > Z), (Points("b n xyz"), Mask("b n"))),
        ("E3", lambda: (Z, randn(5, 3)), ("n", Points("n xyz"))),
        ("E3", lambda: (randn(2, 5, 3), randn(2, 3, 3)), (Points("b n xyz"), "b _ _")),
        ("E3", lambda: {"feats": randn(2, 5, 3), "x": randn(2, 5, 3)}, {"feats": "b n _", "x": Points("b n xyz")}),
        ("O3", lambda: {"s": randn(5, 8), "v": randn(5, 3, 8)}, {"s": "n _", "v": Vectors("n xyz _")}),
        (
            "E3",
            lambda: {"pos": randn(5, 3), "edge_index": EDGES, "cell": randn(3, 3), "shifts": randn(4, 3).round()},
            {"pos": Points("n xyz"), "edge_index": Index("_ e", "n"), "cell": Vectors("_ xyz"), "shifts": "e _"},
        ),
        (
            "E3",
            graphs,
            {"z": "n", "pos": Points("n xyz"), "cell": Vectors("_ xyz"), "field": Vectors("_ xyz")},
        ),
        ("D4", lambda: randn(2, 3, 8, 8), Image("b _ h w")),
        ("C4", lambda: randn(2, 8, 8, 3), Image("b h w _")),
        ("C4", lambda: randn(2, 3, 4, 4), Image("b _ h w")),
    ],
)
def test_names_and_shapes_say_what_turns(group, inputs, axes):
    assert read_inputs(inputs(), group=group).declared == axes


def test_the_outputs_that_turn_are_found_by_experiment():
    def model(pos):
        centred = pos - pos.mean(1, keepdim=True)
        moments = centred.mT @ centred
        dipole = (centred * centred.norm(dim=2, keepdim=True)).sum(1)
        return centred.square().sum((1, 2)), centred, pos + centred, dipole, moments, torch.linalg.eigvalsh(moments)

    outputs = Subject(model, randn(2, 5, 3), Declared(group="E3")).outputs
    turning = Vectors("b n xyz"), Points("b n xyz"), Vectors("b xyz"), Vectors("b xyz xyz")
    assert outputs.returns == ("b", *turning, "b _")
    assert outputs.doubt.count("should turn") == 1 and "[5] should turn" in outputs.doubt


def test_forces_that_do_not_turn_are_still_read_as_vectors():
    head = nn.Linear(1, 3).double()

    def model(pos):
        rows = head(pos.norm(dim=2, keepdim=True))
        return {"out": rows, "dipole": rows.sum(1), "logits": rows}

    returns = Subject(model, randn(2, 5, 3), Declared(group="O3")).outputs.returns
    assert returns == {"out": Vectors("b n xyz"), "dipole": Vectors("b xyz"), "logits": "b n _"}


def test_an_unnamed_input_turns_if_the_model_needs_that_but_features_never_do():
    def declared(name):
        inputs = {"pos": randn(2, 5, 3), name: randn(2, 5, 3)}
        subject = Subject(lambda pos, **other: (pos * other[name]).sum((1, 2)), inputs, Declared(group="O3"))
        return subject.outputs.structure.declared[name], subject.structure.declared[name]

    assert declared("u") == (Vectors("b n xyz"),) * 2
    assert declared("colours") == ("b n _",) * 2


def test_forces_by_autograd_can_be_read():
    def model(pos):
        energy = torch.cdist(pos.requires_grad_(), pos).square().sum((1, 2))
        return energy, -torch.autograd.grad(energy.sum(), pos)[0]

    assert Subject(model, randn(2, 5, 3), Declared(group="E3")).outputs.returns == ("b", Vectors("b n xyz"))


@pytest.mark.parametrize(
    ("group", "axes", "shape", "words"),
    [
        ("E3", None, (2, 5, 4), "cannot tell on which input E3 acts"),
        ("E3", "b n xyz", (2, 5, 3), "write permlab.Points"),
        ("E3", Points("b n _"), (2, 5, 3), "call its one axis of coordinates xyz"),
        ("E3", Points("b n xyz"), (2, 5, 2), "E3 needs 3 coordinates"),
        ("SO2", Image("b h w"), (2, 5, 5), "only quarter turns and flips"),
        ("C4", Image("b h _"), (2, 5, 5), "call its height h and its width w"),
        ("E4", None, (2, 5, 3), "SO3"),
    ],
)
def test_a_wrong_declaration_is_refused_with_its_remedy(group, axes, shape, words):
    with pytest.raises(PermlabError, match=words):
        read_inputs(randn(*shape), axes, group=group)
