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
    The last entry is the model's output. They come from a case a little larger than the witness. For a fault in the
    gradients, these are the gradients at each layer, in the order of the backward pass."""
    file: str = ""
    line: int = 0
    """Where the operation at fault stands in the user's code. It is 0 where the trace does not have it."""
    operation: str = ""
    """That operation in words, with its place and its line of code."""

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
        operation = [("line", self.operation)] if self.operation else []
        return [("layer", self.where), *operation, *witness, ("effect", effect), ("repair", self.repair)]

    def to_dict(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("kind", "layer", "where", "size", "repair", "file", "line")}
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
    cut_short: bool = False
    """Whether it ended early, for lack of calls."""

    @property
    def summary(self) -> str:
        if self.stopped:
            return f"stopped at trial {self.trials}, which showed a difference"
        if not self.trials:
            return f"not run: {self.reason}"
        missed = f"; {self.failed} more not run: {self.reason}" if self.failed else ""
        extent = "exhaustive" if self.exhaustive else "sampled"
        cut = "; cut short, to save calls" if self.cut_short else ""
        return f"{plural(self.trials, 'trial')}, {extent}: {self.detail}{missed}{cut}"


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
    reading: str = ""
    """How the inputs and the outputs were read, as arguments of `audit` that can be pasted and corrected."""
    training: bool = False
    """Whether training mode was judged too."""
    calls: int = 0
    """How often the model was called."""
    own_precision: str = ""
    """The precision in which the model was handed over."""
    own_rounding: float | None = None
    """For a pass, the largest relative difference that a few trials showed in that precision."""
    undecided: str = ""
    """Why the lack of a finding says too little, if that is so."""

    @property
    def conclusive(self) -> bool:
        """Whether there is a finding, or else enough has run for a pass."""
        return bool(self.findings) or not self.undecided

    @property
    def passed(self) -> bool:
        return self.conclusive and not self.findings

    @property
    def verdict(self) -> str:
        if self.findings:
            return f"{plural(len(self.findings), 'finding')} ({', '.join(each.kind for each in self.findings)})"
        if not self.conclusive:
            return f"inconclusive, since {self.undecided}"
        return f"passed, with {plural(len(self.warnings), 'warning')}" if self.warnings else "passed"

    @property
    def setting(self) -> str:
        modes = "evaluation and training modes" if self.training else "evaluation mode"
        text = (
            f"Tested for {self.output.removesuffix('t')}ce on {self.inputs}, in {modes} and {self.precision}, "
            f"with seed {self.seed} and {plural(self.calls, 'call')}. "
            f"The largest difference put down to rounding is {self.rounding:.1g}."
        )
        if self.own_rounding is None or self.own_precision == self.precision:
            return text
        return (
            f"{text} In the model's own {self.own_precision}, rounding moved the output by up to "
            f"{self.own_rounding:.1g} of its scale."
        )

    @property
    def sections(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """What follows the findings, as titles and labelled lines."""
        remarks = [*(("warning", text) for text in self.warnings), *(("note", text) for text in self.notes)]
        covered = [(each.probe, each.summary) for each in self.coverage]
        return [(title, rows) for title, rows in (("Remarks", remarks), ("Covered", covered)) if rows]

    def to_dict(self) -> dict[str, Any]:
        plain = ["model", "inputs", "output", "precision", "tolerance", "rounding", "seed", "warnings", "notes"]
        plain += ["reading", "training", "calls", "own_precision", "own_rounding", "undecided"]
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
        return "\n\n".join([f"Audit of {self.model}: {self.verdict}\nRead as: {self.reading}\n{self.setting}", *blocks])
