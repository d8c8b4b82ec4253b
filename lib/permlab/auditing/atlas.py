"""The atlas: the audit's verdicts on models of other libraries, as `make atlas` stored them. See docs/atlas.md."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from permlab._core.locations import bundled


@dataclass(frozen=True)
class Row:
    """One model, called in one way, with the verdicts of the audit and of the direct probe.

    Attributes:
        library: The library that defines the model.
        model: The name of its class or function.
        call: How it was called.
        audit: The kinds of fault that the audit found, in alphabetical order.
        layers: The layer of each of those findings. `""` is the model's own `forward`.
        remedies: The remedies that the audit tried, and after which a fault was gone.
        problem: Why the audit gave no verdict. It is empty if there is one.
        probe: The kinds of fault that the probe found, in alphabetical order.
        sizes: The largest relative change that the probe saw, for each kind that it tried.
        precision: The precision of the model's weights in the probe.
        side_effects: The kinds that the audit saw too, and reported as a consequence of a finding.
    """

    library: str
    model: str
    call: str
    audit: list[str]
    layers: list[str]
    remedies: list[str]
    problem: str
    probe: list[str]
    sizes: dict[str, float]
    precision: str
    side_effects: list[str] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        """Whether the probe confirms each finding of the audit, and the audit reports each fault of the probe."""
        return not self.problem and set(self.audit) <= set(self.probe) <= {*self.audit, *self.side_effects}

    def cells(self) -> dict[str, str]:
        """The row in words, by the heading of each column."""
        return {
            "Library": self.library,
            "Model": self.model,
            "Called": self.call,
            "Verdict": "no verdict" if self.problem else ", ".join(self.audit) or "passes",
            "Layer": ", ".join(dict.fromkeys(layer or "forward" for layer in self.layers)),
            "Confirmed remedy": "; ".join(self.remedies),
            "Probe": ", ".join(f"{kind} {self.sizes[kind]:.2g}" for kind in self.probe) or "passes",
        }


@dataclass(frozen=True)
class Atlas:
    """The whole table.

    Attributes:
        rows: The models that were judged.
        left_out: The `library`, `model`, `call` and `reason` of each one that could not be built or run.
        versions: The version of each library.
        seed: The seed of the weights, the inputs and the audit.
        hardware: The machine that made the table.
    """

    rows: list[Row]
    left_out: list[dict[str, str]]
    versions: dict[str, str]
    seed: int
    hardware: str

    def search(self, words: str) -> list[Row]:
        """The rows that hold every one of the words, in any column and in either case."""
        wanted = words.lower().split()
        return [row for row in self.rows if all(word in " ".join(row.cells().values()).lower() for word in wanted)]


def read_atlas(path: Path | None = None) -> Atlas:
    """Read a stored atlas.

    Args:
        path: Its JSON file. By default it is the one that comes with permlab.

    Returns:
        The `Atlas`.

    >>> [row.probe for row in read_atlas().search("SortAggregation")]
    [['ties']]
    """
    stored: dict[str, Any] = json.loads((path or bundled("data") / "atlas.json").read_text(encoding="utf-8"))
    rows = [Row(**row) for row in stored.pop("rows")]
    return Atlas(rows, **stored)
