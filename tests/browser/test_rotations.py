"""The Rotations page: a drag shows computed numbers at once, also while a run trains."""

import json

import pytest
import torch
from playwright.sync_api import expect
from reading import changed, face_colours, link, saved, settled, solid, turn_solid, unreadable_text
from scipy.spatial.transform import Rotation

from permlab import load_run
from permlab.runs import jobs
from permlab.training.examples import held_out_examples
from permlab.training.settings import Settings
from support import wait_until

pytestmark = pytest.mark.slow

OWN_MODEL = """
import torch

def model(pos):
    centred = pos - pos.mean(1, keepdim=True)
    return {"size": centred.norm(dim=2).mean(1), "</script><b>": centred[..., 2].amax(1), "forces": centred + 0.25}

def build():
    return model, torch.randn(2, 70, 3), {"group": "SO3"}
"""
"""The server of this file runs it with --model."""
RUNS = "/rotations?whose=A+run"


def text(page, part, panel=0):
    return solid(page).evaluate(f"picture => picture.querySelectorAll('.panel {part}')[{panel}].textContent")


def reading(page, panel=0):
    return float(text(page, ".reading", panel).replace("−", "-"))


def arrows(page, kind, panel=0):
    script = f"""picture => [...picture.querySelectorAll('.panel')[{panel}].querySelectorAll('.{kind}')]
        .map((arrow) => arrow.dataset.vector)"""
    return torch.tensor([json.loads(f"[{vector}]") for vector in solid(page).evaluate(script)])


def angles(page):
    return [int(page.get_by_role("slider", name=name).input_value()) for name in ("Turn", "Tilt", "Roll")]


def energy_and_forces(run, turn, tilt, roll):
    """Computed here, with SciPy's rotations. The viewer sees x and z of each force."""
    x = held_out_examples(run.settings)[0].inputs.x
    matrix = torch.tensor(Rotation.from_euler("zxy", [turn, tilt, -roll], degrees=True).as_matrix()).float()
    points = (x[..., :3] @ matrix.T).requires_grad_()
    energy = run.model(torch.cat([points, x[..., 3:]], -1))
    return energy.item(), -torch.autograd.grad(energy, points)[0][0, :, ::2]


def test_the_numbers_and_arrows_follow_a_drag_before_its_release_and_without_the_server(page):
    page.goto(f"{RUNS}&roll=30")
    assert len(face_colours(page, 1)) == 1 < len(face_colours(page, 0))
    settled(page)
    page.evaluate("() => { WebSocket.prototype.send = () => {}; }")
    run, box, steady = load_run("recorded-ethanol-offsets", device="cpu"), solid(page).bounding_box(), reading(page, 1)
    page.mouse.move(box["x"] + 100, box["y"] + 200)
    page.mouse.down()
    seen = set()
    for right, down in ((83, 21), (-61, 77), (340, -49)):
        page.mouse.move(box["x"] + 100 + right, box["y"] + 200 + down)
        seen.add(tuple(angles(page)))
        energy, forces = energy_and_forces(run, *angles(page))
        drawn = arrows(page, "returned")
        assert reading(page) == pytest.approx(energy, abs=0.006) and reading(page, 1) == steady
        assert torch.allclose(drawn / drawn.norm(), forces / forces.norm(), atol=0.005)
        assert not torch.allclose(drawn, arrows(page, "expected"), atol=0.05)
        assert torch.allclose(arrows(page, "returned", 1), arrows(page, "expected", 1), atol=0.003)
    assert len(seen) == 3


def test_the_cloud_is_turned_during_a_live_run(page):
    folder = jobs.start(Settings.of("ethanol", "offsets", width=8, steps=80_000), "cpu")
    page.goto(f"/rotations?run={folder.name}")
    box = solid(page).bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 200)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + 250, steps=4)
    changed(lambda: text(page, ".spread"))()  # A new checkpoint arrives in the middle of the drag.
    assert angles(page) == [60, 30, 0]
    page.mouse.move(box["x"] + 250, box["y"] + 250)
    page.mouse.up()
    wait_until(lambda: link(page).get("turn") == "90")
    changed(lambda: text(page, ".spread"))()
    assert angles(page) == [90, 30, 0]

    jobs.tell(folder, "stop")
    wait_until(lambda: jobs.read_job(folder)["state"] not in jobs.LIVE)
    run = load_run(folder, device="cpu")
    wait_until(lambda: text(page, ".spread").startswith(f"step {run.steps:,} "))
    assert reading(page) == pytest.approx(energy_and_forces(run, 90, 30, 0)[0], abs=0.006)


def test_the_roll_gets_a_new_sphere_and_the_link_holds_all_angles(page):
    page.goto(f"{RUNS}&turn=40")
    solid(page)
    page.get_by_role("slider", name="Roll").press("ArrowRight")
    expect(solid(page).locator(".caption")).to_contain_text("is 15° in all")
    energy = energy_and_forces(load_run("recorded-ethanol-offsets", device="cpu"), 40, 0, 15)[0]
    assert reading(page) == pytest.approx(energy, abs=0.006)
    wait_until(lambda: link(page).get("roll") == "15")
    page.reload()
    solid(page)
    assert angles(page) == [40, 0, 15]
    page.get_by_role("button", name="Reset").click()
    expect(solid(page).locator(".caption")).to_contain_text("is 0° in all")
    assert angles(page) == [0, 0, 0]


@pytest.mark.parametrize("present", ["false", "true"])
def test_the_picture_and_every_page_of_the_menu_fit_a_small_screen(page, present):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"{RUNS}&present={present}&turn=-40&tilt=60")
    solid(page)
    settled(page)
    expect(page.get_by_role("button", name="Reset")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="Look up evidence")).to_be_in_viewport(ratio=1)
    wait_until(lambda: unreadable_text(page) == [])


def test_a_users_model_has_its_arrows_and_is_saved_as_a_page_that_works_alone(page, tmp_path):
    page.goto("/rotations")
    assert len(face_colours(page)) == 1 and len(arrows(page, "returned")) == 48
    assert "0, to rounding" in text(page, ".notes")
    page.goto("/rotations?colour=</script><b>&turn=180")
    assert len(face_colours(page)) > 1
    assert "arrows off by 0.707" in text(page, ".notes")  # Half a turn reverses two parts of (0.25, 0.25, 0.25).
    assert saved(page, solid(page), "PNG").startswith(b"\x89PNG")
    with page.expect_download() as download:
        page.get_by_role("button", name="Share").click()
    download.value.save_as(tmp_path / "saved.html")
    page.goto((tmp_path / "saved.html").as_uri())
    expect(solid(page)).to_contain_text("</script><b>")
    moved = changed(lambda: reading(page))
    turn_solid(page, 50, 90)
    assert moved() > 0
    expect(page.get_by_role("slider", name="Roll")).to_have_count(0)
