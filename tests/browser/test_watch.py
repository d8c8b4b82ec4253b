"""A plain script in another process, followed on the Train page of a dashboard that knows no model."""

import shutil
import subprocess
import sys

import pytest
import torch
from playwright.sync_api import expect
from reading import answered, changed, chart, face_colours, link, press, solid, trace, unreadable_text
from torch import nn

import permlab
from permlab.pooling import OrderingPooling
from support import wait_until

pytestmark = pytest.mark.slow

SCRIPT = """
import torch, permlab

model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(6, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters(), 1e-4)
batch = torch.rand(32, 6, 1).sort(1).values
watcher = permlab.watch(model, batch, targets=batch.amax(1), name="mine")
while input() == "go on":
    for _ in range(3000):
        x = torch.rand(32, 6, 1).sort(1).values
        loss = (model(x) - x.amax(1)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        watcher.step(loss=loss)
"""


def test_the_permutohedron_of_a_plain_script_changes_live(page, home):
    with subprocess.Popen([sys.executable, "-c", SCRIPT], stdin=subprocess.PIPE, text=True) as script:
        try:
            wait_until((home / "runs" / "mine" / "watch.json").exists)
            page.goto("/train")
            expect(page.get_by_text("Running, step 0")).to_be_visible()
            assert link(page)["run"] == "mine"
            first = face_colours(page)
            while face_colours(page) == first:
                steps = changed(lambda: trace(page, "curve-0", 0, "x"))
                print("go on", file=script.stdin, flush=True)
                steps()
            expect(page.get_by_text("Running, step")).to_be_visible()
            assert trace(page, "curve-2", "mine", "y")
            solid(page).get_by_label("Training time").fill("0")
            wait_until(lambda: face_colours(page) == first)
            print("end", file=script.stdin, flush=True)
            expect(page.get_by_text("Finished, step")).to_be_visible()
            assert unreadable_text(page) == []
        finally:
            script.kill()


def test_a_copied_run_shows_its_sphere_and_its_key_and_the_other_pages_leave_it_out(page, home, tmp_path):
    model = nn.Sequential(nn.Linear(3, 2), OrderingPooling(permlab.fan(3)), nn.Linear(15, 1))
    with permlab.watch(model, torch.randn(4, 5, 3), name="far", group="SO3", folder=tmp_path) as watcher:
        watcher.step()
    shutil.copytree(watcher.folder, home / "runs" / "far")
    page.goto("/train?run=far")
    expect(page.locator(".permlab-turntable svg").first).to_be_visible()
    assert trace(page, "bracket-0", 0, "x")[0] == pytest.approx(1.5**0.5)
    chart(page, "layers")
    for name in ("permutohedron", "sensitivity", "rotations"):
        page.goto(f"/{name}?run=far")
        expect(page.get_by_role("alert")).to_contain_text("run was ignored")
    page.goto("/runs?run=far")
    expect(page.get_by_text("It holds only numbers")).to_be_visible()
    answered(page)
    press(page, "Delete")
    press(page, "Yes, delete")
    wait_until(lambda: not (home / "runs" / "far").exists())
