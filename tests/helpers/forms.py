"""A small made-up file in each form that sets and graphs come in. Those that can be trained on have 12 examples."""

import gzip
import io
import json
import zipfile

import networkx as nx
import pandas as pd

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


def zipped_clouds():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        for k in range(12):
            files.writestr(f"scans/{('chair', 'lamp')[k % 2]}/{k}.xyz", cloud(k).replace(b",", b" "))
    return archive.getvalue()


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
}
"""By its name, a function that gives the file's bytes, how it must be read, and a model that can train on it."""
WITHOUT_TARGETS = ("baskets.csv",)
