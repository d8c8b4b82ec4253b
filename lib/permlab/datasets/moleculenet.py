"""HIV, Tox21 and MUV from MoleculeNet (Wu et al., 2018). A label that was not measured is NaN."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from permlab._core import Option, PermlabError, as_generator, home
from permlab._core.files import write_if_changed
from permlab.datasets.declaration import Task
from permlab.datasets.examples import Dataset
from permlab.datasets.files import DataFile
from permlab.datasets.metrics import MEAN_AUC
from permlab.datasets.objectives import log_odds
from permlab.datasets.qm9 import SubsetSize
from permlab.datasets.smiles import FEATURES, Molecules, parse_all, rdkit_chem

_UPSTREAM = "https://deepchemdata.s3-us-west-1.amazonaws.com/datasets/"
_FEATURES_VERSION = 1
"""Part of the name of a cached file. Raise it with any change to the features in smiles.py."""
Oversampling = Annotated[
    int,
    Option("How often an epoch holds each active molecule.", 1, 1000, before=1, stored_if_changed=True),
]


@dataclass(frozen=True)
class Screen:
    """A table of molecules, each of which is active or not against some targets."""

    file: DataFile
    targets: tuple[str, ...]
    rows: int

    def load(self, seed: int, molecules: SubsetSize, oversampling: Oversampling = 1) -> Dataset:
        data = _split(self, self.file.fetch(), seed, molecules)
        return data if oversampling == 1 else _with_repeated_actives(data, oversampling, seed)

    def favours_actives(self, options: Mapping[str, Any]) -> bool:
        """Whether the training data of a run with these options holds a larger share of actives than the table."""
        return bool(options["molecules"] < self.rows or options["oversampling"] > 1)

    def task(self, summary: str, largest: int, steps: int, **live: int) -> Task:
        return Task(
            summary,
            self.load,
            MEAN_AUC,
            kind="molecules",
            features=FEATURES,
            largest=largest,
            options={"molecules": self.rows, "oversampling": 1},
            file=self.file,
            labels=self.targets,
            recipe={"steps": steps, "batch_size": 96, "learning_rate": 0.003},
            live={"steps": 400, **live},
            package="rdkit",
            favours_positives=self.favours_actives,
        )


def _screen(path: str, name: str, targets: tuple[str, ...], rows: int, checksum: str) -> Screen:
    return Screen(DataFile(path, _UPSTREAM + name, checksums={Path(path).name: checksum}), targets, rows)


HIV = _screen(
    "moleculenet/HIV.csv.gz",
    "HIV.csv",
    ("HIV_active",),
    41_127,
    checksum="9ffa7fe57dc86c342627ee1d5255e937e2ab812393c73c4d16c697022f6e1d22",
)
_NUCLEAR = ("AR", "AR-LBD", "AhR", "Aromatase", "ER", "ER-LBD", "PPAR-gamma")
_STRESS = ("ARE", "ATAD5", "HSE", "MMP", "p53")
TOX21 = _screen(
    "moleculenet/tox21.csv.gz",
    "tox21.csv.gz",
    (*(f"NR-{name}" for name in _NUCLEAR), *(f"SR-{name}" for name in _STRESS)),
    7_831,
    checksum="45d09792492ce049039dd24aa27b07fc79ce20c573187d4d90bcd178c0c0d360",
)
_ASSAYS = (466, 548, 600, 644, 652, 689, 692, 712, 713, 733, 737, 810, 832, 846, 852, 858, 859)
MUV = _screen(
    "moleculenet/muv.csv.gz",
    "muv.csv.gz",
    tuple(f"MUV-{n}" for n in _ASSAYS),
    93_087,
    checksum="md5:9c40bd41310991efd40f4d4868fa3ddf",
)


@lru_cache(maxsize=2)
def _split(screen: Screen, path: Path, seed: int, count: int) -> Dataset:
    """A random split into 80%, 10% and 10%, with the same share of active molecules in each part.

    Actives are rare, so a subset takes them first, up to half of its size.
    """
    texts, labels = screen.file.read(lambda found: _read_table(found, screen.targets))
    true_log_odds = log_odds(labels) if count < len(texts) else None
    rows = _alternating(torch.randperm(len(texts), generator=as_generator(seed)), labels)[:count].sort().values
    texts = [texts[row] for row in rows.tolist()]
    molecules, parsed = _parsed(texts)
    labels = labels[rows][parsed]

    shuffled = torch.randperm(len(labels), generator=as_generator(seed))
    dealt = shuffled[(labels[shuffled] == 1).any(1).int().argsort(descending=True, stable=True)]
    part = torch.arange(len(dealt)) % 10
    # Curves are drawn from the first validation examples, which must therefore hold some actives.
    train, validation, test = (_alternating(dealt[taken], labels) for taken in (part > 1, part == 0, part == 1))
    if not all(((labels[held] == 1).any(0) & (labels[held] == 0).any(0)).any() for held in (train, validation, test)):
        raise PermlabError(f"{len(labels):,} molecules hold too few actives to score; raise the option molecules")
    skipped = len(parsed) - len(labels)
    note = f"{skipped:,} of {len(parsed):,} SMILES strings could not be parsed, and were left out."
    kept = tuple(text for text, fine in zip(texts, parsed.tolist(), strict=True) if fine)
    train = train[torch.randperm(len(train), generator=as_generator(seed))]
    return Dataset(molecules, labels, train, validation, test, note, kept, true_log_odds)


def _with_repeated_actives(data: Dataset, times: int, seed: int) -> Dataset:
    """Without this, most batches of MUV hold no active molecule. Validation and test stay as they are."""
    actives = data.train[(data.targets[data.train] == 1).any(1)]
    train = torch.cat([data.train, actives.repeat(times - 1)])
    train = train[torch.randperm(len(train), generator=as_generator(seed))]
    true_log_odds = log_odds(data.targets) if data.true_log_odds is None else data.true_log_odds
    return replace(data, train=train, true_log_odds=true_log_odds)


def _alternating(rows: Tensor, labels: Tensor) -> Tensor:
    """The rows, alternating between active and inactive molecules until one kind runs out."""
    active = (labels[rows] == 1).any(1)
    return rows[torch.where(active, active.cumsum(0), (~active).cumsum(0)).argsort(stable=True)]


def _read_table(path: Path, targets: tuple[str, ...]) -> tuple[list[str], Tensor]:
    table = pd.read_csv(path, usecols=["smiles", *targets], dtype=dict.fromkeys(targets, "float32"))
    return table["smiles"].tolist(), torch.tensor(table[list(targets)].to_numpy())


def _parsed(texts: list[str]) -> tuple[Molecules, Tensor]:
    """The molecules, and which strings gave one. Parsing MUV takes a minute, so large results are cached."""
    identity = repr((_FEATURES_VERSION, rdkit_chem().rdBase.rdkitVersion, texts))
    cache = home() / "cache" / f"molecules-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.safetensors"
    with suppress(OSError, safetensors.SafetensorError):
        stored = safetensors.torch.load(cache.read_bytes())
        parsed = stored.pop("parsed")
        return Molecules(**stored), parsed
    molecules, failures = parse_all(texts)
    parsed = torch.ones(len(texts), dtype=torch.bool).index_fill(0, torch.tensor(list(failures)).long(), False)
    if len(texts) > 5000:
        with suppress(OSError):  # Without a cache, the next run only takes longer to start.
            write_if_changed(cache, safetensors.torch.save(asdict(molecules) | {"parsed": parsed}))
    return molecules, parsed


TASKS = {
    "hiv": HIV.task("Whether a molecule inhibits the replication of HIV.", 222, steps=2000, molecules=4000),
    "tox21": TOX21.task("Whether a molecule is active in each of 12 assays of toxicity.", 132, steps=1000),
    "muv": MUV.task(
        "Whether a molecule is active against each of 17 targets. Very few are.", 46, steps=3000, molecules=4000
    ),
}
