"""Estimate how long each lesson takes a student: `python tools/lesson_times.py [FOLDER]`.

No student was timed. The estimate counts what a notebook holds, and gives each thing a number of seconds.
The intended range of 25 to 30 minutes, to which the sum is scaled, was not measured either. Links to the dashboard, and
invitations to try one's own model, are left out.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from permlab._core import bundled
from permlab.lessons.editions import SOLUTION, Notebook

SECONDS = {
    "words": 0.5,  # 120 words a minute, for technical English as a second language
    "inline formulas": 2,
    "displayed formulas": 20,
    "lines of code": 4,
    "lines of output": 4,
    "figures": 30,
    "controls": 60,
    "exercises": 90,
    "lines to write": 30,
    "seconds of computing": 1,
}
"""The time that a student spends on one thing of each kind."""
COMPUTING = 60
"""The seconds allowed for running a lesson's cells. A wait that the text announces is added to these."""
SCALE = 1.057
"""The one fitted number. It gives the twelve lessons of version 0.1.0 a mean of 27.5 minutes."""
_OUTPUT_WIDTH = 100


def counts(notebook: Notebook) -> Counter[str]:
    """How many things of each kind in `SECONDS` a solved notebook holds. Hints and optional parts count in full."""
    total = Counter({"seconds of computing": COMPUTING})
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        total += _in_code(source) + _in_outputs(cell["outputs"]) if cell["cell_type"] == "code" else _in_text(source)
    return total


def minutes(notebook: Notebook) -> float:
    """The estimated time of a solved notebook."""
    return SCALE * sum(SECONDS[kind] * count for kind, count in counts(notebook).items()) / 60


def _in_text(text: str) -> Counter[str]:
    parts = text.split("```")  # Every second part is a block of code.
    text, displayed = re.subn(r"\$\$.*?\$\$", " ", " ".join(parts[::2]), flags=re.DOTALL)
    text, inline = re.subn(r"\$.*?\$", " ", text)
    text = re.sub(r"\]\(\S+?\)|</?\w+>", " ", text)  # Nobody reads the address of a link, or an HTML tag.
    return Counter(
        {
            "words": sum(any(map(str.isalnum, word)) for word in text.split()),
            "inline formulas": inline,
            "displayed formulas": displayed,
            "lines of code": sum(_lines(block.partition("\n")[2]) for block in parts[1::2]),
            "seconds of computing": sum(map(int, re.findall(r"about (\d+) seconds", text))),
        }
    )


def _in_code(code: str) -> Counter[str]:
    solutions = [found[2] for found in SOLUTION.finditer(code)]
    return Counter(
        {
            "lines of code": _lines(SOLUTION.sub("", code)),
            "controls": len(re.findall(r"^explore\(", code, flags=re.MULTILINE)),
            "exercises": len(solutions),
            "lines to write": sum(map(_lines, solutions)),
        }
    )


def _in_outputs(outputs: list[dict[str, Any]]) -> Counter[str]:
    """A long line of output counts as the lines that it fills on a screen. A progress bar counts as nothing."""
    total: Counter[str] = Counter()
    for output in outputs:
        data = output.get("data", {})
        if "image/png" in data:
            total["figures"] += 1
        elif not any("widget" in kind for kind in data):
            lines = "".join(output.get("text") or data.get("text/plain", "")).splitlines()
            total["lines of output"] += sum(1 + len(line) // _OUTPUT_WIDTH for line in lines if line.strip())
    return total


def _lines(code: str) -> int:
    return sum(bool(line.strip()) for line in code.splitlines())


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else bundled("notebooks")
    for file in sorted(folder.glob("*.ipynb")):
        notebook = json.loads(file.read_bytes())
        counted = counts(notebook)
        print(f"{file.stem}: {minutes(notebook):.1f} minutes")
        print("   ", ", ".join(f"{counted[kind]} {kind}" for kind in SECONDS))


if __name__ == "__main__":
    main()
