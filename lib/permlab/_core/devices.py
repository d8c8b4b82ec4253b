"""Choosing and naming the device that does the work, and handling the limits of each kind of device."""

import os
import platform
import warnings
from functools import cache
from textwrap import shorten

import torch
from torch import Tensor

from permlab._core.errors import PermlabError

Device = str | torch.device

DEVICE_VARIABLE = "PERMLAB_DEVICE"
APPLE_GPUS = ("mps",)
"""The types of device that have no float64, no second derivative of an LSTM, and no safety between threads."""
threads_share_the_device = False
"""Set by the dashboard's server, whose pages compute in several threads. The CPU then stands in for Apple's GPU."""


def available_devices() -> list[str]:
    """The kinds of device on this machine, best first."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    return [name for name, found in present.items() if found]


def choose_device(device: Device = "auto") -> torch.device:
    """The device on which this process computes, for a device's name.

    `auto` takes the one that `PERMLAB_DEVICE` names. Without that, it takes CUDA, then Apple's MPS, then the CPU, and
    passes over a GPU on which a small computation fails.
    """
    chosen = training_device(device)
    return torch.device("cpu") if threads_share_the_device and chosen.type in APPLE_GPUS else chosen


def training_device(device: Device = "auto") -> torch.device:
    """The device on which a background job computes. Such a job has a process of its own."""
    name = str(device).strip().lower()
    if name != "auto":
        return _named_device(device)
    if (preferred := os.environ.get(DEVICE_VARIABLE, "").strip().lower()) not in ("", "auto"):
        try:
            return _named_device(preferred)
        except PermlabError as error:
            raise PermlabError(f"{DEVICE_VARIABLE} is set to {preferred!r}: {error}") from error
    chosen = next(kind for kind in available_devices() if not computing_problem(kind))
    if chosen != available_devices()[0]:
        warnings.warn(why_auto_chose(), stacklevel=1)  # At this level, Python shows it once.
    return torch.device(chosen)


def why_auto_chose() -> str:
    """A sentence on why `auto` takes the device that it takes."""
    if os.environ.get(DEVICE_VARIABLE, "").strip().lower() not in ("", "auto"):
        return f"{DEVICE_VARIABLE} or --device has chosen it."
    best = available_devices()[0]
    if problem := computing_problem(best):
        return (
            f"The {best.upper()} GPU cannot compute ({problem}), so the CPU is used. Another build of torch may help."
        )
    return f"torch {torch.__version__} finds no GPU." if best == "cpu" else "A small computation has worked on it."


def _named_device(device: Device) -> torch.device:
    name = str(device).strip().lower()
    kind, _, index = name.partition(":")
    if kind not in ("cuda", "mps", "cpu") or (index and not index.isdecimal()):
        if isinstance(device, torch.device):
            return device
        raise PermlabError(f"unknown device {device!r}; choose auto, cpu, cuda, cuda:N or mps")
    if kind not in available_devices():
        remedy = "install a CUDA build of torch, as the README describes" if kind == "cuda" else "use a Mac"
        raise PermlabError(
            f"device {name!r} was asked for, but torch {torch.__version__} finds no {kind.upper()} GPU here; "
            f"choose the device auto or cpu, or {remedy}"
        )
    if kind == "cuda" and index and int(index) >= (count := torch.cuda.device_count()):
        raise PermlabError(f"there is no GPU {name!r}; choose from cuda:0 to cuda:{count - 1}")
    if problem := computing_problem(name):
        raise PermlabError(f"{name} cannot compute ({problem}); install a build of torch for it, or choose the cpu")
    return torch.device(kind, int(index)) if index else torch.device(kind)


@cache
def computing_problem(name: str) -> str:
    """Why a small computation fails on a device, or nothing if it works. torch also lists cards that it cannot use."""
    if name.startswith("cpu"):
        return ""
    try:
        ones = torch.ones(4, 4, device=name)
        return "" if float((ones @ ones).sum()) == 64 else "it gave a wrong sum"
    except (RuntimeError, AssertionError) as error:  # A build without CUDA raises the second.
        return shorten(str(error), 120, placeholder=" …")


def with_float64(device: torch.device) -> torch.device:
    """The device itself, unless it lacks float64, as MPS does; then the CPU."""
    return torch.device("cpu") if device.type in APPLE_GPUS else device


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type in APPLE_GPUS else torch.float64


def moved(values: Tensor, device: Device, dtype: torch.dtype | None = None) -> Tensor:
    """`values.to(device, dtype)`, with the cast done on the CPU's side. MPS fails at a copy that does both at once."""
    if values.is_cpu:
        return values.to(dtype or values.dtype).to(device)
    return values.to(device).to(dtype or values.dtype)


def describe_device(device: torch.device) -> str:
    """A name for people, such as `CUDA (NVIDIA H100)` or `CPU (x86_64)`."""
    detail = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return f"{device.type.upper()} ({detail})"
