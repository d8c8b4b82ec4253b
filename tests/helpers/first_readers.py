"""Files whose reading has changed. With the code of a9bc82d, this wrote tests/userdata/a9bc82d and a9bc82d-tables."""

import json
import os
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import permlab
from forms import ITEMS, SMILES, frames, points, saved, spaced, zipped

TARGETS = [k * k / 10 for k in range(12)]


def atomic_numbers():
    atoms = [[[(1, 6, 8)[place % 3], *point] for place, point in enumerate(points(k))] for k in range(12)]
    return "".join(f"{len(atoms[k])}\nenergy={TARGETS[k]}\n{spaced(atoms[k])}" for k in range(12)).encode()


def numbered_graphs():
    return zipped({f"g{k}.gml": "\n".join(nx.generate_gml(nx.path_graph(k + 1))) for k in range(1, 13)})


def adjacencies():
    adj = [nx.to_numpy_array(nx.gnm_random_graph(6, 2 + k, seed=k)) for k in range(12)]
    return saved(np.savez, adj=adj, y=TARGETS)


def hidden_sheet():
    def save(file):
        with pd.ExcelWriter(file, engine="openpyxl") as writer:
            for sheet, sets in {"shown": 6, "hidden": 12}.items():
                rows = [[k, point[0], TARGETS[k]] for k in range(sets) for point in points(k)]
                pd.DataFrame(rows, columns=["set", "x", "target"]).to_excel(writer, sheet_name=sheet, index=False)
            writer.book["hidden"].sheet_state = "hidden"

    return saved(save)


FILES = {
    "forces.xyz": (frames, "deepsets", None),
    "numbers.xyz": (atomic_numbers, "deepsets", None),
    "graphs.zip": (numbered_graphs, "gin", TARGETS),
    "names.smi": (lambda: "".join(f"{text} name\n" for text in SMILES).encode(), "duvenaud", TARGETS[1:]),
    "adjacencies.npz": (adjacencies, "deepsets", None),
    "hidden.xlsx": (hidden_sheet, "deepsets", None),
}
"""By its name, a function that gives the file's bytes, a model, and the targets if the file has none."""


def baskets(first_line, sets=12, separator=","):
    rows = [separator.join((ITEMS * 2)[k % 6 : k % 6 + 1 + k % 4]) for k in range(1, sets)]
    return "\n".join([first_line, *rows]).encode()


def elements(above):
    rows = (f"{k},{x},{y},{TARGETS[k]}\n" for k in range(12) for x, y, _ in points(k))
    return (above + "".join(rows)).encode()


def ragged():
    """The header is too short for the rows, and was left out as a title."""
    rows = (f"{k},{x},{y},{z},{k % 2}\n" for k in range(12) for x, y, z in points(k))
    return ("aa,bb,cc\n0,1,2,3\n" + "".join(rows)).encode()


def one_list_in_a_family():
    rows = (f'{k / 4},"{list(ITEMS[k % 3 : k % 3 + 2 + k % 2])}"\n' for k in range(12))
    return ("items 1,items 2\n" + "".join(rows)).encode()


def bags():
    owners = np.arange(12).repeat(3)
    return saved(np.savez, bag_ids=owners, v=np.sin(np.arange(36)), target=np.array(TARGETS)[owners])


MORE_FILES = {
    "breaks.csv": (lambda: baskets('jam,"green\ntea",rice', sets=11), "deepsets", TARGETS),
    "cards.csv": (lambda: baskets("card 1,card 2,card 3,card 4"), "deepsets", TARGETS),
    "separator.csv": (lambda: baskets("sep=;", separator=";"), "deepsets", TARGETS),
    "ragged.csv": (ragged, "deepsets", None),
    "zeros.csv": (lambda: elements("set,x,z,target\n") + b"\0\0", "deepsets", None),
    "family.csv": (one_list_in_a_family, "deepsets", TARGETS),
    "bags.npz": (bags, "deepsets", None),
}
"""Like `FILES`. With any argument, this program stores runs on these."""


def answers_of(run, file):
    data = run.settings.load_data()
    parts = {part: getattr(data, part).tolist() for part in ("train", "validation", "test")}
    return parts | {"targets": data.targets.tolist(), "predictions": run.predict(file).tolist()}


if __name__ == "__main__":
    home, expected = Path(os.environ["PERMLAB_HOME"]), {}
    for name, (content, model, targets) in (MORE_FILES if sys.argv[1:] else FILES).items():
        Path(name).write_bytes(content())
        run = permlab.train(permlab.read_data(name, targets=targets), model, steps=4, width=4)
        run.task.keep_copy()
        run.save(home / "runs" / Path(name).stem)
        expected[name] = answers_of(run, name)
    (home / "expected.json").write_text(json.dumps(expected))
