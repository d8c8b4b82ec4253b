"""Judge the models of the atlas. A run of all rows also rewrites data/atlas.json and the tables in docs/atlas.md."""

import argparse
import json
import random
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import torch

from atlas.builders.case import SEED, Case
from atlas.publish import ROOT, merged, publish
from atlas.rows import NOT_AUDITED, SECONDS, all_cases, judge
from permlab.auditing.atlas import Row

Records = dict[str, dict[str, Any]]


def main(arguments: list[str] | None = None) -> int:
    """The exit status is 1 if the audit and the probe disagree on a chosen row."""
    parser = _parser()
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    journal = options.journal or ROOT / "build" / ("atlas-probe.jsonl" if options.probe_only else "atlas.jsonl")
    journal.parent.mkdir(parents=True, exist_ok=True)
    cases, records = all_cases(), _read(journal)
    chosen = _choose(cases, records, options)
    if not chosen and not options.disagreed:
        parser.error("no row matches; a row's name is LIBRARY/MODEL/CALL, as in 'PyG/GCNConv/on a batch of graphs'")
    if len(chosen) == len(cases) and not (options.resume or options.publish):
        journal.unlink(missing_ok=True)  # A later --resume must not take rows from an older run.

    for case in chosen:
        if options.publish or (options.resume and case.name in records):
            continue
        record = judge(case, not options.probe_only, options.seconds, options.verbose)
        with journal.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        records[case.name] = record
        print(f"{record['seconds']:5.1f} s  {case.name}: {_outcome(record)}{_detail(record)}", flush=True)

    done = [records[case.name] for case in chosen if case.name in records]
    for outcome, count in Counter(map(_outcome, done)).most_common():
        print(f"{count:5}  {outcome}")
    if options.probe_only:
        return 0
    if options.publish and not done:
        parser.error(f"{journal} holds no finished row, so there is nothing to publish")
    if options.merge:
        publish(merged(done, [case.name for case in cases]))
    elif options.publish or len(chosen) == len(cases):
        publish(done)
    return int(any(map(_disagrees, done)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m atlas", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", help="regular expressions, of which one must occur in a row's LIBRARY/MODEL/CALL")
    add("--disagreed", action="store_true", help="only the rows that disagreed when they last ran")
    add("--sample", type=int, metavar="N", help="only a seeded sample of N calls, of which some are left out")
    add("--shard", type=int, nargs=2, metavar=("I", "N"), help="only the I-th of N parts, counted from 1")
    add("--resume", action="store_true", help="skip the rows that the journal holds")
    add("--probe-only", action="store_true", help="build and probe, and do not audit")
    add("--publish", action="store_true", help="run nothing, and write the table from the journal")
    add("--merge", action="store_true", help="write the chosen rows into the stored table, and keep its other rows")
    add("--verbose", action="store_true", help="print each report, and the traceback of each error")
    add("--seconds", type=float, default=SECONDS, help="the limit on the processor time of one audit")
    add("--journal", type=Path, help="the file that gets each row when it is done (build/atlas.jsonl)")
    return parser


def _read(journal: Path) -> Records:
    """The newest record of each row."""
    lines = journal.read_text(encoding="utf-8").splitlines() if journal.exists() else []
    return {record["name"]: record for record in map(json.loads, lines)}


def _choose(cases: list[Case], records: Records, options: argparse.Namespace) -> list[Case]:
    if options.patterns:
        cases = [case for case in cases if any(re.search(each, case.name, re.IGNORECASE) for each in options.patterns)]
    if options.sample:
        cases = random.Random(SEED).sample(cases, min(options.sample, len(cases)))
    if options.shard:
        cases = cases[options.shard[0] - 1 :: options.shard[1]]
    if options.disagreed:
        cases = [case for case in cases if _disagrees(records.get(case.name, {}))]
    return cases


def _disagrees(record: dict[str, Any]) -> bool:
    return "row" in record and not Row(**record["row"]).agrees


def _outcome(record: dict[str, Any]) -> str:
    if "left_out" in record:
        return "left out"
    row = Row(**record["row"])
    audit, probe = (" and ".join(kinds) or "passes" for kinds in (row.audit, row.probe))
    if row.problem == NOT_AUDITED:
        return f"probe {probe}"
    if row.problem:
        return f"NO VERDICT ({row.problem.partition(':')[0]}), probe {probe}"
    return f"agree, {probe}" if row.agrees else f"DISAGREE, audit {audit}, probe {probe}"


def _detail(record: dict[str, Any]) -> str:
    if "left_out" in record:
        return f" ({record['left_out']['reason']})"
    row = Row(**record["row"])
    return f" ({max(row.sizes.values()):.1e} in {row.precision}) {row.problem or ', '.join(row.layers)}"


if __name__ == "__main__":
    sys.exit(main())
