import json
import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch import nn
from torch.testing import assert_close

from permlab import Points, Sets, Vectors, load_run, orientations
from permlab.figures import orientations_figure, turned_figure
from permlab.figures.rotations import Shading
from permlab.figures.turntable import turntable_data
from permlab.sharing.pictures import rotations_page
from permlab.symmetry.turntable import Turntable
from permlab.training.examples import held_out_examples
from permlab.training.turning import orientations_of_run
from support import randn, refused


def matrices(grid):
    angles = [(turn, tilt, -grid.roll) for turn, tilt in grid.angles]
    return torch.tensor(Rotation.from_euler("zxy", angles, degrees=True).as_matrix())


def field(pos):
    centred = pos - pos.mean(1, keepdim=True)
    return {"size": centred.norm(dim=2).mean(1), "height": pos[..., -1].amax(1), "forces": centred + 0.25}


def test_the_grid_turns_then_tilts_then_rolls_and_each_cell_faces_the_viewer():
    grid = Turntable(3, 30, roll=40)
    assert_close(grid.rotations.matrix, matrices(grid))
    corners = grid.corners
    middles = (corners[1:, 1:] + corners[:-1, 1:] + corners[1:, :-1] + corners[:-1, :-1]).flatten(0, 1)
    toward = grid.rotations.turn(nn.functional.normalize(middles)) @ grid.screen[2]
    assert toward.min() > math.cos(math.radians(8))  # The cell of a pole ends there, so its middle lies beside it.


def test_every_number_is_the_models_own_at_that_rotation():
    x = randn(3, 5, 3)
    view = orientations(field, x, example=1, step=30, roll=25)
    turned = x[1] @ matrices(view.grid).mT
    assert_close(view.points, x[1])
    for name, direct in field(turned).items():
        assert_close(view.outputs[name].returned, direct if name == "forces" else direct[:, None])
    forces = view.outputs["forces"]
    assert_close(forces.expected, field(x[1:2])["forces"] @ matrices(view.grid).mT)
    assert_close(forces.anchors, x[1])
    assert 'Points("b n xyz")' in view.reading and 'Vectors("b n xyz")' in view.reading
    assert [name for name, response in view.outputs.items() if response.within_rounding] == ["size"]


def test_padding_is_left_out_and_the_plane_has_a_circle():
    x, mask = randn(2, 5, 2), torch.arange(5) < torch.tensor([[5], [3]])
    view = orientations(lambda x, mask: (x[..., 0] * mask).sum(1), Sets(x, mask), example=1, group="SO2", step=90)
    right, up = x[1, :3].sum(0).tolist()
    assert view.outputs["output"].returned.flatten().tolist() == pytest.approx([up, right, -up, -right])
    assert len(view.points) == 3 and turntable_data({"mine": view})["tilts"] == [0]


def test_one_vector_starts_at_the_centre_and_a_tensor_is_shown_by_its_error():
    x = randn(1, 5, 3)
    returns = Vectors("b xyz"), Vectors("b xyz xyz")
    view = orientations(lambda x: (x.sum(1), x.mT @ x), x, step=45, axes=Points("b n xyz"), returns=returns)
    vector, tensor = view.outputs.values()
    assert (vector.kind, tensor.kind) == ("vectors", "other") and vector.within_rounding and tensor.within_rounding
    assert_close(vector.anchors, x.mean(1))
    assert Shading.of(view).label.startswith("largest error")


def test_returned_positions_are_drawn_as_steps_from_the_given_ones():
    x = randn(1, 4, 3)
    view = orientations(lambda x: 1.5 * x, x, step=90, returns=Points("b n xyz"))
    assert_close(view.outputs["output"].given, 0.5 * x[0])
    assert view.outputs["output"].within_rounding


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e6])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rounding_changes_no_colour_and_a_small_fault_is_never_called_rounding(scale, dtype):
    x = randn(1, 6, 3).to(dtype)
    sound = orientations(lambda x: scale * x.norm(dim=2).sum(1), x, step=30)
    faulty = orientations(lambda x: scale * (x.norm(dim=2).sum(1) + 0.01 * x[:, 0, 0]), x, step=30)
    shading = Shading.of(sound)
    (low, high), values = shading.limits([sound]), shading.values(sound)
    assert (values.max() - values.min()) / (high - low) < 1 / 200
    assert shading.spread(sound) == "0, to rounding" != shading.spread(faulty)


@pytest.mark.parametrize(("dtype", "fault"), [(torch.float64, 1e-6), (torch.float32, 0.01)])
def test_a_large_offset_hides_no_fault(dtype, fault):
    x = torch.eye(3, dtype=dtype)[None]
    for size in (0, fault):
        view = orientations(lambda x, size=size: x.norm(dim=2).sum(1) - 4000 + size * x[:, 0, 0], x, step=30)
        assert view.outputs["output"].within_rounding == (size == 0)


def test_a_sum_that_cancels_is_rounding_and_a_jump_at_the_given_pose_is_not():
    x = randn(1, 60, 3).float()
    assert orientations(lambda x: (x - x.mean(1, keepdim=True)).sum((1, 2)), x).outputs["output"].within_rounding
    assert not orientations(lambda x: x[:, 0, 1].sign(), torch.eye(3)[None]).outputs["output"].within_rounding


def test_an_output_that_is_not_finite_at_a_pole_stays_visible_as_such():
    def direction(x):
        return (x[:, 0, :2].norm(dim=1) - 1e-3).log()

    view = orientations(direction, torch.eye(3)[None, [2, 0, 1, 1]].double(), step=90)
    panel = json.loads(json.dumps(turntable_data({"mine": view}), allow_nan=False))["panels"][0]
    assert panel["spread"] == "not finite" and panel["values"].count(None) == 4
    assert not view.outputs["output"].within_rounding


def test_a_function_of_numpy_and_a_module_with_dropout():
    x, model = randn(1, 5, 3), nn.Sequential(nn.Dropout(), nn.Flatten(), nn.Linear(15, 1)).double()
    assert (
        orientations(lambda x: np.linalg.norm(x, axis=2).sum(1), x.numpy(), step=90).outputs["output"].within_rounding
    )
    view = orientations(model, x, step=90)
    assert model.training
    assert_close(view.outputs["output"].returned, model.eval()(x @ matrices(view.grid).mT))


def test_the_recorded_runs_teach_the_lesson():
    runs = [load_run(f"recorded-ethanol-{name}") for name in ("offsets", "offsets-rotations", "distances")]
    example = held_out_examples(runs[0].settings)[0].inputs
    views = {run.settings.title + str(index): orientations_of_run(run, example) for index, run in enumerate(runs)}
    ordinary, augmented, invariant = (view.outputs for view in views.values())
    assert ordinary["energy"].errors.max() > 5 * augmented["energy"].errors.max()
    assert not augmented["energy"].within_rounding and not augmented["forces"].within_rounding
    assert invariant["energy"].within_rounding and invariant["forces"].within_rounding
    assert runs[0].metrics["test_rotated"] > 10 * runs[0].metrics["test"]
    assert len(orientations_figure(views).data) == len(turned_figure(views, 30, 40).layout.annotations) == 3


def test_a_name_stays_text_in_the_saved_page():
    view = orientations(field, randn(1, 4, 3), step=90)
    assert rotations_page(turntable_data({"</script><b>": view})).to_html().count("</script>") == 2  # numbers, code


def test_bad_input_is_named():
    x = randn(2, 4, 3)
    with refused("step is 7"):
        orientations(field, x[:1], step=7)
    with refused("example=0"):
        orientations(field, x)
    with refused("no roll"):
        orientations(field, x[:1, :, :2], group="SO2", roll=30)
    with refused("group"):
        orientations(field, randn(1, 3, 4, 4), group="C4")
    with refused("multiples of 90"):
        turned_figure({"mine": orientations(field, x[:1], step=90)}, turn=45)
    with refused("draw each one alone"):
        orientations_figure({name: orientations(field, x, example=i, step=90) for i, name in enumerate("ab")})
