"""What `permlab doctor --full` computes: a little of every page's work, on one device and again on the CPU."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import permlab
from permlab.auditing.gallery import GALLERY
from permlab.diagnosis.landscape import gradient_field
from permlab.experiments.reproduction import load_reproduction
from permlab.language import recorded_effect
from permlab.runs.store import RECORDED, find_run
from permlab.training import Run

TOLERANCE = 0.01
"""Relative to the largest entry of a result. It allows for TF32 and for another order of additions."""
_NUMBERS = torch.tensor([[12.0, 31, 47, 58, 83, 5, 66, 20, 74, 39]])[..., None]
_SMALL: dict[str, Any] = {"steps": 3, "batch_size": 8, "width": 8}


def _recorded(name: str, device: torch.device) -> Run:
    return permlab.load_run(find_run(RECORDED + name).folder, device=device)


def _losses(run: Run) -> Tensor:
    return torch.tensor([row["loss"] for row in run.history])


def home(device: torch.device) -> Tensor:
    return _recorded("max-deepsets", device).predict(_NUMBERS)


def training(device: torch.device) -> Tensor:
    return _losses(permlab.train("max", "transformer", penalty=permlab.Birkhoff(1, 0.5), device=device, **_SMALL))


def second_derivatives(device: torch.device) -> Tensor:
    penalty = permlab.Birkhoff(1, style="tangent-prop")
    return _losses(permlab.train("max", "lstm", penalty=penalty, pi_sgd=False, device=device, **_SMALL))


def several_seeds(device: torch.device) -> Tensor:
    return torch.cat([_losses(run) for run in permlab.train_many("max", "sort", seeds=3, device=device, **_SMALL)])


def sensitivity(device: torch.device) -> Tensor:
    return permlab.sensitivity(_recorded("max-transformer", device).model, _NUMBERS, samples=50).outputs


def permutohedron(device: torch.device) -> Tensor:
    model = _recorded("max-transformer", device).model
    view = permlab.landscape(model, _NUMBERS, [0, 1, 2])
    return torch.cat([view.on_surface.flatten().double(), gradient_field(model, _NUMBERS, view)[0].flatten()])


def lipschitz(device: torch.device) -> Tensor:
    found = permlab.lipschitz(permlab.fan(3), 2, starts=32, steps=40, device=device)
    return torch.tensor([found.lower_witnessed, found.upper])


def graphs(device: torch.device) -> Tensor:
    return _recorded("csl-rp-gin", device).scores([permlab.csl_graph(41, 2)])


def audit(device: torch.device) -> Tensor:
    """The number of findings for a faulty model and for its repair."""
    pairs = (GALLERY["Padding in a softmax"].build(mended) for mended in (False, True))
    reports = (permlab.audit(model.to(device), inputs, max_calls=100, progress=False) for model, inputs in pairs)
    return torch.tensor([len(report.findings) for report in reports])


def prompts(device: torch.device) -> Tensor:
    """The page opens on recorded replies, so no device takes part."""
    return torch.tensor(recorded_effect().flip_rate)


def results(device: torch.device) -> Tensor:
    return torch.tensor([row["mean"] for row in load_reproduction("csl").rows])


COMPUTATIONS: dict[str, Callable[[torch.device], Tensor]] = {
    "Home": home,
    "Train": training,
    "Train, second derivatives": second_derivatives,
    "Train, several seeds": several_seeds,
    "Sensitivity": sensitivity,
    "Permutohedron": permutohedron,
    "Lipschitz": lipschitz,
    "Graphs": graphs,
    "Audit": audit,
    "Prompts": prompts,
    "Results": results,
}


def difference_from_the_cpu(compute: Callable[[torch.device], Tensor], device: torch.device) -> float:
    """The largest difference, relative to the largest entry. On the CPU, the computation is simply made twice."""
    there, here = (compute(each).cpu().double() for each in (device, torch.device("cpu")))
    return float((there - here).abs().max() / here.abs().max().clamp_min(1e-12))
