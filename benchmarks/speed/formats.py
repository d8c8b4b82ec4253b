"""How long `read_data` takes on a file of each format, beside the format's own reader on the same file."""

import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ase.io
import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
import trimesh
from rdkit import Chem
from scipy import sparse
from scipy.io import arff

from permlab import read_data
from speed.timing import Comparison, Row, duration

SMALL = 20
"""The number of examples in a small file. A file that holds one example has that many elements."""
ELEMENTS, ROUNDS = 10, 3
MOLECULES = ("CC(=O)Oc1ccccc1C(=O)O", "CN1C=NC2=C1C(=O)N(C)C(=O)N2C", "CC(C)Cc1ccc(C(C)C(=O)O)cc1", "OCC(O)CO")


class Format(NamedTuple):
    name: str
    file: str
    write: Callable[[Path, int], object]
    large: int
    """The number that `write` gets for the large file."""
    reader: str
    read: Callable[[Path], object]


def formats() -> Iterator[Row]:
    """The format's own reader only parses. `read_data` also finds the examples, checks them and makes tensors."""
    with tempfile.TemporaryDirectory() as folder:
        for each in FORMATS:
            path, row = Path(folder) / each.file, {"Format": each.name, "Own reader": each.reader}
            own, ours = partial(each.read, path), partial(read_data, path)
            each.write(path, SMALL)
            own(), ours()  # The first call imports the library.
            small = np.median(Comparison.of(own, ours, ROUNDS).times, 0)
            row["Small file: own, permlab"] = ", ".join(map(duration, small))
            each.write(path, each.large)
            large = Comparison.of(own, ours, ROUNDS).as_long(each.name)
            row["Large file"] = f"{path.stat().st_size / 1e6:.2g} MB"
            yield row | {"Own": large["Baseline"], "permlab": large["permlab"], "Ratio": large["Ratio"]}


def _numbers(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape).round(6)


def _elements(sets: int) -> pd.DataFrame:
    owners = np.arange(sets).repeat(ELEMENTS)
    return pd.DataFrame(_numbers(len(owners), 4), columns=list("abcd")).assign(set=owners, label=owners % 3)


def _rows(sets: int) -> pd.DataFrame:
    return pd.DataFrame(_numbers(sets, ELEMENTS)).add_prefix("bid ").assign(label=np.arange(sets) % 3)


def _lists(sets: int) -> pd.DataFrame:
    return pd.DataFrame({"points": _numbers(sets, ELEMENTS, 3).tolist(), "label": np.arange(sets) % 3})


def _baskets(path: Path, sets: int) -> None:
    generator = np.random.default_rng(0)
    lines = (",".join(f"{item}x" for item in generator.integers(200, size=1 + k % 12)) for k in range(sets))
    path.write_text("\n".join(lines))


def _arff(path: Path, sets: int) -> None:
    header = "@relation r\n@attribute bag relational\n@attribute u real\n@attribute v real\n@end bag\n"
    bags = ("\\n".join(f"{u},{v}" for u, v in bag) for bag in _numbers(sets, ELEMENTS, 2))
    rows = "".join(f'"{bag}",{k % 2}\n' for k, bag in enumerate(bags))
    path.write_text(f"{header}@attribute class {{0,1}}\n@data\n{rows}")


def _mat(path: Path, sets: int) -> None:
    bags = np.arange(sets)
    arrays = {"X": _numbers(sets * ELEMENTS, 4), "bag": bags.repeat(ELEMENTS), "y": bags % 2}
    scipy.io.savemat(path, arrays, do_compression=True)


def _frames(path: Path, frames: int) -> None:
    with path.open("w") as file:
        for atoms in _numbers(frames, ELEMENTS, 6):
            file.write(f"{ELEMENTS}\nProperties=species:S:1:pos:R:3:forces:R:3 energy={atoms.sum()}\n")
            file.writelines(f"{'CHO'[k % 3]} {' '.join(map(str, atom))}\n" for k, atom in enumerate(atoms))


def _mesh(path: Path, vertices: int) -> None:
    faces = np.random.default_rng(0).integers(vertices, size=(2 * vertices, 3))
    options = {"encoding": "ascii"} if path.suffix == ".ply" else {}
    trimesh.Trimesh(_numbers(vertices, 3), faces, process=False).export(path, **options)


def _zipped_clouds(path: Path, clouds: int) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for k, cloud in enumerate(_numbers(clouds, 200, 3)):
            archive.writestr(f"{k % 2}/{k}.xyz", "\n".join(" ".join(map(str, point)) for point in cloud))


def _zipped_tu(path: Path, graphs: int) -> None:
    nodes = np.arange(graphs * ELEMENTS)
    pairs = np.stack([nodes, nodes - nodes % ELEMENTS + (nodes + 1) % ELEMENTS], 1) + 1
    members = {"A": [*pairs, *pairs[:, ::-1]], "graph_indicator": nodes // ELEMENTS + 1, "node_labels": nodes % 7}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, rows in (members | {"graph_labels": np.arange(graphs) % 2}).items():
            archive.writestr(f"T_{name}.txt", pd.DataFrame(np.array(rows)).to_csv(header=False, index=False))


def _unzipped(path: Path, delimiter: str | None = None) -> list[np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        return [
            np.loadtxt(io.StringIO(archive.read(name).decode()), delimiter=delimiter) for name in archive.namelist()
        ]


def _smi(path: Path, count: int) -> None:
    path.write_text("".join(f"{MOLECULES[k % 4]} molecule-{k} {k % 2}\n" for k in range(count)))


def _sdf(path: Path, count: int) -> None:
    blocks = [Chem.MolToMolBlock(Chem.MolFromSmiles(text)) for text in MOLECULES]
    path.write_text("".join(f"{blocks[k % 4]}> <label>\n{k % 2}\n\n$$$$\n" for k in range(count)))


def _graph(nodes: int) -> Any:
    return nx.gnm_random_graph(nodes, 5 * nodes, seed=0)


def _graph6(path: Path, graphs: int) -> None:
    path.write_bytes(b"".join(nx.to_graph6_bytes(nx.gnm_random_graph(ELEMENTS, 15, k)) for k in range(graphs)))


def _matrix(path: Path, nodes: int) -> None:
    ends = np.random.default_rng(0).integers(nodes, size=(2, 50 * nodes))
    scipy.io.mmwrite(path, sparse.coo_array((_numbers(50 * nodes), tuple(ends)), shape=(nodes, nodes)))


def _write_npz(path: Path, sets: int) -> None:
    np.savez_compressed(path, x=_numbers(sets, ELEMENTS, 4), y=np.arange(sets) % 3)


def _read_json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


FORMATS = (
    Format(
        "CSV, a row for each element",
        "a.csv",
        lambda p, n: _elements(n).to_csv(p, index=False),
        15_000,
        "pandas",
        pd.read_csv,
    ),
    Format(
        "CSV, a row for each set", "b.csv", lambda p, n: _rows(n).to_csv(p, index=False), 50_000, "pandas", pd.read_csv
    ),
    Format("Baskets", "c.csv", _baskets, 50_000, "pandas", lambda p: pd.read_csv(p, names=range(12), dtype=str)),
    Format("Excel", "a.xlsx", lambda p, n: _elements(n).to_excel(p, index=False), 1_000, "pandas", pd.read_excel),
    Format("Parquet", "a.parquet", lambda p, n: _elements(n).to_parquet(p), 15_000, "pandas", pd.read_parquet),
    Format(
        "JSON Lines",
        "a.jsonl",
        lambda p, n: _lists(n).to_json(p, orient="records", lines=True),
        15_000,
        "json",
        _read_json_lines,
    ),
    Format("npz, compressed", "a.npz", _write_npz, 15_000, "NumPy", lambda p: dict(np.load(p))),
    Format("MATLAB, compressed", "a.mat", _mat, 15_000, "SciPy", scipy.io.loadmat),
    Format("ARFF", "a.arff", _arff, 10_000, "SciPy", arff.loadarff),
    Format("Extended XYZ", "a.extxyz", _frames, 3_000, "ASE", lambda p: ase.io.read(p, ":")),
    Format("A zip of XYZ clouds", "a.zip", _zipped_clouds, 500, "NumPy", _unzipped),
    Format("PLY", "a.ply", _mesh, 6_000, "trimesh", partial(trimesh.load, process=False)),
    Format("OFF", "a.off", _mesh, 6_000, "trimesh", partial(trimesh.load, process=False)),
    Format("SDF", "a.sdf", _sdf, 2_000, "RDKit", lambda p: list(Chem.ForwardSDMolSupplier(str(p)))),
    Format(
        "SMILES",
        "a.smi",
        _smi,
        2_000,
        "RDKit",
        lambda p: [Chem.MolFromSmiles(line) for line in p.read_text().splitlines()],
    ),
    Format(
        "Edge list",
        "a.edges",
        lambda p, n: nx.write_edgelist(_graph(n), p, data=False),
        6_000,
        "networkx",
        nx.read_edgelist,
    ),
    Format("Matrix Market", "a.mtx", _matrix, 6_000, "SciPy", scipy.io.mmread),
    Format("GraphML", "a.graphml", lambda p, n: nx.write_graphml(_graph(n), p), 6_000, "networkx", nx.read_graphml),
    Format("GML", "a.gml", lambda p, n: nx.write_gml(_graph(n), p), 3_000, "networkx", nx.read_gml),
    Format(
        "Node-link JSON",
        "a.json",
        lambda p, n: p.write_text(json.dumps(nx.node_link_data(_graph(n), edges="edges"))),
        6_000,
        "networkx",
        lambda p: nx.node_link_graph(json.loads(p.read_text()), edges="edges"),
    ),
    Format("graph6", "a.g6", _graph6, 5_000, "networkx", nx.read_graph6),
    Format("TU", "b.zip", _zipped_tu, 20_000, "NumPy", partial(_unzipped, delimiter=",")),
)
