"""Install permlab into `.venv`, with the tested versions wherever this machine has wheels for them.

`make` runs this. Without make, as on Windows, run it yourself. Its argument may name other extras, as in
`notebooks,dev`. It needs nothing but Python.
"""

import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXTRAS = "notebooks,molecules"
_UNAVAILABLE = re.compile(
    r"No matching distribution found for ([\w.-]+)|The user requested \(constraint\) ([\w.-]+)==", re.IGNORECASE
)


def program(name: str, system: str = os.name) -> Path:
    """Where a program of the environment lies."""
    return ROOT / ".venv" / "Scripts" / f"{name}.exe" if system == "nt" else ROOT / ".venv" / "bin" / name


def run_pip(arguments: list[str]) -> tuple[int, str]:
    """Show what pip prints as it comes, and return its exit status with that text."""
    command = [str(program("python")), "-m", "pip", "install", "--disable-pip-version-check", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pip:
        lines = []
        for line in pip.stdout or ():
            lines.append(line)
            sys.stdout.buffer.write(line)
            sys.stdout.flush()
    return pip.returncode, b"".join(lines).decode(errors="replace")


def install(extras: str, pins: dict[str, str]) -> None:
    """Drop each pin that cannot be had on this machine, and try again."""
    pins = dict(pins)
    while True:
        with tempfile.TemporaryDirectory() as folder:
            constraints = Path(folder) / "constraints.txt"
            constraints.write_text("\n".join(pins.values()), encoding="utf-8")
            options = ["--only-binary", ",".join(pins) or ":none:", "--constraint", str(constraints)]
            if not sys.dont_write_bytecode:  # Python then compiles, and keeps, just those files that it imports.
                options.append("--no-compile")
            status, output = run_pip([*options, "--editable", f".[{extras}]"])
        if status == 0:
            return
        names = (_normal(first or second) for first, second in _UNAVAILABLE.findall(output))
        lacking = next((name for name in names if name in pins), None)
        if lacking is None:
            sys.exit("permlab could not be installed; pip's message is above. docs/platforms.md lists what can work.")
        print(
            f"This machine cannot have the tested {pins.pop(lacking)}, so pip will choose another version.", flush=True
        )


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def tested_versions() -> dict[str, str]:
    lines = (ROOT / "constraints.txt").read_text(encoding="utf-8").splitlines()
    return {_normal(line.partition("==")[0]): line for line in lines if "==" in line}


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("permlab needs Python 3.11 or newer; name one, as in: make run PYTHON=python3.12")
    if not program("python").exists():
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    install(sys.argv[1] if len(sys.argv) > 1 else EXTRAS, tested_versions())
    print(f"Installed. Start the dashboard with {program('permlab').relative_to(ROOT)}")


if __name__ == "__main__":
    main()
