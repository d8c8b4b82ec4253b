"""The course's two editions. The solved notebooks are the source, and the students' edition is derived from them."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from permlab._core import bundled, explained, one_of
from permlab._core.files import expanded, write_atomically

EDITIONS = ("students", "solved")
SOLUTION = re.compile(r"^( *)# solution\n(.*?)^ *# end of solution$", re.DOTALL | re.MULTILINE)
DASHBOARD = "http://127.0.0.1:8501"
"""Where the links of the stored notebooks lead."""

Notebook = dict[str, Any]


@dataclass(frozen=True)
class Copied:
    folder: Path
    written: list[str]
    kept: list[str]
    """Files that were there already, and were left as they are."""
    of_the_other_edition: list[str] = field(default_factory=list)
    """Those of them that belong to the edition that was not asked for."""


def course(edition: str = "solved") -> dict[str, Notebook]:
    """Every notebook by its file's name, in the order of the course."""
    students = one_of("edition", edition, EDITIONS) == "students"
    solved = {file.name: json.loads(file.read_bytes()) for file in sorted(bundled("notebooks").glob("*.ipynb"))}
    return {name: for_students(notebook) if students else notebook for name, notebook in solved.items()}


def for_students(notebook: Notebook) -> Notebook:
    """Each solution moves into a fold below its exercise. Outputs go too, since they answer the text's questions."""
    return notebook | {"cells": [made for cell in notebook["cells"] for made in _student_cells(cell)]}


def _student_cells(cell: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if cell["cell_type"] != "code":
        yield cell
        return
    source = "".join(cell["source"])
    yield cell | {"source": SOLUTION.sub(r"\1...  # your code here", source), "outputs": [], "execution_count": None}
    if SOLUTION.search(source):
        code = SOLUTION.sub(lambda found: found[2].rstrip("\n"), source).rpartition("\ncheck(")[0].strip()
        fold = f"<details><summary>Solution</summary>\n\n```python\n{code}\n```\n\n</details>"
        yield {"cell_type": "markdown", "id": f"{cell['id']}-solution", "metadata": {}, "source": fold}


def copy_course(folder: Path, edition: str, dashboard: str | None = None) -> Copied:
    """Write the notebooks that `folder` lacks, with links to `dashboard`. No file that is there is ever changed."""
    notebooks, result = course(edition), Copied(expanded(folder).absolute(), [], [])
    with explained(f"cannot write the course to {folder}", "name another folder"):
        result.folder.mkdir(parents=True, exist_ok=True)
        for name, notebook in notebooks.items():
            text = json.dumps(notebook, indent=1, ensure_ascii=False)
            file = result.folder / name
            if os.path.lexists(file):
                result.kept.append(name)
                if _has_solutions(text.encode()) != _has_solutions(file.read_bytes()):
                    result.of_the_other_edition.append(name)
            else:  # Half a notebook would be kept for good, as if it were the student's work.
                write_atomically(file, text.replace(f"]({DASHBOARD}/", f"]({dashboard or DASHBOARD}/").encode())
                result.written.append(name)
    return result


def _has_solutions(content: bytes) -> bool:
    return b"# end of solution" in content
