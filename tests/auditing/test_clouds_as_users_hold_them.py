"""Groups on everyday inputs: total energies, map coordinates, unnamed tensors, and padded molecules."""

import pytest
import torch

from permlab import PermlabError, Points, Vectors, audit, orbit_variance, orientations, repair, sensitivity
from permlab.calling import read_inputs
from permlab.symmetry import named_group

MOTIONS = ["rotation", "reflection", "translation"]
G = named_group("E3").random(1, seed=3)[0]
X = torch.randn(4, 7, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
REAL = torch.arange(7) < torch.tensor([[7], [4], [5], [6]])
TYPES = torch.arange(28).view(4, 7) % 5 + 1


def centred(pos):
    return pos - pos.mean(1, keepdim=True)


def energy(pos, weights=1):
    return (weights * (pos[:, :, None] - pos[:, None]).square().sum(3).neg().exp()).sum((1, 2))


def height(pos):
    return centred(pos)[..., 2].amax(1)


def verdict(model, inputs, group="E3", **options):
    return audit(model, inputs, group=group, checks=MOTIONS, **options).verdict


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("rotation", height),
        ("reflection", lambda pos: centred(pos)[:, :3].det()),
        ("translation", lambda pos: pos.mean(1).norm(dim=1) / 20),
    ],
)
def test_the_constant_of_a_total_energy_hides_no_fault(kind, fault):
    def total(share):
        return lambda pos: energy(pos) - 1e5 + share * fault(pos)

    assert verdict(total(0.01), X) == f"1 finding ({kind})"
    assert verdict(total(0), X) == verdict(total(0.01), X, tolerance=1e-5) == "passed"


def test_map_coordinates_hide_no_fault_of_predicted_positions():
    on_a_map = X + torch.tensor([5e5, 4e6, 100])
    assert verdict(lambda pos: pos + 0.01 * centred(pos).tanh(), on_a_map) == "1 finding (rotation)"
    assert verdict(lambda pos: pos + 0.01 * centred(pos), on_a_map) == "passed"


def test_the_diagnoses_tell_rounding_from_a_fault_beside_a_constant_and_far_from_the_origin():
    near, far = X[:1].float(), X[:1].float() + 1000
    for share in (0, 0.3):
        for constant, cloud in ((1e5, near), (0, far)):

            def model(pos, share=share, constant=constant):
                return energy(pos) + share * height(pos) - constant

            assert sensitivity(model, cloud, group="E3").within_rounding == (not share)
            assert orientations(model, cloud).outputs["output"].within_rounding == (not share)


def test_the_atoms_of_a_backbone_are_shifted():
    backbone = torch.stack([X, X.flip(0), X.flip(1), -X.flip(2)], 2)
    assert verdict(lambda X: X.square().sum((1, 2, 3)), backbone) == "1 finding (translation)"
    assert verdict(lambda X: energy(X[:, :, 1]), backbone) == "passed"


def test_a_map_of_an_image_must_turn_with_it():
    images, ramp = X.flatten()[:72].view(2, 1, 6, 6), torch.arange(36.0).view(6, 6)
    assert not audit(lambda image: image.mean((2, 3), keepdim=True) * ramp, images, group="C4").passed
    assert audit(lambda image: image.tanh(), images, group="C4").passed


def test_three_numbers_that_stay_may_be_a_faulty_vector_so_the_audit_and_the_repair_ask():
    def model(pos):
        return energy(pos)[:, None] * torch.tensor([1.0, 2, 3])

    assert verdict(model, X).startswith("inconclusive") and 'Vectors("b xyz")' in verdict(model, X)
    assert verdict(model, X, returns=Vectors("b xyz")) == "1 finding (rotation)"
    assert verdict(model, X, returns="b _") == "passed"
    assert verdict(lambda pos: (model(pos) / 10).log_softmax(1), X).startswith("passed")
    assert "should turn" in orbit_variance(model, X, group="E3").warnings[0]
    with pytest.raises(PermlabError, match="whether the output should turn"):
        repair(lambda pos: pos.tanh().sum(1), X, group="E3", checks=MOTIONS)


def test_a_second_cloud_without_a_telling_name_is_not_passed_over():
    def model(ligand, protein):
        return energy(ligand) + height(protein)

    inputs = X, X.flip(0)[:, :5]
    assert "whether protein should turn" in verdict(model, inputs)
    assert verdict(model, inputs, axes=(Points("b n xyz"), Points("b m xyz"))) == "1 finding (rotation)"
    assert verdict(lambda pos, colours: model(pos, colours), inputs) == "passed"
    assert verdict(lambda ligand, protein: energy(ligand) + protein.square().sum((1, 2)), inputs) == "passed"


@pytest.mark.parametrize("rows", [[0], [1, 2], [0, 1, 2, 3]])
def test_an_atom_at_the_origin_is_no_padding(rows):
    def model(pos, z):
        return energy(pos, z[:, :, None] * z[:, None])

    pos = X.clone()
    pos[rows] -= X[rows, :1]
    inputs = pos * REAL[..., None], TYPES * REAL
    assert audit(model, inputs, group="E3", checks=[*MOTIONS, "padding"]).passed
    assert sensitivity(model, inputs, group="E3", example=1).given == pytest.approx(float(model(*inputs)[1]))


def test_clouds_that_all_start_at_the_origin_keep_that_point_beside_their_padding():
    padded = (X - X[:, :1]) * REAL[..., None]
    assert torch.stack([each.real["n"] for each in read_inputs(padded, group="E3").examples]).equal(REAL)


@pytest.mark.parametrize("typed", [False, True])
def test_a_repair_on_an_unpadded_batch_leaves_out_later_padding(typed):
    def model(pos, z=None):
        return (pos[..., 2].cos() * (pos.any(2) if z is None else z)).sum(1)

    def inputs(pos, real):
        return (pos * real[..., None], TYPES * real)[: 1 + typed]

    given = (X, TYPES) if typed else X
    repaired = repair(model, given, group="E3", checks="rotation").model
    alone = repaired(*(each[1:2, :4] for each in inputs(X, REAL)))
    torch.testing.assert_close(repaired(*inputs(G.move(X), REAL))[1:2], alone)


@pytest.mark.parametrize("model", [lambda pos: pos[..., 2].amax(1), lambda pos: pos[..., 2].exp()])
def test_a_repair_keeps_a_point_at_the_origin_if_the_model_reads_it(model):
    repaired = repair(model, X, group="E3", checks="rotation").model
    torch.testing.assert_close(repaired(X - X[:, -1:]), repaired(X))


def test_whole_numbers_as_positions_are_refused_with_their_cause():
    with pytest.raises(PermlabError, match="int64 values, which cannot be turned"):
        audit(height, X.long(), group="E3")
