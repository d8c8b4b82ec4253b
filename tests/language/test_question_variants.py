"""A file of questions with an empty cell or a title is read rightly, or refused with the cause."""

import pytest

from permlab import read_questions
from support import refused

ROWS = "Which is a fruit?,stone,pear,iron,B\nWhich is wet?,water,sand,ash,A\nWhich flies?,cow,pig,crow,C\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="a.csv"):
        (tmp_path / name).write_text(text)
        return read_questions(tmp_path / name)

    return read


def test_a_question_may_be_empty_only_beside_a_passage(read):
    with refused("row 2 has no question"):
        read(ROWS.replace("Which is wet?", ""))
    lines = '{"question": "Who?", "options": ["a", "b"]}\n{"question": "", "options": ["a", "b"]}\n'
    with refused("row 2 has no question"):
        read(lines, "a.jsonl")
    assert read(lines.replace('"",', '"", "passage": "It is",'), "a.jsonl").contexts == ["Who?", "It is"]


def test_an_answer_may_be_empty_without_a_header(read):
    assert read(ROWS.replace(",B\n", ",\n")).answers == [None, 0, 2]
    assert read(ROWS.replace(",A\n", ",\n")).answers == [1, None, 2]
    with refused("option's letter .see row 2"):
        read(ROWS.replace("ash,A", "A,"))


def test_a_title_with_a_comma_is_named_as_the_cause(read):
    with refused("If the first row is a title, delete it"):
        read(f"Quiz, week 3\n{ROWS}")


def test_an_answer_may_have_its_letter_and_its_text(read):
    text = "question,A,B,answer\nWhich is wet?,sand,water,B) water\nWhich flies?,crow,pig,A. crow\n"
    assert read(text).answers == [1, 0]
    with refused("names none of its options"):
        read(text.replace("B) water", "A) water"))


def test_quotes_between_tabs_need_no_quoting(read):
    text = 'question\tA\tB\tanswer\n"Hi" means?\thello\t"bye"\tA\nA 5" disk is?\tnew\told\tB\n'
    quiz = read(text, "a.tsv")
    assert (quiz.contexts, quiz.lists) == (['"Hi" means?', 'A 5" disk is?'], [["hello", '"bye"'], ["new", "old"]])
    with refused("a quote in row 2"):
        read(text.replace("\t", ","))
