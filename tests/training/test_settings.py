"""Tasks, models and the loop each declare their own options."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import pytest
import torch
from torch import nn

import permlab
from permlab import Option, Sets, load_run, train
from permlab.datasets import MAE, TASKS, Dataset, Task
from permlab.models import MODELS, Architecture
from permlab.training.settings import Settings, declared_options, default_options, models_for
from support import PAIRS, refused


class Sum(nn.Module):
    latent_layer = "readout"

    def __init__(
        self,
        shape,
        depth: Annotated[int, Option("Layers.", 1, 3)],
        mode: Annotated[Literal["a", "b"], Option("A choice.")],
        plain,
    ):
        super().__init__()
        self.readout = nn.Linear(shape.features, shape.outputs)

    def forward(self, x, mask=None):
        return self.readout(x.sum(1))


def test_every_option_has_a_meaning_and_a_default_that_passes_its_check():
    for task, model in PAIRS:
        defaults = default_options(task, model)
        for name, option in declared_options(task, model).items():
            assert option.meaning and option.check(name, defaults[name]) == defaults[name], (task, model, name)


@pytest.mark.parametrize("name", TASKS)
def test_every_entry_of_a_recipe_reaches_a_model(name):
    task = TASKS[name]
    assert {*task.recipe, *task.live} <= {
        option for model in models_for(name) for option in default_options(name, model)
    }
    for model, recipe in task.model_recipes.items():
        assert model in models_for(name) and recipe.items() <= default_options(name, model).items()


def test_an_option_is_checked_as_its_parameter_declares(monkeypatch):
    monkeypatch.setitem(MODELS, "sum", Architecture("A sum.", Sum, {"depth": 1, "mode": "a", "plain": 0}))
    options = permlab.train("max", "sum", steps=1, depth=3, mode="B", plain=0.5).settings.options
    assert (options["depth"], options["mode"], options["plain"]) == (3, "b", 0.5)
    with refused("depth is 4; pass a whole number from 1 to 3"):
        Settings.of("max", "sum", depth=4)
    with refused("choose one of: a, b"):
        Settings.of("max", "sum", mode="c")


def test_a_default_without_its_parameter_is_named(monkeypatch):
    monkeypatch.setitem(MODELS, "sum", Architecture("A sum.", Sum, {"height": 1}))
    with refused("'height' has a default, but Sum has no such parameter"):
        Settings.of("max", "sum")


@pytest.mark.slow
def test_a_task_and_a_model_each_take_one_file_and_one_line(tmp_path):
    """The files are those that docs/extending.md prints, added to a copy of the library."""
    library = shutil.copytree(Path(permlab.__file__).parent, tmp_path / "permlab")
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
    for path, registry in (("models/soft_maximum", "models/catalogue"), ("datasets/medians", "datasets/tasks")):
        (library / f"{path}.py").write_text(
            page.split(f"# lib/permlab/{path}.py\n")[1].split("```")[0], encoding="utf-8"
        )
        file = library / f"{registry}.py"
        file.write_text(file.read_text().replace("_FILES = [", f"_FILES = [{Path(path).name!r},"))
    command = [sys.executable, "-m", "permlab", "train", "median", "soft-maximum", "-o", "n=5", "-o", "temperature=2"]
    printed = subprocess.check_output([*command, "--out", "run"], cwd=tmp_path, text=True)
    assert "soft-maximum on median" in printed and '"steps": 300' in (tmp_path / "run" / "run.json").read_text()


@pytest.fixture
def task_without_n(monkeypatch):
    def load(seed: int, size: int):
        x = torch.rand(60, size, 1, generator=torch.Generator().manual_seed(seed))
        return Dataset.generated(Sets(x), x.amax((1, 2)), held_out=10)

    for name, declared in {"unsized": {}, "sized": {"largest": 5}}.items():
        monkeypatch.setitem(TASKS, name, Task("The maximum.", load, MAE, options={"size": 5}, **declared))


@pytest.mark.parametrize("model", ["mlp", "transformer", "sort", "deepsets"])
def test_a_task_that_declares_no_size_trains_as_if_it_had(task_without_n, model, tmp_path, monkeypatch):
    monkeypatch.setattr("permlab.training.loop.EVALUATIONS", 1)
    run, x = train("unsized", model, steps=2), torch.rand(3, 5, 1)
    assert run.metrics == train("sized", model, steps=2).metrics
    run.save(tmp_path / "run")
    assert torch.equal(load_run(tmp_path / "run").predict(x), run.predict(x))


def test_a_measured_size_follows_the_options_and_an_older_run_keeps_its_own(task_without_n):
    settings = Settings.of("unsized", "deepsets").with_options({"size": 7})
    stored = settings.to_json()
    assert settings.shape.largest == 7 and Settings.from_json(stored) == settings
    del stored["largest"]
    assert Settings.from_json(stored).shape.largest == 1
