"""Records and cells come back as they were written, with no guess at what they mean."""

import csv
import json

import pandas as pd
import pytest

from permlab import PermlabError
from permlab.userdata import limits
from permlab.userdata.files import open_as_written

RECORDS = [
    {"question": 'Is "1,5"\nmore?', "options": ["True, False", "007"], "answer": 1},
    {"question": "None", "options": ["1.50", "N/A"], "answer": 0},
]
FRAME = pd.DataFrame(RECORDS)
JSON_LAYOUTS = {
    "array": json.dumps(RECORDS),
    "indented array": json.dumps(RECORDS, indent=2),
    "lines": "\n".join(map(json.dumps, RECORDS)),
    "lines that end in CR": "\r".join(map(json.dumps, RECORDS)),
    "under a key": json.dumps({"examples": RECORDS}, indent=1),
    "lists": json.dumps(FRAME.to_dict("list"), indent=1),
    **{orient: FRAME.to_json(orient=orient) for orient in ("columns", "index", "split", "table")},
}


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
@pytest.mark.parametrize("layout", JSON_LAYOUTS)
def test_every_layout_of_json_gives_the_same_records(tmp_path, layout, suffix):
    (path := tmp_path / f"file{suffix}").write_bytes(JSON_LAYOUTS[layout].encode())
    assert open_as_written(path) == (path.name, dict(enumerate(RECORDS, 1)))


@pytest.mark.parametrize("record", [RECORDS[0], {"items": ["tea", "jam"]}, ["tea", "jam"], [[0, 1], [2, 3]]])
def test_a_single_line_is_one_record(tmp_path, record):
    (path := tmp_path / "one.jsonl").write_text(json.dumps(record) + "\n")
    assert open_as_written(path)[1] == {1: record}


def test_a_broken_line_is_named(tmp_path):
    (path := tmp_path / "broken.jsonl").write_text('{"a": 1}\n\n{"a": }\n')
    with pytest.raises(PermlabError, match=r"in broken\.jsonl: line 3 is not JSON"):
        open_as_written(path)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.xlsx"])
def test_cells_of_a_table_stay_text(tmp_path, name):
    rows = [["question", "A", "B"], ['Is "1,5"\nmore?', "True, False", "007"], ["None", "1.50", "N/A"]]
    frame, path = pd.DataFrame(rows), tmp_path / name
    if name.endswith("xlsx"):
        frame.to_excel(path, header=False, index=False)
    else:
        frame.to_csv(path, header=False, index=False, sep="\t" if name.endswith("tsv") else ",")
    assert open_as_written(path)[1] == dict(enumerate(rows, 1))


def test_lists_of_parquet_are_lists(tmp_path):
    FRAME.to_parquet(path := tmp_path / "a.parquet")
    assert open_as_written(path)[1] == dict(enumerate(RECORDS, 1))


def test_quoted_commas_and_line_breaks_do_not_decide_the_separator(tmp_path):
    rows = [["question", "A", "B"], *[["a,b\nc,d\ne,f\ng,h", "x" * 200_000, "1,5"]] * 3]
    pd.DataFrame(rows).to_csv(path := tmp_path / "a.csv", header=False, index=False, sep=";")
    limit = csv.field_size_limit()
    assert open_as_written(path)[1] == dict(enumerate(rows, 1))
    assert csv.field_size_limit() == limit


def test_a_quote_that_is_left_open_swallows_no_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text('question,A,B\nq1,a,b\nq2,"a,b\nq3,a,b\n')
    with pytest.raises(PermlabError, match="a quote in row 3 is left open"):
        open_as_written(path)


@pytest.mark.parametrize("wrap", [str, lambda text: [text], lambda text: {"texts": [text]}])
def test_a_text_that_parquet_stores_once_counts_for_each_row(tmp_path, monkeypatch, wrap):
    monkeypatch.setattr(limits, "MAX_MEGABYTES", 1)
    pd.DataFrame({"question": [wrap("x" * 10_000)] * 300}).to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(PermlabError, match="3 MB when unpacked"):
        open_as_written(path)
