"""Writing a measured table, and naming the machine that measured it."""

import platform
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch

from permlab._core import Device, choose_device, describe_device


def hardware(name: Device = "auto") -> str:
    device, cpuinfo = choose_device(name), Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cpu = f"{named[1] if named else platform.processor()} CPU, {torch.get_num_threads()} thread(s)"
    return f"{cpu if device.type == 'cpu' else describe_device(device)}, torch {torch.__version__}"


def markdown(rows: Iterable[Mapping[str, object]]) -> str:
    lines: list[str] = []
    for row in rows:
        if not lines:
            lines += ["| " + " | ".join(row) + " |", "|---" * len(row) + "|"]
        lines.append("| " + " | ".join(map(str, row.values())) + " |")
        print(lines[-1], flush=True)
    return "\n".join(lines)
