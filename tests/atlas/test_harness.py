"""Rows are judged strictly, kept as they finish, and published."""

import shutil
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from atlas import __main__ as command, publish, rows
from atlas.builders.case import Built, Case, LeftOut
from atlas.probe.rankings import Ranking

from permlab import PermlabError
from permlab.auditing.atlas import Row, read_atlas

ROW = Row("PyG", "A|B", "on a batch", ["ties"], [""], ["sort first"], "", ["ties"], {"ties": 0.25}, "float64")


def case_of(name, metric):
    ranking = Ranking(np.array([1, 0, 0, 1]), np.array([0.1, 0.9, 0.3, 0.2]))
    return Case("mine", name, "on one list", lambda: Built(metric, ranking, {"axes": ("n", "n"), "returns": ""}))


def unbuildable():
    raise LeftOut("it needs a GPU")


TOTAL = case_of("total", lambda labels, scores: (labels * scores).sum())
FIRST = case_of("first", lambda labels, scores: scores[0])


def test_agreement_needs_a_verdict_and_the_same_kinds():
    assert ROW.agrees
    assert not replace(ROW, audit=["batch", "ties"]).agrees and not replace(ROW, audit=[]).agrees
    assert not replace(ROW, audit=[], probe=[], problem="refused").agrees


def test_a_row_holds_both_verdicts():
    for case, kinds in ((TOTAL, []), (FIRST, ["order"])):
        row = rows.judge(case)["row"]
        assert (row["audit"], row["probe"], row["problem"]) == (kinds, kinds, "")


@pytest.mark.parametrize(("error", "problem"), [(PermlabError, "refused"), (KeyError, "raw error"), (None, "stopped")])
def test_an_audit_without_a_verdict_does_not_agree(monkeypatch, error, problem):
    def audit(*_, **__):
        while error is None:
            pass
        raise error("no")

    monkeypatch.setattr(rows.permlab, "audit", audit)
    row = Row(**rows.judge(TOTAL, seconds=0.5)["row"])
    assert row.problem.startswith(problem) and not row.agrees


def test_a_run_can_be_resumed_and_only_a_whole_run_is_published(monkeypatch, tmp_path):
    judged, published, journal = [], [], ["--journal", str(tmp_path / "rows.jsonl")]

    def judge(case, *_):
        judged.append(case.model)
        return {"name": case.name, "seconds": 0, "row": asdict(replace(ROW, audit=[]) if case is FIRST else ROW)}

    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(command, "all_cases", lambda: [TOTAL, FIRST])
    monkeypatch.setattr(command, "judge", judge)
    monkeypatch.setattr(command, "publish", published.append)
    assert command.main(["total", *journal]) == 0 and not published
    assert command.main(["--resume", *journal]) == 1 and len(published[0]) == 2
    assert command.main(["--disagreed", *journal]) == 1 and len(published) == 1
    assert judged == ["total", "first", "first"]


def test_published_rows_are_read_back_and_found(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "docs").mkdir()
    page = shutil.copy(publish.ROOT / "docs" / "atlas.md", tmp_path / "docs" / "atlas.md")
    publish.publish([{"row": asdict(ROW)}, rows.judge(Case("mine", "Huge", "at all", unbuildable))], tmp_path)
    atlas = read_atlas(tmp_path / "data" / "atlas.json")
    assert atlas.rows == atlas.search("SORT pyg") == [ROW] and atlas.search("sort llama") == []
    text = page.read_text(encoding="utf-8")
    assert r"| PyG | A\|B | on a batch | ties | forward | sort first | ties 0.25 |" in text
    assert "| it needs a GPU | Huge |" in text and "| All | 1 | 1 | 1 | 1 | 1 |" in text


def test_the_manual_shows_the_stored_table():
    page = (publish.ROOT / "docs" / "atlas.md").read_text(encoding="utf-8")
    assert publish.filled(page, read_atlas()) == page


def test_merged_rows_replace_their_stored_versions_and_keep_the_others(monkeypatch, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "atlas.md").touch()
    kept, old = replace(ROW, model="Kept"), replace(ROW, model="Changed")
    publish.publish([{"row": asdict(kept)}, {"row": asdict(old)}], tmp_path)
    fresh = [replace(old, layers=["pool"]), replace(ROW, model="New")]
    records = [{"name": f"PyG/{row.model}/on a batch", "row": asdict(row)} for row in fresh]
    names = [f"PyG/{model}/on a batch" for model in ("New", "Kept", "Changed", "NeverJudged")]
    assert [Row(**record["row"]) for record in publish.merged(records, names, tmp_path)] == [fresh[1], kept, fresh[0]]
    monkeypatch.setattr(publish, "version", lambda _: "0")
    with pytest.raises(SystemExit, match="another version"):
        publish.merged(records, names, tmp_path)
