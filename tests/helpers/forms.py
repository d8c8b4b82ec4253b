"""A small made-up file in each form that sets and graphs come in. Those that can be trained on have 12 examples."""

import gzip
import io
import json
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

ITEMS = ("tea", "milk", "rye bread", "jam", "eggs", "rice")
SMILES = ("CO", "CCO", "CCCO", "CC(C)O", "CC(C)=O", "c1ccccc1", "CCN", "CC(=O)O", "CCCl", "C1CC1", "OCCO", "CC#N")


def points(index):
    return [[index + k / 4, k * k - 1.5, (index * k) % 5 / 2] for k in range(2 + index % 3)]


def baskets():
    return "".join(",".join((ITEMS * 2)[k % 6 : k % 6 + 1 + k % 4]) + "\n" for k in range(12)).encode()


def json_lines():
    return "".join(json.dumps({"points": points(k), "label": k % 2}) + "\n" for k in range(12)).encode()


def parquet_lists():
    return pd.DataFrame({"points": [points(k) for k in range(12)], "label": [0, 1] * 6}).to_parquet()


def molecules():
    return ("name,SMILES,boiling\n" + "".join(f"m{k},{text},{k * k + 0.5}\n" for k, text in enumerate(SMILES))).encode()


def cloud(index=2):
    return "".join(",".join(map(str, point)) + "\n" for point in points(index)).encode()


def zipped(members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for name, content in members.items():
            files.writestr(name, content)
    return archive.getvalue()


def in_two_folders(write, suffix):
    return zipped({f"scans/{('chair', 'lamp')[k % 2]}/{k}{suffix}": write(k) for k in range(12)})


def zipped_clouds():
    return in_two_folders(lambda index: cloud(index).replace(b",", b" "), ".xyz")


def saved(save, *arguments, **options):
    """The bytes that a function such as `numpy.savez` writes."""
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def spaced(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def ply(index=2):
    header = f"ply\nformat ascii 1.0\nelement vertex {len(points(index))}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    return (header + spaced([*points(index), [3, 0, 1, 1]])).encode()


def off(index=2):
    return f"OFF\n{len(points(index))} 1 0\n{spaced([*points(index), [3, 0, 1, 1]])}".encode()


def frames():
    def frame(index):
        atoms = [["HCO"[k % 3], *point, index * k % 7 / 4, k, -k / 2] for k, point in enumerate(points(index))]
        return f"{len(atoms)}\nProperties=species:S:1:pos:R:3:forces:R:3 energy={index * index / 8}\n{spaced(atoms)}"

    return "".join(map(frame, range(12))).encode()


def smi():
    return "".join(
        f"{text} test substance {'abcdefghijkl'[k]} {k * k + 0.5}\n" for k, text in enumerate(SMILES)
    ).encode()


def sdf():
    from rdkit import Chem

    blocks = (Chem.MolToMolBlock(Chem.MolFromSmiles(text)) for text in SMILES)
    return "".join(f"m{k}{block}> <boiling>\n{k * k + 0.5}\n\n$$$$\n" for k, block in enumerate(blocks)).encode()


def matrix(index=1):
    graph = (nx.cycle_graph, nx.path_graph)[index % 2](3 + index // 2)
    return saved(scipy.io.mmwrite, sparse.coo_array(nx.to_numpy_array(graph)), field="pattern", symmetry="symmetric")


def arff():
    header = f"@relation made_up\n@attribute id {{{','.join('abcdefghijkl')}}}\n@attribute bag relational\n"
    header += "".join(f"@attribute {axis} numeric\n" for axis in "xyz") + "@end bag\n@attribute class {0,1}\n@data\n"
    bags = ("\\n".join(",".join(map(str, point)) for point in points(k)) for k in range(12))
    return (header + "".join(f'{"abcdefghijkl"[k]},"{bag}",{k % 2}\n' for k, bag in enumerate(bags))).encode()


def mat():
    bags = [k + 1 for k in range(12) for _ in points(k)]
    arrays = {"X": np.concatenate([points(k) for k in range(12)]), "bag": bags, "y": [0, 1] * 6}
    return saved(scipy.io.savemat, arrays, do_compression=True)


def bids():
    rows = (
        ",".join([*(str(point[0] * 3) for point in points(k)), *[""] * (2 - k % 3), "ny"[k % 2]]) for k in range(12)
    )
    return "\n".join(["Bid 1,Bid 2,Bid 3,Bid 4,sold", *rows, ""]).encode()


def node_link():
    graphs = [nx.Graph((nx.cycle_graph, nx.path_graph)[k % 2](3 + k % 3), label=k % 2) for k in range(12)]
    return json.dumps([nx.node_link_data(graph) for graph in graphs]).encode()


def long_table():
    rows = (f"{k},{point[0]},{k % 2}\n" for k in range(12) for point in points(k))
    return ("set,x,label\n" + "".join(rows)).encode()


FORMS = {
    "baskets.csv": (baskets, "12 sets of 1 to 4 elements", "deepsets"),
    "lists.jsonl": (json_lines, "12 sets of 2 to 4 elements", "deepsets"),
    "lists.parquet": (parquet_lists, "12 sets of 2 to 4 elements", "sort"),
    "molecules.csv": (molecules, "12 molecules of 2 to 6 atoms", "duvenaud"),
    "cloud.xyz": (cloud, "1 set of 4 elements", None),
    "clouds.zip": (zipped_clouds, "12 sets of 2 to 4 elements", "deepsets"),
    "graph.gml": (lambda: "\n".join(nx.generate_gml(nx.path_graph(4))).encode(), "1 graph of 4 nodes", None),
    "graphs.json": (node_link, "12 graphs of 3 to 5 nodes", "gin"),
    "sets.csv.gz": (lambda: gzip.compress(long_table()), "12 sets of 2 to 4 elements", "deepsets"),
    "sets.data": (long_table, "12 sets of 2 to 4 elements", "deepsets"),
    "frames.extxyz": (frames, "12 sets of 2 to 4 elements, with 6 features", "deepsets"),
    "molecules.sdf": (sdf, "12 molecules of 2 to 6 atoms", "duvenaud"),
    "molecules.smi": (smi, "12 molecules of 2 to 6 atoms", "duvenaud"),
    "mesh.ply": (ply, "1 set of 4 elements", None),
    "mesh.off": (off, "1 set of 4 elements", None),
    "meshes.zip": (lambda: in_two_folders(off, ".off"), "12 sets of 2 to 4 elements", "deepsets"),
    "graph.mtx": (matrix, "1 graph of 3 nodes", None),
    "matrices.zip": (lambda: in_two_folders(matrix, ".mtx"), "12 graphs of 3 to 8 nodes", "gin"),
    "bags.arff": (arff, "12 sets of 2 to 4 elements, with 3 features", "deepsets"),
    "bags.mat": (mat, "12 sets of 2 to 4 elements, with 3 features", "deepsets"),
    "bids.csv": (bids, "12 sets of 2 to 4 elements, with 1 feature", "deepsets"),
}
"""By its name, a function that gives the file's bytes, how it must be read, and a model that can train on it."""
WITHOUT_TARGETS = ("baskets.csv",)
