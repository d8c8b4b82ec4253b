"""The fixture that turns a short program into a model."""

import sys
from textwrap import dedent
from types import ModuleType

import pytest

from watched_loops import network

START = """
from functools import cache, cached_property, lru_cache
from types import SimpleNamespace
import numpy as np, torch
from torch import nn
import helper

class Base(nn.Sequential):
    def forward(self, x):
        return super().forward(x) + (factor := self.factor(x)) * self.training + 0 * factor
"""
"""Each program completes it by a method `factor` of the class `Model`."""
HELPER = """
from functools import lru_cache
import torch
calls = 0
noise = lru_cache(lambda: torch.randn(()))
"""


@pytest.fixture
def load(monkeypatch):
    """Runs a program anew, and returns its model."""

    modules = []

    def module(name, code):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        modules.append(sys.modules[name])
        exec(code, vars(sys.modules[name]))
        return sys.modules[name]

    def load(program):
        module("helper", HELPER)
        return module("program", f"{START}{dedent(program)}\nclass Model(Base):\n    factor = factor").Model(*network())

    yield load
    for each in modules:
        if hasattr(each, "file"):
            each.file.close()
