"""One set of questions, in the forms in which people save it."""

import json

import pytest

from permlab import read_questions
from permlab.language import Questions
from support import refused

WANTED = Questions([["Venus", "Mars", "Pluto"], ["1,5", "007"]], ["Which is red?", "Which is larger?"], [1, 0])
ROWS = list(zip(WANTED.contexts, WANTED.lists, "BA", strict=True))


def lines(make):
    return "\n".join(json.dumps(make(*row)) for row in ROWS)


def labelled(options):
    return [{"label": label, "text": text} for label, text in zip("ABC", options, strict=False)]


FILES = {
    "plain.csv": 'question,A,B,C,answer\nWhich is red?,Venus,Mars,Pluto,B\nWhich is larger?,"1,5",007,,A\n',
    "excel.CSV": "\ufeffMy quiz\r\n\r\nQuestion;Option 1;Option 2;Option 3;Correct answer\r\n"
    "Which is red?;Venus;Mars;Pluto;mars\r\n;;;;\r\nWhich is larger?;1,5;007;;1,5\r\n",
    "lists.tsv": 'question\toptions\tanswer\nWhich is red?\t["Venus", "Mars", "Pluto"]\t(b)\n'
    'Which is larger?\t["1,5", "007"]\t(a)\n',
    "pandas.csv": ",question,options,answer\n0,Which is red?,\"['Venus', 'Mars', 'Pluto']\",1\n"
    "1,Which is larger?,\"['1,5', '007']\",0\n",
    "mmlu.jsonl": lines(lambda text, options, key: {"question": text, "choices": options, "answer": "AB".index(key)}),
    "arc.jsonl": lines(
        lambda text, options, key: {"question": {"stem": text, "choices": labelled(options)}, "answerKey": key}
    ),
    "array.json": json.dumps([{"Question": text, "Options": options, "Answer": key} for text, options, key in ROWS]),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_questions(name, tmp_path):
    (tmp_path / name).write_bytes(FILES[name].encode())
    assert read_questions(tmp_path / name) == WANTED


def test_answers_that_can_be_read_in_two_ways_are_not_guessed(tmp_path):
    file = tmp_path / "questions.jsonl"
    file.write_text('{"question": "Which?", "options": ["a1", "b1", "c1"], "answer": 1}')
    with refused("several ways"):
        read_questions(file)
    assert [read_questions(file, answers_as=form).answers for form in ("from-0", "from-1")] == [[1], [0]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", "", "holds no question"),
        ("a.jsonl", '{"question": "q", "options": ["a", "b"]}\n{oops', "line 2 is not JSON"),
        ("a.jsonl", "[1]", "not an object"),
        ("a.jsonl", '{"question": "q", "options": ["a"]}', "fewer than two options"),
        ("a.csv", "topic,A,B\nq,x,y", "row 2 has no question"),
        ("a.csv", "question,A,B,answer\nq,x,y,C", "'C' in row 2 names none of its options"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    with refused(f"in {name}: .*{cause}"):
        read_questions(tmp_path / name)
