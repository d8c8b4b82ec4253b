"""Running one measurement under this version of permlab, and under version 0.1.0 from the git history."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

RELEASE, ROOT = "a9bc82d", Path(__file__).parents[2]


@contextmanager
def both_versions(module: str) -> Iterator[dict[str, Callable[[str], Any]]]:
    """For each version, a function that asks for a measurement. A process that runs `module` answers with `serve`."""
    with TemporaryDirectory() as folder, ExitStack() as processes:
        archive = subprocess.run(["git", "archive", RELEASE, "lib"], cwd=ROOT, check=True, stdout=subprocess.PIPE)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        versions: dict[str, Callable[[str], Any]] = {}
        for version, root in {"0.1.0": Path(folder), "This one": ROOT}.items():
            environment = os.environ | {"PYTHONPATH": f"{root / 'lib'}{os.pathsep}{ROOT / 'benchmarks'}"}
            command, pipe = [sys.executable, "-P", "-m", module], subprocess.PIPE
            process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)
            versions[version] = partial(_ask, processes.enter_context(process))
        yield versions


def serve(measure: Callable[[str], Any]) -> None:
    """Answer each line of the standard input with the measurement of that name."""
    for line in sys.stdin:
        print(json.dumps(measure(line.strip())), flush=True)


def _ask(process: Any, name: str) -> Any:
    print(name, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())
