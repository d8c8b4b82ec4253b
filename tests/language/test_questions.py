"""One set of questions, in the forms in which people save it."""

import json
import re

import pandas as pd
import pytest

from permlab import PermlabError, read_questions
from permlab.language import Questions, refers_to_others
from permlab.language.question_files import columns
from permlab.userdata import limits
from support import refused

WANTED = Questions([["Venus", "Mars", "Pluto"], ["1,5", "007"]], ["Which is red?", "Which is larger?"], [1, 0])
TWO = {"question": "q", "options": ["a", "b"]}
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
    "numpy.csv": "question,options,answer\nWhich is red?,['Venus' 'Mars' 'Pluto'],B\n"
    "Which is larger?,\"['1,5'\n '007']\",A\n",
    "lines in a cell.csv": 'question,options,answer\nWhich is red?,"A) Venus\nB) Mars\nC) Pluto",B\n'
    'Which is larger?,"A) 1,5\nB) 007",A\n',
    "typed.csv": "# My quiz, part 1\rquestion, answer, A, B, C,\rWhich is red? , b., Venus, Mars, Pluto,\r"
    'Which is larger?, Option A, "1,5", 007\rWritten in May\r',
    "joined.csv": "question,A,B,C,answer\nWhich is red?,Venus,Mars,Pluto,B\n"
    'question,A,B,C,answer\nWhich is larger?,"1,5",007,,A\n',
    "gap.csv": 'question,A,B,C,D,answer\nWhich is red?,Venus,,Mars,Pluto,2\nWhich is larger?,"1,5",007,,,0\n',
    "joined.jsonl": '{"question": "Which is red?", "options": ["Venus", "Mars", "Pluto"], "answer": "B"}\n'
    '{"Prompt": "Which is larger?", "choices": ["1,5", "007", null], "label": ["A"]}',
    "dashes.json": json.dumps(
        [
            {"input": "\n- ".join([f"{text}\nOptions:", *each]), "target": each["AB".index(key)]}
            for text, each, key in ROWS
        ]
    ),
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


@pytest.fixture
def read(tmp_path):
    """Reads a text as CSV, or a list of records as JSON Lines."""

    def read(content, name=None, **columns):
        file = tmp_path / (name or ("a.csv" if isinstance(content, str) else "a.jsonl"))
        file.write_bytes((content if isinstance(content, str) else "\n".join(map(json.dumps, content))).encode())
        return read_questions(file, **columns)

    return read


def test_a_workbook_is_read(tmp_path):
    rows = [[text, *options, *[None] * (3 - len(options)), key] for text, options, key in ROWS]
    pd.DataFrame(rows, columns=["Question", "A", "B", "C", "Answer"]).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_questions(tmp_path / "a.xlsx") == WANTED


def test_a_workbook_gives_its_cells_as_the_sheet_shows_them(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["question", *"ABCDEF"])
    book.active.append(["Which?", 0.5, 0.125, 1234.1, pd.Timestamp("2020-01-02").date(), True, 0.5])
    for cell, form in {"B2": "0%", "C2": "0%", "D2": "#,##0.00"}.items():
        book.active[cell].number_format = form
    book.save(tmp_path / "a.xlsx")
    assert read_questions(tmp_path / "a.xlsx").lists == [["50%", "13%", "1,234.10", "2020-01-02", "TRUE", "0.5"]]


def test_a_number_that_may_be_the_text_or_the_label_of_an_option_is_not_guessed(read):
    table = "question,option 1,option 2,option 3,answer\n1+1?,2,3,1,2\n"
    with refused(r"several ways \(text, from-1\).*--answers-as text or --answers-as from-1"):
        read(table)
    assert [read(table, answers_as=form).answers for form in ("text", "from-1")] == [[0], [1]]
    assert read(f"{table}2+2?,4,5,6,1").answers == [1, 0]  # Here the data rules out the text.
    assert read(f"{table}2+2?,4,5,6,4").answers == [0, 0]


def test_a_letter_that_may_be_the_text_of_an_option_is_not_guessed(read):
    with refused("several ways"):
        read("question,A,B,C,answer\nWhich blood group?,B,A,O,A\n")


def test_a_second_column_of_answers_decides_or_contradicts(read):
    record = {"question": "Which?", "options": ["red", "green", "blue"], "answer": 1}
    assert read([record | {"answer_key": "A"}]).answers == [0]
    assert read([record | {"answer": "B", "label": "colours"}]).answers == [1]
    with refused("'answer' and 'gold' could both hold the answers"):
        read([record | {"gold": "C"}])
    assert read([record | {"gold": "C"}], answer_column="gold").answers == [2]


def test_a_tie_of_a_pair_and_the_hidden_answers_of_a_test_set_are_no_answers(read):
    pair = {"prompt": "Greet.", "response_a": "Hello.", "response_b": ""}
    found = read([pair | {"winner": "tie (bothbad)"}, pair | {"winner": "model_a"}])
    assert (found.lists[0], found.answers) == (["Hello.", ""], [None, 0])
    assert read([{"goal": "Greet.", "sol1": "Wave.", "sol2": "Hide.", "label": -1}]).answers == [None]


def test_letters_are_taken_off_so_that_none_of_these_stays_in_place(read):
    found = read([{"question": "Who?", "options": ["(A)Bo", "(B)Ada", "(C)None of these"]}])
    assert [refers_to_others(option) for option in found.lists[0]] == [False, False, True]


def test_scores_may_be_texts_and_numbers_may_be_options(read):
    for field in ("target_scores", "options"):
        assert read([{"input": "q", field: {"red": "0", "blue": "1"}}]) == Questions([["red", "blue"]], ["q"], [1])
    assert read([{"input": "q", "options": {"A": 0, "B": 1}}]) == Questions([["0", "1"]], ["q"], [None])
    assert read([{"input": "q", "target_scores": {"A": 0, "B": 1}}]) == Questions([["A", "B"]], ["q"], [1])


def test_scored_options_survive_the_nulls_that_parquet_adds(tmp_path):
    records = [{"input": "q", "target_scores": {f"wrong {n}": 0, f"right {n}": 1}} for n in range(2)]
    pd.DataFrame(records).to_parquet(tmp_path / "a.parquet")
    found = read_questions(tmp_path / "a.parquet")
    assert list(map(len, found.lists)) == [2, 2] and found.answer_texts == ["right 0", "right 1"]


def test_initials_are_not_taken_for_letters(read):
    lists = [["A. Lincoln", "B. Franklin"], ["Bonn", "Bern"], ["B. Obama", "A. Merkel"]]
    assert read([{"question": "Which?", "options": options} for options in lists]).lists == lists


def test_a_passage_above_a_list_of_questions_belongs_to_each(read):
    document = {"article": "It rains.", "questions": [{"question": f"{n}?", "options": ["x", "y"]} for n in "ab"]}
    assert read(json.dumps(document), "a.json").contexts == ["It rains.\n\na?", "It rains.\n\nb?"]


def test_named_columns_replace_the_guess(read):
    table = "context,question,A,B,good,bad,answer\nIt rains.,Which?,x,y,wet,dry,A\n"
    assert read(table) == Questions([["x", "y"]], ["It rains.\n\nWhich?"], [0])
    assert read(table, passage_column="", answer_column="") == Questions([["x", "y"]], ["Which?"], [None])
    named = read(table, question_column="Context", option_columns=["bad", "good"], answer_column="good")
    assert named == Questions([["dry", "wet"]], ["It rains."], [1])
    assert named.reading == (
        "The question is in 'context'; the options in 'bad' and 'good'; the answer in 'good'. "
        "Not read: 'question', 'A', 'B' and 'answer'."
    )


def pasted(read, content, line):
    """The questions that one of the lines for Python in a refusal gives."""
    with pytest.raises(PermlabError) as refusal:
        read(content)
    arguments = re.findall(r"(?m)^  (\w+_column=.*)", str(refusal.value))[line]
    return read(content, **eval(f"dict({arguments})"))


def test_a_refusal_lists_the_fields_and_its_line_reads_the_file(read):
    records = [{"id": 1, "frage": text, "auswahl": options, "richtig": key} for text, options, key in ROWS]
    with refused(r"'id' \(1\), 'frage' \(Which is red\?\), 'auswahl' .*, 'richtig' \(B\)"):
        read(records)
    assert pasted(read, records, 0) == WANTED


def test_a_family_of_columns_is_offered_without_its_neighbours(read):
    table = "nr,question,kind,pick_a,pick_b,pick_c,key,score\n"
    table += 'a7,Which is red?,x,Venus,Mars,Pluto,B,9\nb7,Which is larger?,y,"1,5",007,,A,9\n'
    assert pasted(read, table, 0) == WANTED


@pytest.mark.parametrize(
    "content",
    [
        [{"history": "Why?", "ref_A": "x", "ref_B": "y", "score_A": 3, "score_B": 5, "labels": n} for n in (0, 1)],
        [{"question": "Is it?", "title": "T", "answer": True, "passage": "It is."}],
        [{"frage": "Which?", "auswahl": ["x", "y", "z"], "mine": "A", "yours": "B"}],
        [{"frage": "Which?", "auswahl": ["x", "y"], "richtig": key} for key in "A" * 150 + "C"],
        "Which is red?,Venus,Mars,astronomy,1\nWhich is wet?,water,sand,physics,0\n",
    ],
    ids=["1 means the first", "no options", "two answers", "a late row does not fit", "no header"],
)
def test_a_refusal_gives_placeholders_unless_one_reading_fits(content, read):
    with refused("--question-column QUESTION --option-column FIRST --option-column SECOND --answer-column ANSWER"):
        read(content)


def test_a_table_with_unknown_names_is_read_with_or_without_a_header(read):
    rows = 'Which is red?,Venus,Mars,Pluto,1\nWhich is larger?,"1,5",007,,0\n'
    for header, names in (("", [f"column {n}" for n in range(1, 6)]), ("F,x,y,z,R\n", list("FxyzR"))):
        found = read(header + rows, question_column=names[0], option_columns=names[1:4], answer_column=names[4])
        assert found == WANTED


def test_answers_are_not_accepted_as_options(read):
    with refused("repeat one text"):
        read([{"question": "Which?", "keys": ["B", "A", "B"]}], option_columns="keys")
    for key in ("B", "Mars", "1"):
        with refused("'label' seems to hold the answers"):
            read(f"question,x,y,label\nRed?,Venus,Mars,{key}", option_columns=["x", "y", "label"])
    numbers = read("question,x,y,label\n1+1?,10,3,2", option_columns=["x", "y", "label"], answer_column="label")
    assert numbers.answers == [2]


STORY = "Ada left her hat at the station."


@pytest.mark.parametrize("name", ["text", "narrative", "input", "sentence", "hint", "support"])
def test_a_passage_is_read_under_its_usual_names(name, read):
    assert read([TWO | {name: STORY}]).contexts == [f"{STORY}\n\nq"]


def test_a_long_text_that_is_not_read_is_asked_about(read):
    records = [TWO | {"context": "Monday", "source_text": ""}] * 150 + [TWO | {"context": "May", "source_text": STORY}]
    assert pasted(read, records, 0).contexts[-1] == f"May\n\n{STORY}\n\nq"
    assert pasted(read, records, 1).contexts[-1] == "May\n\nq"
    assert pasted(read, [TWO | {"scene": STORY}], 1).contexts == ["q"]
    with refused("the long text in 'text'"):  # As a passage, it would give the answer away.
        read([TWO | {"question": "Where is the hat?", "text": "Where is the hat? The answer is b."}])


def test_what_is_no_part_of_a_prompt_is_only_named(read):
    found = read([TWO | {"question": f"{STORY} Why?", "sent1": STORY, "Explanation": "So it is.", "hash": "f" * 64}])
    assert found.reading.endswith("Not read: 'sent1', 'Explanation' and 'hash'.")


@pytest.mark.parametrize("word", ["sol", "choice", "output_"])
def test_the_names_of_a_pair_do_not_say_where_its_answers_begin(word, read):
    table = f"goal,{word}1,{word}2,label\nGreet.,Hide.,Wave.,1\n"
    with refused(r"several ways \(from-0, from-1\)"):
        read(table)
    assert [read(f"{table}Go.,Walk.,Run.,{key}").answers for key in "02"] == [[1, 0], [0, 1]]


def test_numbered_options_are_counted_as_they_are_named(read):
    assert read("question,option 1,option 2,option 3,answer\nq,x,y,z,1\nq,x,y,z,2").answers == [0, 1]
    assert read("ctx,ending0,ending1,ending2,label\nq,x,y,z,1\nq,x,y,z,2").answers == [1, 2]


@pytest.mark.parametrize("cell", [["stone", "iron"], [{"role": "user", "content": "Hi"}]])
@pytest.mark.parametrize("names", [("chosen", "rejected"), ("response_a", "response_b")])
def test_a_list_is_not_one_option_in_any_format(cell, names, read):
    records = [{"prompt": "q", names[0]: "pear", names[1]: cell}]
    for content in (records, pd.DataFrame(records).to_csv()):
        with refused(f"'{names[1]}' in row . holds a list"):
            read(content)


def test_a_cell_that_only_looks_like_a_list_stays_text(read):
    assert read("question,A,B\nq,['a'],['b']").lists == [["['a']", "['b']"]]
    assert read("prompt,chosen,rejected\nq,[0],['b']\nr,[1],no").lists == [["[0]", "['b']"], ["[1]", "no"]]


def test_an_article_may_have_several_questions(read):
    race = {"answers": ["B", "A"], "options": WANTED.lists, "questions": WANTED.contexts, "article": STORY, "id": "1"}
    wanted = Questions(WANTED.lists, [f"{STORY}\n\n{question}" for question in WANTED.contexts], WANTED.answers)
    assert read([race]) == read(pd.DataFrame([race]).to_csv()) == wanted
    with refused("fewer than two options|which columns hold the options"):
        read([race | {"options": WANTED.lists[:1]}])


def test_a_table_without_a_header_keeps_a_first_question_whose_options_look_like_names(read):
    rows = "What does a model read?,input,label,answer,A\nWhich is second?,A,B,C,B\n"
    assert read(rows).answers == read(f"0,1,2,3,4\n{rows}").answers == [0, 1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no question"),
        ("question,A,B\n", "holds no question"),
        ([TWO, [1]], "row 2 is not an object"),
        ([{}], "Give each question the fields"),
        ([TWO, TWO | {"options": ["a"]}], "row 2 has fewer than two options"),
        ([TWO, {"options": ["a", "b"]}], "row 2 has no question"),
        ([TWO | {"question": ["q"]}], "'question' in row 1 holds a list"),
        ([TWO | {"answer": ["A", "B"]}], "in row 1 names none of its options"),
        ([{"train": [TWO], "test": [TWO]}], "several lists, under 'train' and 'test'"),
        ([{"input": "q", "target_scores": {"a": 1, "b": 1, "c": 0}}], "highest score to several options"),
        ([{"input": "q\n(A) x\n(B) y"}, {"input": "q (A) x (B) y"}], "options are inside the text.*row 2"),
        ([{"input": "q", "target_scores": {"a": "n/a", "b": 1}}], "row 1 has the score 'n/a'"),
        ([{"input": "q", "target_scores": {"a": float("nan"), "b": 1}}], "row 1 has the score 'nan'"),
        ([{"input": "q", "target_scores": {key: None, "b": 1, "c": 0}} for key in "xy"], "has the score 'None'"),
        ("question,A,B,D,answer\nq,x,y,z,B", "'D' may be an option"),
        ("topic,A,B\nq,x,y", "too few names of columns that permlab knows"),
        ("question,A,B,answer\nq,x,y,C", "'C' in row 2 names none of its options"),
        ("question,A,B,answer\nq,x,y,A\nq,x,y,z,A", "row 3 has 5 cells"),
        ("question,A,B,C,answer\nq,red,blue,grey,A\nq,red,blue,B", "row 3 has no cell for 'answer'"),
        ('question,A,B\nq,x,"y\nq,x,y\n', "quote"),
        ("question,A,A,answer\nq,x,y,A", "several columns are named 'A'"),
        ("question,A,B,output 1,output 2\nq,x,y,z,w", "the options may be in"),
        ("Question,Correct Answer,Incorrect Answers\nq,x,y; z", "which columns hold the options"),
        ("1,Name a fruit.,stone,pear,B\n2,Name a metal.,iron,pear,A", "may not be in its first column"),
        ("It rains.,What is it?,wet,dry,A\n", "may not be in its first column"),
        (
            "It rains.,Describe it.,wet,dry,A\nIt is hot.,Describe it.,wet,dry,B\n" * 15,
            "may not be in its first column",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_read_gets_its_cause(content, cause, read):
    with refused(f"in a.(csv|jsonl): .*{cause}"):
        read(content)


def test_a_named_column_must_exist_and_be_named_once(read):
    with refused("no column is named 'text'.*'question'.*'options'"):
        read([TWO], question_column="text")
    with refused("named twice"):
        read("question,A,B\nq,x,y", option_columns=["A", "a"])


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.jsonl.gz", "a.parquet"])
def test_each_format_has_a_limit_on_its_size_when_unpacked(name, tmp_path, monkeypatch):
    """The Parquet file holds its one long question once, so only the repeats take it past the limit."""
    table, file = pd.DataFrame([{"question": "long " * 2000, "A": "x", "B": "y"}] * 150), tmp_path / name
    writers = {".csv": table.to_csv, ".parquet": table.to_parquet}
    writers.get(file.suffix, lambda file: table.to_json(file, orient="records", lines=True))(file)
    assert len(read_questions(file).lists) == 150
    monkeypatch.setattr(limits, "MAX_MEGABYTES", 1)
    with refused("MB.*the limit is 1;"):
        read_questions(file)


def test_the_number_of_rows_has_a_limit(read, monkeypatch):
    monkeypatch.setattr(columns, "MAX_ROWS", 2)
    for content in ([TWO] * 3, [{"name": "toy", "examples": [TWO] * 3}]):
        with refused("3 rows, and the limit is 2"):
            read(content)
