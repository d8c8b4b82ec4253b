"""Installing where make, or a wheel of a tested version, is missing."""

import runpy
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

from permlab.cli.commands import doctor

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
CONFLICT = """ERROR: Cannot install permlab because these package versions have conflicting dependencies.
The conflict is caused by:
    permlab 0.1.0 depends on torch<2.16 and >=2.11
    The user requested (constraint) torch==2.13.0
"""


def installer(monkeypatch, answer):
    """The script, with a stand-in for pip that answers by the pins that it is given."""
    script, seen = runpy.run_path(str(ROOT / "tools" / "install.py")), []

    def run_pip(arguments):
        seen.append(Path(arguments[arguments.index("--constraint") + 1]).read_text(encoding="utf-8").split())
        return answer(seen[-1])

    monkeypatch.setitem(script["install"].__globals__, "run_pip", run_pip)
    return script, seen


@pytest.mark.parametrize("message", [CONFLICT, "ERROR: No matching distribution found for torch<2.16,>=2.11"])
def test_only_the_pin_without_a_wheel_is_dropped(monkeypatch, capsys, message):
    script, seen = installer(monkeypatch, lambda pins: (1, message) if "torch==2.13.0" in pins else (0, ""))
    script["install"]("notebooks", script["tested_versions"]())
    assert [set(seen[0]) - set(pins) for pins in seen] == [set(), {"torch==2.13.0"}]
    assert "cannot have the tested torch==2.13.0" in capsys.readouterr().out


@pytest.mark.parametrize("keeps_bytecode", [True, False])
def test_pip_compiles_only_where_python_will_not_keep_what_it_compiles(monkeypatch, keeps_bytecode):
    script, asked = runpy.run_path(str(ROOT / "tools" / "install.py")), []
    monkeypatch.setitem(script["install"].__globals__, "run_pip", lambda arguments: asked.extend(arguments) or (0, ""))
    monkeypatch.setattr("sys.dont_write_bytecode", not keeps_bytecode)
    script["install"]("notebooks", {})
    assert ("--no-compile" in asked) == keeps_bytecode


def test_any_other_failure_ends_the_installation(monkeypatch):
    script, seen = installer(monkeypatch, lambda pins: (1, "ERROR: No space left on device"))
    with pytest.raises(SystemExit, match="could not be installed"):
        script["install"]("notebooks", script["tested_versions"]())
    assert len(seen) == 1


def test_the_readmes_commands_for_windows_need_no_make():
    script, readme = (
        runpy.run_path(str(ROOT / "tools" / "install.py")),
        (ROOT / "README.md").read_text(encoding="utf-8"),
    )
    started = "\\".join(script["program"]("permlab", "nt").relative_to(ROOT).with_suffix("").parts)
    assert f"py tools\\install.py\n{started}\n" in readme


def requirement(name, lines):
    return next(each for each in map(Requirement, lines) if each.name == name).specifier


def test_pip_cannot_choose_a_torch_or_a_ray_past_those_that_were_tested():
    torches, rays = (
        requirement("torch", PROJECT["dependencies"]),
        requirement("ray", PROJECT["optional-dependencies"]["cluster"]),
    )
    assert torch.__version__.partition("+")[0] in torches
    assert "2.15.0" in torches and "2.16.0" not in torches
    assert "2.61.0" in rays and "2.62.0" not in rays


@pytest.mark.parametrize(("version", "status"), [("2.10.0", "problem"), ("2.15.0+cu130", "ok"), ("2.16.0", "problem")])
def test_the_doctor_knows_which_versions_of_torch_permlab_needs(monkeypatch, version, status):
    installed = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version if name == "torch" else installed(name))
    monkeypatch.setattr(doctor, "_recorded", lambda: "")
    (packages,) = [check for check in doctor.preflight() if check.name == "packages"]
    assert packages.status == status and version in packages.detail
