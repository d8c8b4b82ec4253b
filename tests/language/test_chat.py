"""`ChatModel`, against a stand-in on loopback."""

import json
import traceback

import pytest

from chat_stand_in import chat_server
from permlab import ChatModel, PermlabError, cli, order_effect
from permlab.language.chat_letters import chosen_position
from support import refused

KEY = "correct horse battery"
"""Nothing in its shape shows that it is a key."""
OPTIONS = ["A dog", "Vitamin C", "None of these", "fern"]


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with chat_server(monkeypatch) as found:
        yield found


REPLIES = {
    "A": [
        "A",
        "a.",
        "(A) is my answer.",
        "A is correct.",
        "A. A dog",
        "The answer is A because dogs bark.",
        "A\nDogs bark.",
    ],
    "B": [
        *("Answer: B", "**Answer:** B", "answer: b", "Answer:\nB", "B) Vitamin C", "I think it's B.", r"\boxed{B}"),
        *("B. Vitamin C", "A is wrong. B is right.", "It is B, not C.", "The answer is B, I think.", "I'm sure: B"),
        *("A could fit, and so could D, but the answer is B.", "I choose option B.", "The answer is (B)."),
        *("(b) vitamin C", "Response B", "Response B is better.", "If I must guess, the answer is B."),
        *("I thought about it and the answer is B.", "The one I would choose is B."),
        "If the answer is A, dogs are plants. So the answer is B.",
        "The answer is B.\nA. Dogs bark.\nD. Ferns are plants.",
    ],
    "C": [
        "A good answer is C.",
        "I would say C",
        "C) None of these",
        "Not A, but C.",
        "A dog barks, so the answer is C.",
    ],
    None: [
        *("", "I don't know.", "A good question!", "A dog", "A or B", "The answer is B or C.", "Answer: A, B"),
        *("Not A.", "The answer is not B.", "It contains vitamin D.", "E", "The answer is E, not A.", "B is wrong."),
        *(
            "The answer is B. No, the answer is C.",
            "A. A dog\nB. Vitamin C",
            "X-rays in the U.S.",
            "As an AI, I cannot.",
        ),
        *("I don't think the answer is B.", "(A) is wrong.", "A Labrador, I guess.", "The answer is a mystery."),
        *("The answer is B, or maybe C.", "Both B and D are right.", "Answer: A good dog", "Is it B? I cannot tell."),
        *("A: fern", "The answer is B. fern", "The answer is A. Wait, no, it's D.", "Response A is worse."),
        *("If the answer is A, then dogs are plants.", "Suppose the answer is D.", "You might think it is A."),
        "At first I thought the answer is A, but on reflection it is B.",
        "B. Many people think the answer is A, but dogs are no vitamins.",
        "One could say B, but A is also possible.",
    ],
}


@pytest.mark.parametrize(("reply", "letter"), [(each, letter) for letter in REPLIES for each in REPLIES[letter]])
def test_a_letter_is_read_out_of_a_sentence_or_there_is_no_answer(reply, letter):
    assert chosen_position(reply, OPTIONS) == (letter and "ABCD".index(letter))


def test_an_option_that_is_itself_a_letter_may_follow_its_own_letter():
    assert [chosen_position(reply, ["B", "A", "AB"]) for reply in ("A. B", "B. A", "C) AB")] == [0, 1, 2]


@pytest.mark.parametrize(
    ("content", "whole", "cut_off"),
    [("Hmm. Option A could be right", 0, None), ("B", 1, 1), ("(B) since", 1, 1), ("So the answer is B, as", 1, 1)],
)
def test_a_reply_that_was_cut_off_must_state_its_letter_or_begin_with_it(server, content, whole, cut_off):
    choices = [{"message": {"content": content}, "finish_reason": reason} for reason in ("stop", "length")]
    server.script = [(200, {}, {"choices": [choice]}) for choice in choices]
    ask = ChatModel("mine", server.url)
    assert [ask(["x", "y"]), ask(["x", "y"])] == [whole, cut_off]


def test_a_request_holds_only_the_model_and_the_prompt_unless_the_user_adds_more(server):
    assert ChatModel("mine", server.url)(["x", "y"], "Which?") == 0
    assert ChatModel("mine", server.url, api_key=KEY, temperature=0).read(["one", "two"], "Which?") == "one"
    plain, tuned = server.requests
    assert (plain["path"], sorted(plain["body"])) == ("/v1/chat/completions", ["messages", "model"])
    assert plain["body"]["messages"][0]["content"].startswith("Which?\nA. x\nB. y\n")
    assert (tuned["key"], tuned["body"]["temperature"]) == (f"Bearer {KEY}", 0)


@pytest.mark.parametrize(
    ("content", "position"),
    [
        (None, None),
        ("<think>The answer is A. Or not.</think>B", 1),
        ("<think>The answer is A", None),
        ([{"type": "text", "text": "B"}], 1),
    ],
)
def test_null_content_and_thoughts_are_no_answer(server, content, position):
    server.model = lambda prompt: content
    assert ChatModel("mine", server.url)(["x", "y"]) == position


def test_it_waits_as_the_server_asks(server):
    server.script = [(429, {"Retry-After": 1}, {}), *[(429, {"Retry-After": 0.01}, {})] * 3]
    effect = order_effect(ChatModel("mine", server.url), [["x"]])
    assert (effect.calls, effect.failures, len(server.requests)) == (1, {}, 5)
    assert server.requests[1]["time"] - server.requests[0]["time"] >= 1  # Its own first pause is half a second at most.


def test_the_key_is_in_no_error_reply_report_or_file(server, tmp_path):
    ask = ChatModel("mine", server.url, api_key=KEY)
    server.script, server.model = [(401, {}, {"error": {"message": f"{KEY} is unknown"}})] * 2, lambda _: f"Use {KEY}."
    with pytest.raises(PermlabError, match=r"401.*is unknown") as caught:
        ask(["x", "y"])
    effect = order_effect(ask.read, [list("xyz")], cache="cache.jsonl")
    effect.save("effect.json"), effect.save("effect.html")
    written = [repr(ask), str(effect), *traceback.format_exception(caught.value), repr(caught.value.__context__)]
    written += [file.read_text(encoding="utf-8") for file in tmp_path.glob("*.*")]
    assert effect.failures == {"raised": 1} and "Use [hidden]." in effect.to_json()
    assert KEY not in "".join(written) and server.requests[-1]["key"] == f"Bearer {KEY}"


def test_a_cache_notices_other_settings_and_another_model_but_not_another_key(server):
    def run(**options):
        ask = ChatModel("mine", server.url, **options)
        ask(["x"])  # Its connection is open before the run.
        return order_effect(ask, [list("wxyz")], cache="cache.jsonl")

    assert [run().calls, run(api_key=KEY).calls, run(temperature=1).calls] == [24, 0, 24]
    server.model = lambda prompt: "B"
    assert run().by_position == (0, 1, 0, 0)


def test_a_server_that_hangs_up_is_not_waited_for_in_every_call(server, monkeypatch):
    monkeypatch.setattr("permlab.language.chat._RETRIES", 1)
    server.model, server.handle_error = lambda prompt: 1 / 0, lambda *arguments: None
    effect = order_effect(ChatModel("mine", server.url), [list("xyz")])
    assert (effect.failures, len(server.requests)) == ({"raised": 6}, 6 + 1) and "check the address" in str(effect)


@pytest.mark.parametrize("url", ["", "127.0.0.1:8000/v1", "http://", "http://127.0.0.1:port/v1", 8000])
def test_a_bad_address_is_refused_and_does_not_become_the_default(server, url):
    with refused("url is no address"):
        ChatModel("mine", url)


def test_the_key_for_openai_does_not_go_to_a_url(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ChatModel("mine", server.url).reply("Hello")
    ChatModel("mine").reply("Hello")  # The stand-in is also the package's own address.
    assert [KEY in request["key"] for request in server.requests] == [False, True]


def test_the_command_takes_a_chat_model(server, tmp_path, monkeypatch, capsys):
    (tmp_path / "questions.csv").write_text("question,A,B,C,answer\nWhich?,red,green,blue,B\n")
    monkeypatch.setenv("CHAT_API_KEY", KEY)
    words = f"permlab order-effect questions.csv --chat mine --url {server.url} --threads 2 --json"
    monkeypatch.setattr("sys.argv", words.split())
    with pytest.raises(SystemExit) as stop:
        cli.main()
    out, err = capsys.readouterr()
    assert (stop.value.code, json.loads(out)["by_position"], json.loads(out)["calls"]) == (0, [1, 0, 0], 6)
    assert "Reply with only the letter" in err and KEY not in out + err
    assert {request["key"] for request in server.requests} == {f"Bearer {KEY}"}
