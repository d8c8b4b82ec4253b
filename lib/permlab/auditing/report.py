"""What an audit found, and what it covered."""

import json
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from permlab._core import PermlabError, display, explained, plural
from permlab.auditing.explain.witness import Witness

KINDS = {
    "order": "The output depends on the order of the elements",
    "edge-order": "The output depends on the order of the edge list",
    "ties": "Where elements tie, their order decides the output",
    "padding": "Padding reaches the output",
    "batch": "An example's output depends on the rest of its batch",
    "random": "The same input gives different outputs",
}
FORMAT = 1


@dataclass(frozen=True, eq=False)
class Finding:
    kind: str
    """One of `KINDS`."""
    layer: str
    """The innermost module where the fault first appears, by its name in `named_modules()`. As there, the model
    itself is `""`, which here also stands for the code of a function around it."""
    where: str
    """The layer in words, with its class."""
    witness: Witness
    repair: str
    deviations: tuple[tuple[str, float], ...]
    """How far the output of each layer differs between the two runs, relative to its largest entry. Values that have
    only moved do not count. Layers are in the order in which they finish, so one follows those inside it.
    The last entry is the model's output. They come from a case a little larger than the witness."""

    @property
    def size(self) -> float:
        """The witnessed change, relative to the largest entry of the output."""
        return self.witness.size

    @property
    def title(self) -> str:
        return KINDS[self.kind]

    @property
    def rows(self) -> list[tuple[str, str]]:
        """The finding as labelled lines of text."""
        effect = f"{self.witness.change}, a change of {self.size:.2g} relative to the output's scale"
        witness = [("witness", self.witness.description), *self.witness.listing()]
        return [("layer", self.where), *witness, ("effect", effect), ("repair", self.repair)]

    def to_dict(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("kind", "layer", "where", "size", "repair")}
        return plain | {"witness": self.witness.to_dict(), "deviations": [list(pair) for pair in self.deviations]}


@dataclass(frozen=True)
class Coverage:
    """What one probe did. Trials on which the model raised or gave NaN are not among `trials`."""

    probe: str
    trials: int
    detail: str
    exhaustive: bool = False
    failed: int = 0
    reason: str = ""
    """Why the probe, or `failed` of its trials, did not run."""
    stopped: bool = False
    """Whether it ended early, at a difference that is not rounding."""

    @property
    def summary(self) -> str:
        if self.stopped:
            return f"stopped at trial {self.trials}, which showed a difference"
        if not self.trials:
            return f"not run: {self.reason}"
        missed = f"; {self.failed} more not run: {self.reason}" if self.failed else ""
        extent = "exhaustive" if self.exhaustive else "sampled"
        return f"{plural(self.trials, 'trial')}, {extent}: {self.detail}{missed}"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Print it, show it in Jupyter, or `save` it."""

    model: str
    inputs: str
    output: str
    """`invariant` or `equivariant`."""
    findings: list[Finding]
    coverage: list[Coverage]
    warnings: list[str]
    """What may hide a fault, or turn into one."""
    notes: list[str]
    """Different inputs that the model cannot tell apart. They do not fail the audit."""
    precision: str
    """The arithmetic in which the model ran."""
    tolerance: float
    rounding: float
    """The largest relative difference that was put down to rounding."""
    seed: int

    @property
    def conclusive(self) -> bool:
        """Whether there is a finding, or else the model has run on at least one other order."""
        return bool(self.findings) or any(each.trials for each in self.coverage if each.probe in ("order", "sizes"))

    @property
    def passed(self) -> bool:
        return self.conclusive and not self.findings

    @property
    def verdict(self) -> str:
        if self.findings:
            return f"{plural(len(self.findings), 'finding')} ({', '.join(each.kind for each in self.findings)})"
        if not self.conclusive:
            return "inconclusive, since the model ran on no other order"
        return f"passed, with {plural(len(self.warnings), 'warning')}" if self.warnings else "passed"

    @property
    def setting(self) -> str:
        return (
            f"Tested for {self.output.removesuffix('t')}ce on {self.inputs}, in evaluation mode and {self.precision}, "
            f"with seed {self.seed}. The largest difference put down to rounding is {self.rounding:.1g}."
        )

    @property
    def sections(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """What follows the findings, as titles and labelled lines."""
        remarks = [*(("warning", text) for text in self.warnings), *(("note", text) for text in self.notes)]
        covered = [(each.probe, each.summary) for each in self.coverage]
        return [(title, rows) for title, rows in (("Remarks", remarks), ("Covered", covered)) if rows]

    def to_dict(self) -> dict[str, Any]:
        plain = ("model", "inputs", "output", "precision", "tolerance", "rounding", "seed", "warnings", "notes")
        return {
            "format": FORMAT,
            "passed": self.passed,
            "findings": [finding.to_dict() for finding in self.findings],
            "coverage": [asdict(each) for each in self.coverage],
            **{name: getattr(self, name) for name in plain},
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=1)

    def to_html(self) -> str:
        """One page that works offline, with pictures of each witness and of the deviation layer by layer."""
        return display.reports().audit_page.page(self)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write JSON or HTML, as the file's suffix says."""
        file = Path(path)
        render = {".json": self.to_json, ".html": self.to_html}.get(file.suffix.lower())
        if render is None:
            raise PermlabError(f"cannot tell a format from the name {file.name!r}; end it in .html or .json")
        with explained(f"cannot write {file}", "choose a folder that you can write to"):
            file.write_text(render(), encoding="utf-8")
        return file

    def _repr_html_(self) -> str:
        return display.reports().audit_page.fragment(self)

    def __repr__(self) -> str:
        sections = [*((f"{each.kind}: {each.title}", each.rows) for each in self.findings), *self.sections]
        blocks = ["\n".join([title, *(f"  {label:<11}{text}" for label, text in rows)]) for title, rows in sections]
        return "\n\n".join([f"Audit of {self.model}: {self.verdict}\n{self.setting}", *blocks])
