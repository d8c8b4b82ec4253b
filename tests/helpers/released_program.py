"""A user's program. Run with the code of a9bc82d, it wrote tests/released/a9bc82d; the tests use its parts again."""

import json
import os
import shutil
import sys
from pathlib import Path

import torch
from torch import nn

import permlab
from permlab.runs.archives import export_run
from permlab.runs.store import run_folders
from permlab.runs.sweeps.store import store_sweep

LISTS = [["Mars", "Venus", "Earth"], ["oak", "tulip", "fern", "moss"], [{"b": 1, "a": 2}, {"a": 10, "b": 200}]]
QUESTIONS = ["Which is the hottest?", "Which has petals?", "Which is larger?"]
GRID = {"tasks": "max", "models": ["mlp", "deepsets"], "seeds": 2, "options": {"steps": 6, "width": 4}}
SMALL = {"steps": 6, "width": 4}


def ask(options, question):
    return max(range(len(options)), key=lambda i: len(str(options[i])) + 2 * (i == 0))


class Masked(nn.Module):
    """The release gave it True at the real elements, although it wants True at the padding."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 1)

    def forward(self, x, key_padding_mask):
        return self.layer(x).masked_fill(key_padding_mask[..., None], 0).sum(1)


def with_sigmoid():
    return nn.Sequential(nn.Flatten(), nn.Linear(8, 1), nn.Sigmoid())


def with_batch_norm():
    return nn.Sequential(nn.Flatten(), nn.Linear(8, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))


MODULES = {"masked": Masked, "sigmoid": with_sigmoid, "batch-norm": with_batch_norm}


def sets():
    """Forty sets, of which each of the last twenty repeats one of the first twenty."""
    x = ((torch.arange(160) * 37 % 101) / 25 - 2).reshape(20, 4, 2)
    return torch.cat([x, x])


def ragged():
    return permlab.Sets(sets(), torch.arange(4) < torch.arange(40)[:, None] % 4 + 1)


def inputs_for(name, home):
    return {
        "integers": [[3, 41, 7, 5, 9, 60, 2, 2, 18, 30]],
        "graphs": [permlab.csl_graph(41, 2), permlab.csl_graph(41, 9)],
        "molecules": ["CCO", "c1ccccc1O"],
        "file": home / "repeats.csv",
        "masked": ragged(),
    }.get(name.split("-")[0], sets())


def trained_runs(home):
    x, total = sets(), sets().sum((1, 2))
    rows = [f"{k},{a:.2f},{total[k]:.2f},{total[k]:.2f}" for k in range(40) for a in x[k, :, 0]]
    (home / "repeats.csv").write_text("\n".join(["set,x,copy,target", *rows]) + "\n")
    yield "integers-mlp", permlab.train("max", "mlp", penalty=permlab.Birkhoff(), **SMALL)
    yield "integers-deepsets", permlab.train("unique-count", "deepsets", n=10, **SMALL)
    yield "integers-transformer", permlab.train("max", "transformer", penalty=permlab.Birkhoff(), steps=6, width=8)
    yield "integers-set-transformer", permlab.train("max", "set-transformer", steps=6, width=8)
    yield "graphs", permlab.train("csl", "rp-gin", beta2=0.9, eps=0.1, **SMALL)
    yield "molecules", permlab.train("hiv", "rp-duvenaud", molecules=4000, **SMALL)
    yield "file", permlab.train(home / "repeats.csv", "deepsets", **SMALL)
    yield "counts", permlab.train((x, torch.arange(40) % 4 * 10), "deepsets", **SMALL)
    yield "masked", permlab.train((ragged(), total), Masked(), steps=6)
    yield "sigmoid", permlab.train((x, total > 0), with_sigmoid(), steps=6)
    yield "batch-norm", permlab.train((x, total), with_batch_norm(), steps=6)
    for strength in (0, 4):
        penalty = permlab.Birkhoff(strength) if strength else None
        yield f"swept-{strength}", permlab.train((x, total), "mlp", penalty=penalty, **SMALL)


def answers_of(run, inputs):
    first = run.at(1)
    return {
        "scores": run.scores(inputs)[:6].tolist(),
        "predictions": run.predict(inputs)[:6].tolist(),
        "scores at step 1": first.scores(inputs)[:6].tolist(),
        "metrics": run.metrics,
    }


def figures_of(effect):
    names = ("flip_rate", "interval", "p_value", "accuracy", "accuracy_as_given", "by_position")
    return json.loads(json.dumps({name: getattr(effect, name) for name in names}))


def main(home):
    torch.manual_seed(0)
    os.environ["PERMLAB_HOME"] = str(home)
    home.mkdir()
    expected, swept = {"runs": {}, "splits": {}}, []
    for name, run in trained_runs(home):
        run.snapshots = {1: run.snapshots[1]}
        run.save(home / "runs" / name)
        expected["runs"][name] = answers_of(run, inputs_for(name, home))
        if name in ("file", "counts"):
            expected["splits"][name] = run.settings.load_data().test.tolist()
        swept += [run.settings] if name.startswith("swept") else []
    expected["sweep"] = store_sweep(swept, [run_folders()[name] for name in ("swept-0", "swept-4")])
    (home / "exported.zip").write_bytes(export_run("file"))
    expected["grid"] = permlab.run_sweep(permlab.sweep_grid(**GRID), workers=1).table()["test_permuted"].tolist()

    effect = permlab.order_effect(ask, LISTS, contexts=QUESTIONS, answers=[1, 1, 0], cache=home / "replies.jsonl")
    effect.save(home / "effect.json")
    expected["effect"], expected["calls"] = figures_of(effect), effect.calls
    result = permlab.lipschitz(permlab.fan(4), n=3)
    result.certificate.save(home / "certificate.json")
    expected["proven"] = permlab.check_certificate(result.certificate, permlab.fan(4), n=3)
    shutil.rmtree(home / "cache", ignore_errors=True)
    (home / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
