"""`permlab order-effect`."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from permlab import cli, load_order_effect

QUESTIONS = "question,A,B,C,answer\nWhich?,red,green,blue,B\nWhich red?,red,blue,None of the above,A\n"
FILE = """
def first(options, question):
    print("thinking")
    return 0

def shortest(options, question):
    return min(options, key=len)

def broken(options, question):
    raise ConnectionError("no server")
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "mine.py").write_text(FILE)
    (tmp_path / "questions.csv").write_text(QUESTIONS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(words):
        monkeypatch.setattr("sys.argv", ["permlab", "order-effect", "questions.csv", *shlex.split(words)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_function_is_measured_saved_and_cached_and_none_of_the_above_stays(command):
    own = "--function mine.py:first --cache cache.jsonl"
    assert command(f"{own} --dry-run")[:2] == (0, "At most 18 calls to make, for 2 questions.\n")
    assert command(f"{own} --dry-run --deterministic")[:2] == (0, "8 calls to make, for 2 questions.\n")
    code, out, _ = command(f"{own} --json --save effect.html --save effect.json")
    assert code == 0 and json.loads(out)["flip_rate"] == pytest.approx((0.8 + 1) / 2)
    assert load_order_effect("effect.json").by_position == (1, 0, 0)
    assert "0 calls and 8 from the cache" in command(own)[1]
    assert json.loads(command(f"{own} --dry-run --json --first 1 --pin -1 --repeats 3")[1])["calls"] == 4
    assert json.loads(command("--function mine.py:shortest --returns value --json")[1])["accuracy"] == 0.5


def test_an_edit_of_the_file_gives_new_calls_unless_it_is_said_to_change_nothing(command):
    def run(text, flags=""):
        Path("mine.py").write_text(text)
        result = json.loads(command(f"--function mine.py:first --cache cache.jsonl --json {flags}")[1])
        return result["calls"], result["by_position"]

    edited = FILE.replace("return 0", "return 1")
    assert run(FILE) == (8, [1, 0, 0])
    assert run(FILE.replace("thinking", "pondering"), "--same-as earlier") == (0, [1, 0, 0])
    assert run(edited) == (8, [0, 1, 0])
    assert run(f"# A comment.\n{edited}\nUNUSED = 1") == (0, [0, 1, 0])
    assert run(FILE) == run(FILE.replace("thinking", "pondering")) == (0, [1, 0, 0])


def test_an_edit_that_keeps_the_size_and_the_second_of_the_file_is_seen(command, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for position in (0, 1):
        Path("mine.py").write_text(f"def first(options, question): return {position}")
        os.utime("mine.py", (1e9, 1e9))
        result = json.loads(command("--function mine.py:first --cache cache.jsonl --json")[1])
        assert (result["calls"], result["by_position"][position]) == (8, 1)


@pytest.fixture
def stand_in_scorer(monkeypatch):
    """Lists the models that are loaded, each with its template."""
    loaded = []

    class Scorer:
        batch_size = 24

        def __init__(self, model, scoring, template, device):
            loaded.append((model, template) if scoring == "letter" else (model, scoring))

        def batch(self, lists, questions):
            return [list(range(len(options))) for options in lists]

    monkeypatch.setattr("permlab.language.OptionScorer", Scorer)
    return loaded


def test_a_model_is_loaded_only_if_the_cache_lacks_a_reply(command, stand_in_scorer):
    for flags in ("--dry-run", "", "", r"--template '{options}\nBest:'"):
        assert command(f"--model some/model --cache cache.jsonl {flags}")[0] == 0
    assert stand_in_scorer == [("some/model", "{question}\n{options}\nAnswer:"), ("some/model", "{options}\nBest:")]


def test_each_scoring_has_its_own_replies_and_shows_its_own_prompt(command, stand_in_scorer):
    for scoring, shown in [("cloze", "Which?\n  Answer:"), ("parallel", "- red"), ("cloze", "Which?\n  Answer:")]:
        code, out, err = command(f"--model some/model --cache cache.jsonl --scoring {scoring}")
        assert code == 0 and shown in err and f"with {scoring} scoring" in out and "is deterministic" in out
    assert stand_in_scorer == [("some/model", "cloze"), ("some/model", "parallel")]


def test_a_model_is_asked_again_when_its_folder_holds_another(command, stand_in_scorer):
    def calls(**files):
        for name, text in files.items():
            Path("model", name).write_text(text)
        return json.loads(command("--model model --cache cache.jsonl --json")[1])["calls"]

    Path("model").mkdir()
    assert calls(**{"model.safetensors": "one"}) == 8
    assert calls(**{"README.md": "notes"}) == 0
    assert calls(**{"model.safetensors": "other"}) == 8
    assert calls(**{"model.safetensors": "one"}) == 0
    assert calls(**{"tokenizer.json": "{}"}) == 8


def test_a_key_in_the_error_of_a_file_is_not_shown(command):
    Path("mine.py").write_text("raise OSError('no reply from https://chat.example/v1?key=abc123')")
    code, _, err = command("--function mine.py:first")
    assert code == 2 and "https://chat.example/v1" in err and "abc123" not in err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "either --model NAME or --function"),
        ("--function mine.py:absent", "has no function 'absent'"),
        ("--function mine.py:broken", "no call gave a usable answer"),
        ("--function mine.py:first --orders some", "unknown orders 'some'"),
        ("--function mine.py:first --options 9", "no question has 9 options"),
        ("--function mine.py:first --save effect.txt", "end it in .html or .json"),
        ("--function mine.py:first --save nowhere/effect.json", "there is no folder nowhere"),
        ("--function mine.py:first --same-as earlier", "pass the cache too"),
        ("--function mine.py:first --scoring cloze", "leave out --scoring"),
        ("--function mine.py:first --pin 0 --move-all", "leave out one of them"),
        ("--model some/model --scoring best", "unknown scoring 'best'"),
        ("--model some/model --template hello", "no place for the options"),
    ],
)
def test_bad_input_is_one_line_and_costs_no_call(command, words, cause):
    code, _, err = command(words)
    assert code == 2 and cause in err.splitlines()[-1] and "thinking" not in err


def test_the_cache_is_refused_as_the_file_to_save_before_any_call(command):
    code, _, error = command("--function mine.py:first --cache run.json --save ./run.json")
    assert code == 2 and "is a cache" in error and not Path("run.json").exists()


def test_a_question_whose_options_name_letters_is_left_out_and_counted(command):
    Path("questions.csv").write_text(f"{QUESTIONS}Which two?,red,green,Both A and B,C\n")
    result = json.loads(command("--function mine.py:first --json")[1])
    assert (result["left_out"], result["calls"]) == ([2], 8)
    assert json.loads(command("--function mine.py:first --json --move-all")[1])["calls"] == 18


def test_the_first_question_and_its_answer_are_shown_before_any_call_and_json_stays_whole(command):
    code, out, err = command("--function mine.py:first --json")
    assert code == 0 and json.loads(out)["calls"] == 8
    shown = "  Which?\n  A. red\n  B. green\n  C. blue\nIts right answer: B. green\n"
    assert 0 <= err.find(shown) < err.find("thinking")


def test_the_first_prompt_of_a_model_follows_its_template(command, stand_in_scorer):
    _, out, err = command(r"--model some/model --template 'Q: {question}\n{options}\nBest:' --dry-run --json")
    assert json.loads(out)["calls"] == 8 and not stand_in_scorer
    assert "  Q: Which?\n  A. red\n  B. green\n  C. blue\n  Best:\nIts right answer: B. green" in err


def test_a_file_whose_answers_were_not_found_says_so(command):
    Path("questions.csv").write_text("story line,question,A,B,solution\nIt rains.,Which?,wet,dry,A\n")
    assert "No right answer was read" in command("--function mine.py:first --dry-run")[2]
    err = command("--function mine.py:first --dry-run --answer-column solution --passage-column 'story line'")[2]
    assert "  It rains.\n\n  Which?\n  A. wet\n  B. dry\nIts right answer: A. wet" in err


def test_the_line_in_a_refusal_can_be_pasted(command):
    Path("questions.csv").write_text("Nr,question,Wahl 1,Wahl 2,Lösung\n1,Was ist rot?,Venus,Mars,B\n")
    code, _, err = command("--function mine.py:first")
    assert code == 2 and "thinking" not in err
    line = err.partition("This reading fits every row")[2].splitlines()[1]
    code, _, err = command(f"--function mine.py:first {line}")
    assert code == 0 and "  Was ist rot?\n  A. Venus\n  B. Mars\nIts right answer: B. Mars" in err
