"""Making one row: build the model, probe it, and audit it."""

import signal
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any
from unittest import mock

import torch
import transformers

import permlab
from atlas.builders import from_pyg, from_sklearn, from_transformers, under_groups
from atlas.builders.case import SEED, Built, Case, LeftOut
from atlas.probe.verdict import probe
from permlab.auditing.atlas import Row

NOT_AUDITED = "not audited"
SECONDS = 60.0
"""The processor time that the probe may take for one row, and the audit too."""


class OutOfTime(BaseException):
    """It is no `Exception`, because the audit would take that for an error of the model, and go on."""


def all_cases() -> list[Case]:
    return [*from_transformers.cases(), *from_pyg.cases(), *from_sklearn.cases(), *under_groups.cases()]


def judge(case: Case, audit: bool = True, seconds: float = SECONDS, verbose: bool = False) -> dict[str, Any]:
    """The record of a case. It has its `name`, its `seconds`, and either its `row` or why it was `left_out`."""
    start = time.process_time()
    names: dict[str, Any] = {"library": case.library, "model": case.model, "call": case.call}
    transformers.logging.set_verbosity_error()
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), ExitStack() as patches:  # noqa: TID251
        warnings.simplefilter("ignore")
        try:
            with _time_limit(seconds):
                built = case.build()
                for name, function in built.stand_ins.items():
                    patches.enter_context(mock.patch(name, function))
                verdict = probe(built.model, built.examples)
        except (Exception, OutOfTime) as error:
            if verbose:
                traceback.print_exc()
            record: dict[str, Any] = {"left_out": names | {"reason": _reason(error)}}
        else:
            sizes = {kind: float(f"{size:.3g}") for kind, size in verdict.sizes.items()}
            audited = _audited(built, seconds, verbose) if audit else _no_verdict(NOT_AUDITED)
            row = Row(**names, **audited, probe=verdict.kinds, sizes=sizes, precision=verdict.precision)
            record = {"row": asdict(row)}
    return {"name": case.name, "seconds": round(time.process_time() - start, 2)} | record


def _audited(built: Built, seconds: float, verbose: bool) -> dict[str, Any]:
    try:
        with _time_limit(seconds):
            report = permlab.audit(built.model, built.examples.inputs(), **built.arguments, seed=SEED, progress=False)
    except (Exception, OutOfTime) as error:
        if verbose:
            traceback.print_exc()
        kind = {permlab.PermlabError: "refused", OutOfTime: "stopped"}
        label = next((label for cause, label in kind.items() if isinstance(error, cause)), "raw error")
        return _no_verdict(f"{label}: {_reason(error)}")
    if verbose:
        print(report)
    if not report.findings and not report.passed:
        return _no_verdict(f"undecided: {report.verdict}")
    findings = sorted(report.findings, key=lambda finding: finding.kind)
    remedies = [finding.remedy for finding in findings]
    return {
        "audit": sorted({finding.kind for finding in findings}),
        "layers": [finding.layer or "" for finding in findings],
        "remedies": [remedy for remedy in dict.fromkeys(remedies) if remedy],
        "problem": "",
        "side_effects": list(report.side_effects),
    }


def _no_verdict(problem: str) -> dict[str, Any]:
    return {"audit": [], "layers": [], "remedies": [], "problem": problem}


def _reason(error: BaseException) -> str:
    message = " ".join(str(error).split())[:160]
    return message if isinstance(error, LeftOut | OutOfTime) else f"{type(error).__name__}: {message}"


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """It counts processor time, so a busy machine gives the same rows."""

    def stop(*_: object) -> None:
        raise OutOfTime(f"it took more than {seconds:g} s")

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
