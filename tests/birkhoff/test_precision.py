"""TF32 during a small step. torch keeps CUDA's settings on a machine without a GPU too, so these run everywhere."""

import json
import subprocess
import sys

import pytest
import torch
from torch import nn

from permlab import Birkhoff
from permlab._core import temporarily
from support import refused

SETUPS = [
    "pass",
    "backends.fp32_precision = 'tf32'",
    "backends.cudnn.fp32_precision = 'tf32'",
    "backends.fp32_precision = backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.cuda.matmul.allow_tf32 = True",
    "backends.mkldnn.set_flags(_fp32_precision='bf16')",
    "backends.fp32_precision = 'ieee'; backends.mkldnn.conv.fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('medium')",
]
PROGRAM = """
import json, sys, torch
from torch import backends
from permlab.birkhoff.precision import full_precision

NAMES = ["", ".cudnn", ".cudnn.conv", ".cudnn.rnn", ".cuda.matmul", ".mkldnn", ".mkldnn.matmul", ".mkldnn.conv"]
SETTINGS = [f"backends{name}.fp32_precision" for name in NAMES] + [
    "backends.cudnn.allow_tf32", "backends.cuda.matmul.allow_tf32", "backends.cudnn.enabled",
    "torch.get_float32_matmul_precision()",
]

def read(setting):
    try:
        return eval(setting)
    except RuntimeError:
        return "raises"

def state():
    return {setting: read(setting) for setting in SETTINGS}

def with_what_is_inherited():
    general, states = backends.fp32_precision, []
    for value in ("none", "ieee", "tf32", general):
        backends.fp32_precision = value
        states.append(state())
    return states

results = {}
for setup in json.loads(sys.argv[1]):
    exec(setup)
    before = with_what_is_inherited()
    with full_precision(torch.device("cpu")):
        on_cpu = state()
    with full_precision(torch.device("cuda")):
        on_cuda = state()
    results[setup] = {"before": before, "cpu": on_cpu, "cuda": on_cuda, "after": with_what_is_inherited()}
    torch.set_float32_matmul_precision("highest")
    backends.mkldnn.set_flags(_fp32_precision="none")
    for name in ("", ".cudnn", ".cuda.matmul", ".mkldnn.matmul", ".mkldnn.conv"):
        exec(f"backends{name}.fp32_precision = 'none'")
try:
    with full_precision(torch.device("cuda")), backends.cudnn.flags(enabled=False):
        results["flags"] = "works"
except RuntimeError as error:
    results["flags"] = str(error)
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def states():
    """From a new process, because cuDNN's initial setting cannot be brought back in this one."""
    done = subprocess.run([sys.executable, "-c", PROGRAM, json.dumps(SETUPS)], capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.mark.parametrize("setup", SETUPS)
def test_every_setting_is_restored_and_is_still_inherited(states, setup):
    assert states[setup]["after"] == states[setup]["before"]


@pytest.mark.parametrize("setup", SETUPS)
def test_nothing_rounds_within_the_block_and_no_setting_contradicts_another(states, setup):
    before, cpu, cuda = states[setup]["before"][-1], states[setup]["cpu"], states[setup]["cuda"]
    full = [cpu["backends.mkldnn.matmul.fp32_precision"], cpu["backends.mkldnn.conv.fp32_precision"]]
    full.append(cuda["backends.cuda.matmul.fp32_precision"])
    if cuda["backends.cudnn.enabled"]:
        full += [cuda["backends.cudnn.conv.fp32_precision"], cuda["backends.cudnn.rnn.fp32_precision"]]
    assert set(full) <= {"none", "ieee"}
    assert [name for name in before if "raises" in (cpu[name], cuda[name]) and before[name] != "raises"] == []


def test_a_forward_may_use_the_flags_of_cudnn(states):
    assert states["flags"] == "works"


def test_tf32_is_off_while_a_small_step_is_measured():
    """The model rounds as TF32 does while oneDNN's switch allows that."""
    layer, x = nn.Linear(6, 1), torch.randn(32, 6)

    def model(x):
        is_tf32 = torch.backends.mkldnn.rnn.fp32_precision == "tf32"
        return layer(x.half().float() if is_tf32 else x)

    exact = Birkhoff(on="input")(model, x, seed=0)
    with temporarily(torch.backends.mkldnn.rnn, fp32_precision="tf32"):
        assert Birkhoff(on="input")(model, x, seed=0) == exact


def test_a_small_step_is_refused_for_a_model_that_rounds_by_itself():
    def model(x):
        return x[:, 0].bfloat16()

    with refused(r"rounds to torch.bfloat16.*Birkhoff.shuffling\(\)"):
        Birkhoff(on="input")(model, torch.randn(32, 6))
    assert Birkhoff.shuffling()(model, torch.randn(32, 6)) > 0
