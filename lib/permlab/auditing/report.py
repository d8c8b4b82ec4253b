"""What an audit found, and what it covered."""

import json
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

from permlab._core import PermlabError, display, explained, plural
from permlab._core.files import write_atomically
from permlab.auditing.explain.witness import Witness

FORMAT = 1
_PROBES_IN_WORDS = {"random": "randomness", "sizes": "order at other sizes", "training": "training mode"}


@dataclass(frozen=True, eq=False)
class Finding:
    """One fault that an audit found: its kind, its place in the model, and an input that shows it."""

    kind: str
    """`order`, `edge-order`, `ties`, `padding`, `batch` or `random`. With a `group`, also `rotation`, `reflection`
    or `translation`."""
    title: str
    """The kind of fault, in one sentence."""
    layer: str
    """The innermost module in which the fault first appears, by its name in `named_modules()`. It is `""` for the model
    itself, and for the code of a function that calls the model."""
    where: str
    """The layer's name and class, as text for a reader."""
    witness: Witness
    """The smallest pair of inputs found that shows the fault."""
    repair: str
    """Advice on how to fix the fault. It starts with `Confirmed` if it was tried, and otherwise with `Possible`."""
    deviations: tuple[tuple[str, float], ...]
    """Each layer's name, and how much its output differs between the two inputs, relative to its largest entry. Values
    that have only changed position do not count. Layers are listed in the order in which they finish, so the last entry
    is the model's output. The inputs are a little larger than the witness. For a fault in the gradients, the entries
    compare the gradients at each layer, in the order of the backward pass."""
    remedy: str | None = None
    """The confirmed advice in a few words, such as `pass position_ids`. It is None if no advice was confirmed."""
    file: str = ""
    """The source file of the operation that causes the fault. It is empty if that is unknown."""
    line: int = 0
    """The line number of that operation. It is 0 if that is unknown."""
    operation: str = ""
    """That operation as text for a reader, with its place and its line of code."""
    error: float | None = None
    """For a fault under a `group`: the largest change of an output in the trial that first showed it, in that output's
    own units. That trial has the size of the given inputs, unless only another size shows the fault."""

    @property
    def size(self) -> float:
        """The change that the witness shows, relative to the largest entry of the output."""
        return self.witness.size

    @property
    def rows(self) -> list[tuple[str, str]]:
        """The finding as labelled lines of text."""
        effect = f"{self.witness.change}, a change of {self.size:.2g} relative to the output's scale"
        witness = [("witness", self.witness.description), *self.witness.listing()]
        operation = [("line", self.operation)] if self.operation else []
        size = (
            [("size", f"{self.error:.3g} in the output's own units, before the case was made smaller")]
            if self.error
            else []
        )
        return [("layer", self.where), *operation, *witness, ("effect", effect), *size, ("repair", self.repair)]

    def to_dict(self) -> dict[str, Any]:
        """Convert the finding to plain data.

        Returns:
            A dictionary that `json.dumps` can write.
        """
        plain = {name: getattr(self, name) for name in ("kind", "layer", "where", "size", "repair", "file", "line")}
        plain |= {"remedy": self.remedy, "error": self.error}
        return plain | {"witness": self.witness.to_dict(), "deviations": [list(pair) for pair in self.deviations]}


@dataclass(frozen=True)
class Coverage:
    """What one probe tested.

    A probe is one kind of test, such as reordering or padding. A trial is one comparison of two inputs.
    """

    probe: str
    """The name of the probe."""
    trials: int
    """The number of trials that ran. Those on which the model raised an error or gave NaN are not counted."""
    detail: str
    """What the trials varied."""
    exhaustive: bool = False
    """Whether every order was tried, and not only a sample."""
    failed: int = 0
    """The number of trials on which the model raised an error or gave NaN."""
    reason: str = ""
    """Why the probe, or some of its trials, did not run."""
    stopped: bool = False
    """Whether the probe ended early because it found a difference that is not a rounding error."""
    cut_short: bool = False
    """Whether the probe ended early because it had used its share of the calls."""

    @property
    def summary(self) -> str:
        """All of this in one line."""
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
    """The result of `audit`. Print it, show it in Jupyter, or `save` it."""

    model: str
    """The name of the model's class or function."""
    inputs: str
    """A description of the inputs."""
    output: str
    """`invariant` or `equivariant`."""
    findings: list[Finding]
    """The faults that were found, with at most one of each kind."""
    coverage: list[Coverage]
    """What each probe tested."""
    warnings: list[str]
    """Anything that may hide a fault, or may become one later."""
    notes: list[str]
    """Different inputs that the model cannot tell apart. They do not fail the audit."""
    precision: str
    """The floating-point type in which the model ran, such as `float64`."""
    tolerance: float
    """The relative difference below which a change was ignored."""
    rounding: float
    """The largest relative difference that was judged to be a rounding error."""
    seed: int
    """The seed of the audit."""
    reading: str = ""
    """How the inputs and the outputs were read, as arguments of `audit` that can be pasted and corrected."""
    training: bool = False
    """Whether training mode was tested too."""
    calls: int = 0
    """How often the model was called."""
    own_precision: str = ""
    """The floating-point type that the model had before the audit."""
    own_rounding: float | None = None
    """If the model passed, the largest relative difference that a few trials showed in `own_precision`."""
    undecided: str = ""
    """Why too little was tested for a pass. It is empty if enough was tested."""
    tolerated: float = 0.0
    """The largest relative difference that passed only because `tolerance` was set above its default."""
    side_effects: tuple[str, ...] = ()
    """The kinds of fault that showed too, but only as a consequence of a finding. Each has a warning."""
    group: str = ""
    """The group of rotations, reflections and translations that was tested. It is empty if none was."""
    unpadded: tuple[str, ...] = ()
    """The axes that have no mask, and along which no padding was recognised."""
    unpacked: bool = False
    """Whether the inputs are sequences in which no packed documents were recognised."""
    expected_kind: str = ""
    """The kind of fault that appears once training moves weights that are still constant, such as a bias of zeros."""

    @property
    def conclusive(self) -> bool:
        """Whether a fault was found, or else enough was tested for a pass."""
        return bool(self.findings) or not self.undecided

    @property
    def passed(self) -> bool:
        """Whether enough was tested and no fault was found."""
        return self.conclusive and not self.findings

    @property
    def verdict(self) -> str:
        """The outcome in a few words, such as `passed` or `1 finding (padding)`."""
        if self.findings:
            return f"{plural(len(self.findings), 'finding')} ({', '.join(each.kind for each in self.findings)})"
        if not self.conclusive:
            return f"inconclusive, since {self.undecided}"
        return f"passed, with {plural(len(self.warnings), 'warning')}" if self.warnings else "passed"

    @property
    def scope(self) -> str:
        """For a pass, what was tested and what was not, as sentences. It is empty for any other verdict."""
        if not self.passed:
            return ""
        tested = [_PROBES_IN_WORDS.get(each.probe, each.probe) for each in self.coverage if each.trials]
        untested = [_PROBES_IN_WORDS.get(each.probe, each.probe) for each in self.coverage if not each.trials]
        if self.unpadded and "padding" in tested:
            untested.append(f"padding along {' or '.join(self.unpadded)} (none was recognised)")
        elif self.unpadded:
            untested = [each + " (none was recognised)" * (each == "padding") for each in untested]
        untested += ["packed documents (none were recognised)"] * self.unpacked
        untested += [] if self.training else ["training mode"]
        within = f" Changes of up to {self.tolerated:.2g} are within the tolerance." if self.tolerated else ""
        later = f"After training, expect a finding of kind {self.expected_kind!r}. " if self.expected_kind else ""
        return f"{later}Tested: {', '.join(tested)}. Not tested: {', '.join([*untested, 'other symmetries'])}.{within}"

    @property
    def setting(self) -> str:
        """What was tested, in which mode and precision, in a few sentences."""
        modes = "evaluation and training modes" if self.training else "evaluation mode"
        reordered = any(each.trials for each in self.coverage if each.probe in ("order", "sizes"))
        purpose = f"for {self.output.removesuffix('t')}ce to the order of the elements " if reordered else ""
        purpose += f"{'and ' if purpose else ''}under {self.group} " if self.group else ""
        text = (
            f"Tested {purpose}on {self.inputs}, in {modes} and {self.precision}, "
            f"with seed {self.seed} and {plural(self.calls, 'call')}. "
            f"The largest difference put down to rounding is {self.rounding:.1g}."
        )
        if not self.own_rounding or self.own_precision == self.precision:
            return text
        return (
            f"{text} In the model's own {self.own_precision}, rounding moved the output by up to "
            f"{self.own_rounding:.1g} of its scale."
        )

    @property
    def sections(self) -> list[tuple[str, list[tuple[str, str]]]]:
        """The remarks and the coverage, each as a title with labelled lines of text."""
        remarks = [*(("warning", text) for text in self.warnings), *(("note", text) for text in self.notes)]
        covered = [(each.probe, each.summary) for each in self.coverage]
        return [(title, rows) for title, rows in (("Remarks", remarks), ("Covered", covered)) if rows]

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to plain data.

        Returns:
            A dictionary that `json.dumps` can write.
        """
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        plain["findings"] = [finding.to_dict() for finding in self.findings]
        plain["coverage"] = [asdict(each) for each in self.coverage]
        return {"format": FORMAT, "passed": self.passed, **plain, "scope": self.scope}

    def to_json(self) -> str:
        """Convert the report to JSON.

        Returns:
            The result of `to_dict`, as text.
        """
        return json.dumps(self.to_dict(), indent=1)

    def to_html(self) -> str:
        """Draw the report, with pictures of each witness and of the deviation in each layer.

        Returns:
            One HTML page, which works offline.
        """
        return display.reports().audit_page.page(self)

    def save(self, path: str | PathLike[str]) -> Path:
        """Write the report to a file.

        Args:
            path: The file's path. Its suffix, `.json` or `.html`, chooses the format.

        Returns:
            The path of the file.
        """
        file = Path(path)
        render = {".json": self.to_json, ".html": self.to_html}.get(file.suffix.lower())
        if render is None:
            raise PermlabError(f"cannot tell a format from the name {file.name!r}; end it in .html or .json")
        with explained(f"cannot write {file}", "choose a folder that you can write to"):
            return write_atomically(file, render().encode())

    def _repr_html_(self) -> str:
        return display.reports().audit_page.fragment(self)

    def __repr__(self) -> str:
        sections = [*((f"{each.kind}: {each.title}", each.rows) for each in self.findings), *self.sections]
        width = max([10, *(len(label) for _, rows in sections for label, _ in rows)])
        blocks = [
            "\n".join([title, *(f"  {label:<{width}} {text}" for label, text in rows)]) for title, rows in sections
        ]
        first_line = ". ".join(filter(None, [f"Audit of {self.model}: {self.verdict}", self.scope]))
        return "\n\n".join([f"{first_line}\nRead as: {self.reading}\n{self.setting}", *blocks])
