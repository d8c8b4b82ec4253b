"""The oldest versions that pyproject.toml allows leave out those that are known to give wrong results."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


@pytest.mark.parametrize(
    ("package", "faulty", "sound"),
    [
        ("transformers", "5.0.0", "5.1.0"),  # It rescales the output of T5.
        ("networkx", "3.3", "3.4.1"),  # Its `node_link_graph` lacks the argument `edges`.
    ],
)
def test_a_faulty_version_cannot_be_installed(package, faulty, sound):
    listed = map(Requirement, [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["language"]])
    (allowed,) = [each.specifier for each in listed if each.name == package]
    assert faulty not in allowed and sound in allowed
