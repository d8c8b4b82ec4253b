"""Keys, tokens and passwords never reach a cache, a saved result or a report. All those below are made up."""

import json

import pytest

from permlab import load_order_effect, order_effect

MIXED = "Zq7" + "x4Lm" * 8
LEAKS = [
    ("401 for url: https://chat.example/v1/ask?key={}&alt=json", "plainword"),
    ("Max retries exceeded with url: /v1/ask?alt=json&code={} (Caused by timeout)", "plainword"),
    ("redirected to https://a.example/?next=%2Fask%3Fkey%3D{}", "plainword"),
    ("cannot reach https://ann:{}@chat.example/v1", "p@ss-word"),
    ("cannot reach https://ann:{}@chat.example/v1", "pass/word"),
    ("cannot reach https://{}@chat.example/v1", "plainword"),
    ("Authorization: Basic {}", "YW5uOnB3"),
    ("Invalid header value b'Bearer {}\\n'", "plainword"),
    ("headers were {{'x-api-key': '{}', 'accept': '*/*'}}", "two words"),
    ('the body was "{{\\"access_token\\": \\"{}\\"}}"', "plainword"),
    ("Client(token={}, retries=2) failed", "plainword"),
    ("Cookie: session={}", "plainword"),
    ("Incorrect API key provided: {}", "plainword"),
    *[("refused {}", prefix + MIXED) for prefix in ("sk-proj-", "sk-ant-api03-", "hf_", "AIza", "ghp_", "")],
    ("refused {}", "AKIA" + "ABCDEFGH" * 2),
    ("refused {}", "eyJhbGciOi.eyJzdWIi.c2lnbmVk"),
    ("refused {}", "from the environment"),
    ("refused {}", "from%20the%20environment"),
    ("refused {}", "from a variable"),
    ("a long page " * 332 + "{}", "from the environment"),
]


def everything_written(ask, tmp_path, lists=(("x", "y"),), **options):
    effect = order_effect(ask, lists, cache=tmp_path / "cache.jsonl", **options)
    effect.save(tmp_path / "effect.json"), effect.save(tmp_path / "effect.html")
    return "\n".join([str(effect), *(file.read_text(encoding="utf-8") for file in tmp_path.iterdir())])


@pytest.mark.parametrize(("message", "secret"), LEAKS, ids=range(len(LEAKS)))
def test_a_key_in_an_error_or_in_an_unusable_reply_is_hidden(message, secret, tmp_path, monkeypatch):
    monkeypatch.setenv("CHAT_KEY", "from the environment")
    token, text = "from a variable", message.format(secret)

    def ask(items):
        if items[0] == "x" and token:
            raise ConnectionError(text)
        return text

    written = everything_written(ask, tmp_path)
    assert secret[:8] not in written and secret[-8:] not in written
    assert f"ConnectionError: {message[:3]}" in written


@pytest.mark.parametrize(
    "message",
    ["HTTP Error 429: Too Many Requests", "no reply from https://chat.example/v1/models/gpt-4o-2024-08-06 in 60 s"],
)
def test_the_rest_of_an_error_stays(message, tmp_path):
    def ask(items):
        raise OSError(message)

    assert f"OSError: {message}" in everything_written(ask, tmp_path)


def test_a_key_in_a_value_an_item_a_context_or_a_name_is_hidden_and_answers_stay_apart(tmp_path):
    def ask(items, context):
        return f"failed: https://chat.example/?key={items[0]}"

    keys = [f"sk-{MIXED}1", f"sk-{MIXED}2"]
    options = {"contexts": [{"api_key": MIXED}], "name": f"https://ann:{MIXED}@chat.example", "returns": "value"}
    for _ in range(2):
        assert MIXED not in everything_written(ask, tmp_path, [keys], **options)
        effect = load_order_effect(tmp_path / "effect.json")
        assert effect.flip_rate == 1
    assert effect.cached == 2 + 10  # with the repeated calls


def test_a_key_in_a_result_that_was_saved_earlier_is_not_passed_on(tmp_path):
    stored = json.loads(order_effect(lambda items: 1 / 0, [["x", "y"]]).to_json())
    stored["lists"][0]["calls"][0]["detail"] = "HTTPError: https://chat.example/?key=plainword"
    (tmp_path / "effect.json").write_text(json.dumps(stored))
    assert "plainword" not in load_order_effect(tmp_path / "effect.json").to_html()


@pytest.mark.parametrize("threads", [1, 2])
def test_a_key_that_the_function_holds_is_hidden_in_its_replies_and_a_harmless_word_is_not(threads, tmp_path):
    api_key, answer_key = MIXED, "positive review"

    def ask(items):
        return {"label": answer_key, "api_key": api_key} if items[0] == "x" else f"Error: {api_key} is invalid"

    written = everything_written(ask, tmp_path, returns="value", threads=threads)
    assert MIXED not in written and answer_key in written


@pytest.mark.parametrize("key", [MIXED, "3f2b8c1e-9a4d-4e7b-b1c2-5d6e7f8a9b0c"])
def test_a_value_that_calls_something_a_key_does_not_show_it(key, tmp_path):
    replies = {"x": f"Error: Invalid key {key}", "y": "The key model is gpt-4o-mini-2024-07-18"}
    written = everything_written(lambda items: replies[items[0]], tmp_path, returns="value")
    assert key not in written and replies["y"] in written
