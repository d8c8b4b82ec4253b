"""The audit of rotations, reflections and translations."""

import json
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import PointNetConv, PPFConv

import permlab
from equivariant_networks import FAMILIES, FAULTS, Painn, Step, audited, built, differences, lengths, salt
from permlab import Image, PermlabError, Points, Vectors, audit
from permlab.figures.audit import witness_figure

TURN = torch.linalg.matrix_exp(torch.tensor([[0, 0.5, -0.2], [-0.5, 0, 0.9], [0.2, -0.9, 0]], dtype=torch.float64))
ONLY_THE_GROUP = {"checks": "random"}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


def kinds(report):
    return [finding.kind for finding in report.findings]


def centred(pos):
    return pos - pos.mean(1, keepdim=True)


def spread(pos):
    return lengths(differences(pos)).sum((1, 2))


@pytest.mark.sampled(every=4)
@pytest.mark.parametrize(("family", "fault", "kind", "layer"), FAULTS)
def test_each_fault_is_found_in_its_layer_with_a_witness_that_replays(family, fault, kind, layer):
    report = audited(family, fault, checks="random ties" if fault == "limit" else "random")
    finding = next(each for each in report.findings if each.kind == kind)
    assert finding.layer == layer and Path(finding.file).name == "equivariant_networks.py" and finding.line
    assert finding.witness.n <= 4 and finding.error > 0
    assert finding.witness.replay(built(family, fault)[0]) == pytest.approx(finding.size)
    assert json.loads(report.to_json())["findings"] and witness_figure(finding.witness).data


@pytest.mark.sampled(every=6)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_correct_model_passes_with_at_most_30_more_calls(family):
    report = audited(family)
    assert report.passed and "rotation" in report.scope.partition("Not tested")[0]
    axes = permlab.calling.read_inputs(built(family)[1], model=built(family)[0], group=report.group).declared
    assert 0 < report.calls - audited(family, group=None, axes=axes).calls <= 30


def test_a_witness_is_a_few_points_and_a_turn_that_can_be_checked_by_hand():
    model = built(Painn, "bias")[0]
    (finding,) = audited(Painn, "bias", **ONLY_THE_GROUP).findings
    witness = finding.witness
    assert witness.description.startswith("apply a turn of 90° about the z axis to a set of 2 elements")
    (z, before), (_, after) = witness.before, witness.after
    assert torch.allclose(after, torch.stack([-before[..., 1], before[..., 0], before[..., 2]], -1))
    energies = [model(z, pos.clone())[0].item() for pos in (before, after)]
    assert energies == pytest.approx([each[0].item() for each in witness.outputs], abs=1e-5)
    assert finding.remedy == "bias=False" and witness.replay(built(Painn)[0]) < 1e-12


@pytest.mark.parametrize("kind", ["rotation", "reflection", "translation"])
def test_a_fault_of_one_part_in_100_000_is_found_and_measured(kind):
    def wrong(pos):
        p = centred(pos)
        if kind == "reflection":
            return torch.stack([(p * lengths(p)[..., None] ** k).sum(1) for k in (1, 2, 3)], 1).det().sign()
        return (p[..., 0].square().mean(1) if kind == "rotation" else lengths(pos.mean(1))).mul(3).sin()

    pos, size = torch.randn(2, 6, 3), 5e-6  # The term changes by up to twice its size.
    (finding,) = audit(lambda pos: 100 * (1 + size * wrong(pos)), pos, group="E3", checks=kind).findings
    assert finding.kind == kind and 2e-4 < finding.error <= 1.001e-3
    assert audit(lambda pos: 100 * (1 + size * wrong(pos)), pos, group="E3", checks=kind, tolerance=1e-4).passed


class WithConstants(nn.Module):
    """A length in another basis, less most of that length. The subtraction magnifies the rounding of the basis."""

    def __init__(self, share, error=0.0):
        super().__init__()
        self.register_buffer("basis", TURN.float() + error * torch.eye(3))
        self.share = share

    def forward(self, pos):
        return (pos @ self.basis).square().sum(2) - self.share * pos.square().sum(2)


@pytest.mark.parametrize("share", [0, 0.999])
def test_constants_that_were_made_in_float32_are_no_fault(share):
    pos = torch.randn(2, 6, 3, dtype=torch.float64)
    model = WithConstants(share).double()
    assert 1e-9 < (model(pos) - model(pos @ TURN)).abs().max() < 1e-6
    assert audit(model, pos, group="O3", **ONLY_THE_GROUP).passed
    assert kinds(audit(WithConstants(share, 1e-4), pos, group="SO3", **ONLY_THE_GROUP)) == ["rotation"]


@pytest.mark.slow
def test_a_network_of_e3nn_passes_and_a_plain_layer_in_it_is_named():
    o3 = pytest.importorskip("e3nn.o3")
    hidden = "2x0e+2x1o+1x2e"

    class Network(nn.Module):
        irreps_out = o3.Irreps("0e+1o+1e")

        def __init__(self, mix):
            super().__init__()
            self.lift, self.mix = o3.Linear("0e+1o+2e", hidden), mix
            self.product = o3.FullyConnectedTensorProduct(hidden, hidden, self.irreps_out)

        def forward(self, pos):
            r = differences(pos)
            h = self.lift((o3.spherical_harmonics([0, 1, 2], r, False) * (-lengths(r)).exp()[..., None]).sum(2))
            return self.product(h, self.mix(h))

    pos = torch.randn(2, 5, 3)
    report = audit(Network(o3.Linear(hidden, hidden)), pos, group="E3", **ONLY_THE_GROUP)
    assert report.passed and 'returns=permlab.Irreps("b n _", "1x0e+1x1o+1x1e")' in report.reading
    (finding,) = audit(Network(nn.Linear(13, 13)), pos, group="E3", **ONLY_THE_GROUP).findings
    assert (finding.kind, finding.layer) == ("rotation", "mix")


def test_no_file_of_the_procedure_names_a_rotation():
    folder = Path(permlab.auditing.__file__).parent
    files = ["procedure.py", "symmetry.py", "probes/trials.py", "probes/context.py", "explain/causes.py"]
    files += ["explain/shrinking.py", "explain/tracing.py", "explain/advice.py", "explain/remarks.py"]
    words = re.compile("rotat|reflect|translat|mirror", re.IGNORECASE)
    assert [name for name in files if words.search((folder / name).read_text(encoding="utf-8"))] == []
    assert words.search((folder / "symmetries/rotate.py").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("group", "found"),
    [("SO3", []), ("O3", ["reflection"]), ("SE3", ["translation"]), ("E3", ["reflection", "translation"])],
)
def test_a_group_adds_only_its_own_kinds(group, found):
    def volume(pos):
        return torch.stack([(pos * lengths(pos)[..., None] ** k).sum(1) for k in (0, 1, 2)], 1).det()

    assert kinds(audit(volume, torch.randn(2, 6, 3), group=group, **ONLY_THE_GROUP)) == found


def test_the_plane_and_a_turn_about_the_vertical():
    def area(pos):
        p = centred(pos[..., :2])
        return torch.stack([(p * lengths(p)[..., None] ** k).sum(1) for k in (1, 2)], 1).det()

    assert audit(area, torch.randn(2, 6, 2), group="SE2", **ONLY_THE_GROUP).passed
    assert kinds(audit(area, torch.randn(2, 6, 2), group="E2", **ONLY_THE_GROUP)) == ["reflection"]
    with_height, options = lambda pos: area(pos) + pos[..., 2].sum(1), {"axes": Points("b n xyz"), **ONLY_THE_GROUP}
    assert audit(with_height, torch.randn(2, 6, 3), group="SE2", **options).passed
    assert kinds(audit(with_height, torch.randn(2, 6, 3), group="SO3", **options)) == ["rotation"]


def test_without_a_group_nothing_is_turned_and_the_assertion_says_so():
    layer, pos = nn.Linear(3, 3), torch.randn(2, 5, 3)
    assert "only for the order" in permlab.assert_equivariant(layer, pos).notes[0]
    with pytest.warns(UserWarning, match='pass a group, as in group="E3"'):
        permlab.assert_equivariant(lambda pos: layer(pos), pos)
    with pytest.raises(AssertionError, match="rotation"):
        permlab.assert_equivariant(layer, pos, group="SO3", **ONLY_THE_GROUP)
    with pytest.raises(PermlabError, match="pass a group"):
        audit(layer, pos, checks="rotation")


def test_an_output_that_turns_is_equivariant_and_not_invariant():
    def dipole(pos):
        return (centred(pos) * lengths(centred(pos))[..., None]).sum(1)

    pos, options = torch.randn(2, 5, 3), {"group": "E3", **ONLY_THE_GROUP}
    assert permlab.assert_equivariant(dipole, pos, **options).passed
    with pytest.raises(AssertionError, match=re.escape('pass returns=permlab.Vectors("b xyz")')):
        permlab.assert_invariant(dipole, pos, **options)
    with pytest.raises(AssertionError, match="behaves as scalars"):
        permlab.assert_equivariant(lambda pos: spread(pos)[:, None].expand(-1, 3), pos, **options)


def test_an_input_that_was_not_turned_is_offered_and_is_a_fault_only_if_it_was_declared_so():
    def work(pos, u):
        return (centred(pos) * u).sum((1, 2))

    inputs, options = (torch.randn(2, 5, 3), torch.randn(2, 5, 3)), {"group": "SO3", **ONLY_THE_GROUP}
    report = audit(work, inputs, **options)
    assert report.passed and 'u as permlab.Vectors("b n xyz")' in report.warnings[0] and "Vectors" in report.reading
    (finding,) = audit(work, inputs, axes=(Points("b n xyz"), "b n _"), **options).findings
    assert finding.remedy == 'pass axes=(permlab.Points("b n xyz"), permlab.Vectors("b n xyz"))'


def test_a_bias_that_starts_at_zero_is_named_and_gets_no_pass():
    report = audited(Painn, "zero bias", **ONLY_THE_GROUP)
    assert not report.conclusive and "hide a fault of kind 'rotation' in mix" in str(report).splitlines()[0]
    assert "expect a finding of kind 'rotation' in mix" in report.warnings[0]


@pytest.mark.parametrize("is_trained", [True, False])
def test_a_zero_bias_on_coordinates_fails_an_assertion_unless_it_is_frozen(is_trained):
    shift = nn.Linear(5, 4)
    nn.init.zeros_(shift.bias).requires_grad_(is_trained)
    model = nn.Sequential(Step(lambda pos: pos.mT), shift, Step(lambda v: lengths(v, 1).sum(1)))
    with pytest.raises(AssertionError, match="inconclusive") if is_trained else nullcontext():
        permlab.assert_invariant(model, torch.randn(2, 5, 3), group="SO3", **ONLY_THE_GROUP)


def test_a_batch_norm_on_coordinates_is_found_in_training():
    norm = nn.BatchNorm1d(3, affine=False)
    model = nn.Sequential(Step(lambda pos: pos.mT), norm, Step(lambda v: lengths(v, 1).sum(1)))
    (finding,) = audit(model, torch.randn(4, 5, 3), group="O3", training=True, **ONLY_THE_GROUP).findings
    assert (finding.kind, finding.layer) == ("rotation", "1") and finding.witness.training
    assert audited(Painn, training=True, **ONLY_THE_GROUP).passed


def test_exact_ties_that_a_rotation_breaks_are_no_fault_of_a_model_that_keeps_them_all():
    def count_of_the_nearest(pos):
        d = lengths(differences(pos))
        return (d * (d <= d.sort().values[..., 1:2] * (1 + 1e-11))).sum((1, 2))

    report = audit(count_of_the_nearest, salt()[1], group="E3", **ONLY_THE_GROUP)
    assert report.passed and "the rounding of a rotation" in report.warnings[0]


def test_a_periodic_cell_turns_with_its_atoms_and_the_stress_with_both():
    def stress(pos, cell, wrap):
        r = wrap(differences(pos), cell[:, None])
        return torch.einsum("bij,bijx,bijy->bxy", (-lengths(r)).exp(), r, r)

    inputs, options = (3 * torch.rand(2, 5, 3), 3 * torch.eye(3).repeat(2, 1, 1)), {"group": "E3", **ONLY_THE_GROUP}
    in_the_cell, in_a_cube = (
        (lambda r, cell: r - (r @ cell.inverse()).round() @ cell),
        (lambda r, _: r - 3 * (r / 3).round()),
    )
    report = audit(lambda pos, cell: stress(pos, cell, in_the_cell), inputs, **options)
    assert report.passed and report.reading.endswith('Vectors("b _ xyz")), returns=permlab.Vectors("b xyz xyz")')
    (finding,) = audit(lambda pos, cell: stress(pos, cell, in_a_cube), inputs, **options).findings
    assert finding.kind == "rotation" and "round" in finding.operation


def test_a_cell_that_is_read_by_columns_or_not_at_all_is_a_fault_whatever_reading_would_pass():
    def energy(cell_of):
        return lambda pos, cell, shifts: lengths(centred(pos) + shifts @ cell_of(cell)).sum(1)

    inputs = torch.randn(2, 5, 3), torch.randn(2, 3, 3), torch.randint(-1, 2, (2, 5, 3)).float()
    options = {"group": "SO3", **ONLY_THE_GROUP}
    assert audit(energy(lambda cell: cell), inputs, **options).passed
    (by_columns,) = audit(energy(lambda cell: cell.mT), inputs, **options).findings
    assert 'Vectors("b xyz _")' in by_columns.remedy
    assert kinds(audit(energy(lambda cell: 3 * torch.eye(3)), inputs, **options)) == ["rotation"]


def test_the_layers_of_pyg_get_their_points_and_normals_turned():
    edges = torch.cartesian_prod(torch.arange(4), torch.arange(4)).T
    graphs = [Data(torch.randn(4, 2), edges, pos=torch.randn(4, 3), normal=torch.randn(4, 3)) for _ in range(2)]
    batch, options = Batch.from_data_list(graphs), {"group": "E3", **ONLY_THE_GROUP}
    assert audit(PPFConv(nn.Linear(6, 5)), batch, **options).passed
    (finding,) = audit(PointNetConv(nn.Linear(5, 5)), batch, **options).findings
    assert (finding.kind, finding.layer) == ("rotation", "local_nn")


def test_other_forms_of_input():
    options = {"group": "E3", **ONLY_THE_GROUP}
    cloud, clouds = np.random.default_rng(0).normal(size=(6, 3)), [torch.randn(4, 3), torch.randn(6, 3)]
    assert audit(lambda pos: np.linalg.eigvalsh(np.cov(pos.T))[-1], cloud, **options).passed
    assert kinds(audit(lambda pos: np.ptp(pos, axis=0).prod(), cloud, **options)) == ["rotation"]
    assert audit(lambda clouds: [each - each.mean(0) for each in clouds], clouds, **options).passed
    assert kinds(audit(lambda clouds: [(c - c.mean(0)).relu() for c in clouds], clouds, **options)) == ["rotation"]


def test_images_need_not_be_square_and_a_stride_is_judged_at_the_given_size():
    blur, images = nn.AvgPool2d(3, 2, 1), torch.randn(2, 1, 7, 9)
    report = audit(blur, images, group="D4")
    assert report.passed and "At 6 × 8" in report.notes[0] and report.coverage[-1].exhaustive
    (finding,) = audit(blur, torch.randn(2, 1, 7, 8), group="flip", axes=Image("b _ h w")).findings
    assert (finding.kind, finding.remedy) == ("reflection", "pass images of 6 × 7")
    assert audit(blur, torch.randn(2, 1, 8, 7), group="flip").passed


def test_an_audit_in_which_no_rotation_ran_does_not_pass():
    def fussy(pos, cell):
        assert cell[0].equal(cell[0].triu())
        return spread(pos)

    inputs, axes = (torch.randn(2, 5, 3), torch.eye(3).repeat(2, 1, 1)), (Points("b n xyz"), Vectors("b _ xyz"))
    assert "ran on no rotation" in audit(fussy, inputs, group="SO3", axes=axes, **ONLY_THE_GROUP).verdict
