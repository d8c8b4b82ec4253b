"""Choosing and naming the device that does the work."""

import platform

import torch

from permlab._core.errors import PermlabError

Device = str | torch.device


def available_devices() -> list[str]:
    """The kinds of device on this machine, best first."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    return [name for name, found in present.items() if found]


def choose_device(device: Device = "auto") -> torch.device:
    """Resolve a device's name. `auto` picks CUDA, then Apple's MPS, then the CPU."""
    name = str(device).strip().lower()
    if name == "auto":
        return torch.device(available_devices()[0])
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
    return torch.device(kind, int(index)) if index else torch.device(kind)


def with_float64(device: torch.device) -> torch.device:
    """The device itself, unless it lacks float64, as MPS does; then the CPU."""
    return torch.device("cpu") if device.type == "mps" else device


def describe_device(device: torch.device) -> str:
    """A name for people, such as `CUDA (NVIDIA H100)` or `CPU (x86_64)`."""
    detail = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    return f"{device.type.upper()} ({detail})"
