import inspect
import os
import runpy
import subprocess
import sys
import tomllib
import zipfile
from importlib import import_module
from pathlib import Path

import pytest

import permlab

ROOT = Path(__file__).parents[1]


def python(code, **more):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **more).stdout


def test_importing_the_package_or_its_command_does_not_load_torch():
    assert python("import sys, permlab.cli, permlab.runs.worker; print('torch' in sys.modules)") == "False\n"


@pytest.mark.slow
def test_the_gpu_benchmarks_need_no_dashboard_and_no_optional_package():
    optional = {"streamlit", "plotly", "playwright", "clarabel", "ot", "transformers", "rdkit", "ray"}
    code = f"import sys, speed.__main__; print({optional} & set(sys.modules))"
    assert python(code, cwd=ROOT / "benchmarks") == "set()\n"


def test_every_public_name_loads_and_is_documented():
    assert all(getattr(permlab, name).__doc__ for name in permlab.__all__)


def test_conda_asks_for_what_pip_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["notebooks"]
    conda = (ROOT / "environment.yml").read_text()
    assert [line for line in wanted if f"- {line}\n" not in conda] == ["torch>=2.11,<2.16"]


@pytest.mark.slow
def test_the_wheel_is_one_package_that_finds_its_own_files(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        assert {name.split("/")[0] for name in archive.namelist()} == {
            "permlab",
            f"permlab-{permlab.__version__}.dist-info",
        }
        archive.extractall(tmp_path / "site")
    code = """
from streamlit.testing.v1 import AppTest
from permlab._core import bundled
app = AppTest.from_file(str(bundled("dashboard") / "app.py"), default_timeout=120).run()
print(bundled("data"), len(app.exception), len(app.metric), len(list(bundled("notebooks").glob("*.ipynb"))) > 0)
"""
    found = python(code, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert found == f"{tmp_path / 'site' / 'permlab' / '_bundled' / 'data'} 0 2 True\n"


def test_the_manual_lists_what_is_declared():
    page = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")
    declared = runpy.run_path(str(ROOT / "tools" / "declared.py"))
    assert declared["updated"](page) == page, "run make tables"
    assert declared["reference"]() == declared["REFERENCE"].read_text(encoding="utf-8"), "run make tables"


@pytest.mark.parametrize("stub", sorted(ROOT.glob("lib/permlab/*/__init__.pyi")), ids=lambda stub: stub.parent.name)
def test_a_packages_names_load_and_none_hides_one_of_its_modules(stub):
    """`permlab.pooling.janossy` is a module, so the function of that name is offered by `permlab` alone."""
    package = import_module(f"permlab.{stub.parent.name}")
    for name in package.__all__:
        assert inspect.ismodule(getattr(package, name)) == (name in {file.stem for file in stub.parent.iterdir()}), name
