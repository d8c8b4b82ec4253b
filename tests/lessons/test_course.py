"""The course as it is stored and handed out. tests/test_notebooks.py runs it."""

import ast
import io
import json
import re
import runpy
import sys
from pathlib import Path

import nbformat
import openpyxl
import pytest
import torch
from lesson_times import counts, minutes
from stored_figures import kept_numbers

from permlab import Graphs, all_orders
from permlab._core import bundled
from permlab.cli import main
from permlab.figures.examples import example_figure
from permlab.figures.export import workbook
from permlab.figures.plots import bars, heat, lines
from permlab.figures.table import table_of
from permlab.figures.theme import literal
from permlab.lessons import explore
from permlab.lessons.editions import SOLUTION, course

ROOT = Path(__file__).parents[2]
SOLVED, STUDENTS = course("solved"), course("students")
LESSONS = list(SOLVED)[1:]


def source(cell):
    return "".join(cell["source"])


def has_picture(cell):
    return any("image/png" in output.get("data", {}) for output in cell.get("outputs", []))


def test_there_is_a_tour_and_thirteen_lessons_and_none_is_large():
    assert [name[:2] for name in SOLVED] == [f"{number:02}" for number in range(14)]
    assert max(file.stat().st_size for file in bundled("notebooks").glob("*.ipynb")) < 300_000


@pytest.mark.parametrize("name", SOLVED)
def test_no_stored_output_shows_a_folder_of_the_machine_that_ran_it(name):
    outputs = [output for cell in SOLVED[name]["cells"] for output in cell.get("outputs", [])]
    texts = ["".join(output.get("text") or output.get("data", {}).get("text/plain", "")) for output in outputs]
    folder = re.compile(r"(?<!\S)(/\w+/|[A-Z]:\\)")
    assert folder.search("save it as /home/ada/.permlab")
    assert not list(filter(folder.search, texts))


@pytest.mark.parametrize("name", SOLVED)
def test_every_picture_is_followed_by_its_caption_and_every_link_leads_somewhere(name):
    cells = SOLVED[name]["cells"]
    captions = [source(cells[index + 1]).split("** ")[0] for index, cell in enumerate(cells) if has_picture(cell)]
    assert captions == [f"**Figure {int(name[:2])}.{count + 1}." for count in range(len(captions))]
    links = re.findall(r"\]\((\S+?)\)", "".join(source(cell) for cell in cells if cell["cell_type"] == "markdown"))
    pages = [link for link in links if link.startswith("http://127.0.0.1:8501/")]
    assert pages
    assert set(links) - set(pages) <= set(SOLVED)


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_opens_with_a_question_and_a_picture_and_has_a_control_and_exercises_with_hints(name):
    cells = SOLVED[name]["cells"]
    assert source(cells[0]).split("\n\n")[1].endswith("?**")
    assert any(map(has_picture, cells[:3]))
    code = "\n".join(source(cell) for cell in cells if cell["cell_type"] == "code")
    assert "\nexplore(" in code
    assert not re.search(r"\binteract(ive)?\(|\.observe\(|\.on_click\(", code), "its errors would escape the tests"
    before = [source(cells[index - 1]) for index, cell in enumerate(cells) if SOLUTION.search(source(cell))]
    assert len(before) >= 2
    assert all("<summary>Hint</summary>" in text for text in before)


@pytest.mark.parametrize("name", SOLVED)
def test_a_lesson_takes_25_to_30_minutes_by_the_estimate_and_says_so(name):
    estimate, stated = minutes(SOLVED[name]), re.search(r"(\d+) minutes", source(SOLVED[name]["cells"][0]))
    assert 25 <= estimate <= 30 or name not in LESSONS, "cut or move material; see docs/course.md"
    assert abs(int(stated[1]) - estimate) <= 3


def test_lesson_6_prints_the_slopes_that_its_stored_permutohedron_shows():
    outputs = [output for cell in SOLVED["06-birkhoff-polytope.ipynb"]["cells"] for output in cell.get("outputs", [])]
    (picture,) = (numbers for kind, numbers in filter(None, map(kept_numbers, outputs)) if kind == "explorer")
    swap = [direction["name"] for direction in picture["directions"]].index("swap 7↔10")
    printed = re.findall(
        r"(\w+) +slope at the start (\S+),", "".join("".join(each.get("text", "")) for each in outputs)
    )
    assert printed == [(panel["title"], f"{panel['frames'][0]['slopes'][0][swap]:.2g}") for panel in picture["panels"]]


def test_the_estimate_counts_each_thing_once_and_also_what_is_folded_away():
    text = "Read $x$ [here](a.ipynb), in about 5 seconds.\n$$\nx\n$$\n<details>An optional hint</details>"
    exercise = "def f(x):\n    # solution\n    y = x\n    return y\n    # end of solution\n\nexplore(f)"
    outputs = [{"text": ["short\n\n", "long " * 30]}, {"data": {"image/png": ""}}]
    cells = [{"cell_type": "markdown", "source": text}, {"cell_type": "code", "source": exercise, "outputs": outputs}]
    assert counts({"cells": cells}) == {
        **{"words": 9, "inline formulas": 1, "displayed formulas": 1, "seconds of computing": 65},
        **{"lines of code": 2, "controls": 1, "exercises": 1, "lines to write": 2, "lines of output": 3, "figures": 1},
    }


@pytest.mark.parametrize("name", LESSONS)
def test_the_students_edition_hides_each_solution_and_no_other_cell_needs_one(name):
    nbformat.validate(nbformat.from_dict(STUDENTS[name]))
    cells = STUDENTS[name]["cells"]
    assert not any(cell.get("outputs") for cell in cells)
    blanks = [index for index, cell in enumerate(cells) if "# your code here" in source(cell)]
    solutions = [found[2] for cell in SOLVED[name]["cells"] for found in SOLUTION.finditer(source(cell))]
    folds = "".join(source(cells[index + 1]) for index in blanks)
    assert all(solution in folds for solution in solutions)

    trees = {index: ast.parse(source(cell)) for index, cell in enumerate(cells) if cell["cell_type"] == "code"}
    answers = {node.name for index in blanks for node in trees[index].body if isinstance(node, ast.FunctionDef)}
    others = (node for index, tree in trees.items() if index not in blanks for node in ast.walk(tree))
    assert not answers & {node.id for node in others if isinstance(node, ast.Name)}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_moving_a_control_draws_again_and_bad_input_is_a_message(monkeypatch, capsys):
    shown, drawn = [], []
    monkeypatch.setattr("permlab.lessons.display.display", shown.append)
    explore(lambda n: drawn.append(len(all_orders(n))), n=[2, 3, 30])
    for value in (3, 30):
        shown[0].children[0].value = value
    assert drawn == [2, 6]
    assert "too many to visit" in capsys.readouterr().out


@pytest.fixture
def copy(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["permlab", "notebooks", "--no-lab", "--json", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return err if stopped.value.code else json.loads(out)

    return run


def test_the_command_copies_either_edition_and_never_overwrites(copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for flags, edition in (((), STUDENTS), (("--solved",), SOLVED)):
        folder = Path(copy(*flags)["folder"])
        assert {file.name: json.loads(file.read_bytes()) for file in folder.iterdir()} == edition
    mine, lost = (tmp_path / "permlab-course" / name for name in LESSONS[:2])
    mine.write_text("my work")
    lost.unlink()
    assert copy(mine.parent, "--solved")["written"] == [lost.name]
    assert "name another folder" in copy(mine)
    assert mine.read_text() == "my work"


def test_the_static_pages_hold_every_picture_and_formula_and_ask_for_nothing(tmp_path):
    runpy.run_path(str(ROOT / "tools" / "build_html.py"))["build"](tmp_path)
    for name, notebook in SOLVED.items():
        page = (tmp_path / name).with_suffix(".html").read_text(encoding="utf-8")
        pictures = json.dumps(notebook).count('"image/png"')
        assert page.count('<img alt="Figure') == page.count(' src="data:') == page.count(" src=") == pictures
        assert "<math" in page
        assert page.count("</permlab-figure><noscript><img") == json.dumps(notebook).count('"permlab": {"kind"')
        assert not re.search(r"@import|url\(|\$|<mi>\\", re.sub(r"(?s)<script.*?</script>", "", page))
        assert all((tmp_path / script).is_file() for script in re.findall(r'data-address="(.*?)"', page))
        for link in re.findall(r'<a href="(?!http://127.0.0.1:8501/)(.*?)"', page):
            assert (tmp_path / link).is_file()


def test_a_figures_table_has_its_own_numbers_under_their_names():
    named = lines([0, 1], {"a": [5, 6]}, "λ", "error").update_xaxes(tickvals=[0, 1], ticktext=["0", "1/16"])
    named.update_traces(error_y={"array": [0.5, 0.25]})
    assert table_of(named) == (
        ["series", "λ", "error", "error above", "error below"],
        [["a", "0", 5, 0.5, 0.5], ["a", "1/16", 6, 0.25, 0.25]],
    )
    assert table_of(heat([[1, 2]], "column", "row")) == (["column", "row", "entry"], [[0, 0, 1], [1, 0, 2]])
    path = Graphs(torch.ones(1, 3, 1), torch.tensor([[[0.0, 0, 1], [0, 0, 1], [1, 1, 0]]]))
    assert [list(row) for row in table_of(example_figure(path)).rows] == [[1, 3, 1], [2, 3, 1]]  # and no coordinates


@pytest.mark.parametrize("text", ["=1+1", "+cmd|' /C x'!A0", "@SUM(A1)", "-2", "007", "#N/A", "a<br>&amp;<b>"])
def test_text_in_a_saved_table_stays_text(text):
    book = openpyxl.load_workbook(io.BytesIO(workbook(table_of(bars([text], {text: [2.5]}, "x", "y")), literal(text))))
    cells = *book["data"][2][:3], book["titles"]["B1"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s"), (text, "s"), (2.5, "n"), (text, "s")]
