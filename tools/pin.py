"""Write constraints.txt from what is installed: `make constraints`."""

import re
import tomllib
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [
        *project["dependencies"],
        *(line for extra in project["optional-dependencies"].values() for line in extra),
    ]
    names = sorted({re.split(r"[<>=\[]", line)[0] for line in wanted})
    pins = [f"{name}=={version(name).partition('+')[0]}\n" for name in names]
    (ROOT / "constraints.txt").write_text("".join(["# What make installs. `make constraints` writes this.\n", *pins]))


if __name__ == "__main__":
    main()
