"""What the tests of sweeps and of reproduced tables share."""

import gzip
import io
import json
import sys
import zipfile
from unittest.mock import patch

import networkx as nx
import numpy as np
import pytest
import torch

from permlab import cli
from permlab.datasets import moleculenet
from permlab.training.loop import Trainer


def permlab_command(capsys, *words):
    """The exit code, the output and the errors of a command, run in this process."""
    with patch.object(sys, "argv", ["permlab", *map(str, words)]), pytest.raises(SystemExit) as stop:
        cli.main()
    return stop.value.code, *capsys.readouterr()


def trained_here(settings):
    """The metrics of plain training with one thread, as a sweep's workers have."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        trainer = Trainer(settings, "cpu")
        while not trainer.done:
            trainer.step()
        return trainer.finish().metrics
    finally:
        torch.set_num_threads(before)


def stamps(folder):
    """When each finished run was stored."""
    return {file.parent.name: file.stat().st_mtime_ns for file in folder.glob("*/run.json")}


def _place(folder, path):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    return folder / path


def stand_in_screen(folder, screen):
    """Molecules with chlorine are active."""
    texts = [f"{'C' * a}O{'C' * b}{end}" for a in range(1, 8) for b in range(1, 8) for end in ("Cl", "F")]
    rows = [[*screen.targets, "smiles"], *([*[str(int("Cl" in text))] * len(screen.targets), text] for text in texts)]
    _place(folder, screen.file.path).write_bytes(gzip.compress("\n".join(map(",".join, rows)).encode()))


def stand_in_proteins(folder):
    """320 graphs of one edge each."""
    tables = {
        "A": np.arange(1, 641).reshape(-1, 2),
        "graph_indicator": np.arange(1, 321).repeat(2),
        "graph_labels": np.arange(320) % 2,
        "node_attributes": np.random.default_rng(0).integers(9, size=(640, 29)),
    }
    with zipfile.ZipFile(_place(folder, "tu/PROTEINS_full.zip"), "w") as archive:
        for name, table in tables.items():
            np.savetxt(text := io.StringIO(), table, "%d", ",")
            archive.writestr(f"PROTEINS_full_{name}.txt", text.getvalue())


def stand_in_ppi(folder):
    random, ring = np.random.default_rng(0), nx.node_link_data(nx.DiGraph(nx.cycle_graph(20)), edges="links")
    with zipfile.ZipFile(_place(folder, "ppi/ppi.zip"), "w") as archive:
        for index, part in enumerate(("train", "valid", "test")):
            archive.writestr(f"{part}_graph.json", json.dumps(ring))
            arrays = {"feats": random.normal(size=(20, 50)), "labels": random.integers(2, size=(20, 121))}
            for name, array in (arrays | {"graph_id": np.full(20, index)}).items():
                np.save(content := io.BytesIO(), array)
                archive.writestr(f"{part}_{name}.npy", content.getvalue())


def stand_ins(folder):
    """Every data file but Cora's and Pubmed's."""
    for screen in (moleculenet.HIV, moleculenet.MUV, moleculenet.TOX21):
        stand_in_screen(folder, screen)
    stand_in_proteins(folder)
    stand_in_ppi(folder)
