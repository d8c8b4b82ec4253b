"""Sweeps on a user's files. Run with the code of a9bc82d, this wrote tests/userdata/a9bc82d-sweeps."""

from pathlib import Path

import numpy as np

import permlab
from first_readers import TARGETS, atomic_numbers
from forms import points, saved, spaced, zipped

FILES = {
    "clouds.zip": lambda: zipped({f"{'ab'[k % 2]}/{k:02}.xyz": spaced(points(k)) for k in range(12)}),
    "sets.npz": lambda: saved(np.savez, x=np.random.default_rng(0).normal(size=(12, 3, 2)), y=TARGETS),
    "numbers.xyz": atomic_numbers,
}
"""By its name, a function that gives the file's bytes. Only the last file is read differently by that release."""


def sweep_on(file):
    file.write_bytes(FILES[file.name]())
    grid = permlab.sweep_grid(permlab.read_data(file), "deepsets", options={"steps": 4, "width": 4})
    return permlab.run_sweep(grid, workers=1)


if __name__ == "__main__":
    for name in FILES:
        sweep_on(Path(name))
