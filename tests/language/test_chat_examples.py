"""The examples of docs/chat.md, against a stand-in on loopback whose habits are known."""

import re
from pathlib import Path

import pytest

from chat_stand_in import chat_server

PAGE = (Path(__file__).parents[2] / "docs" / "chat.md").read_text(encoding="utf-8")


def test_the_examples_find_the_habits_of_the_server(monkeypatch, tmp_path):
    chat, few_shot, judge = re.findall(r"(?s)```py\n(.*?)```", PAGE)
    names = {}
    with chat_server(monkeypatch) as server:
        monkeypatch.setenv("CHAT_URL", server.url), monkeypatch.setenv("CHAT_MODEL", "stand-in")
        monkeypatch.chdir(tmp_path)
        server.script = [(429, {"Retry-After": 0.01}, {})]
        exec(chat, names)
        assert (names["choices"].calls, names["choices"].failures, len(server.requests)) == (12, {}, 12 + 1)
        exec(chat, names)
        choices = names["choices"]
        assert (choices.calls, len(server.requests)) == (0, 12 + 1 + 8)  # 8 check the cache.
        assert (choices.by_position, choices.flip_rate) == ((1, 0, 0), 0.8) and choices.p_value < 0.05

        exec(few_shot, names)
        assert (names["few_shot"].flip_rate, names["few_shot"].accuracy) == pytest.approx((4 * 2 / 15, 0.5))

        exec(judge, names)
        assert (names["verdicts"].flip_rate, names["verdicts"].accuracy_by_position) == (1, (1, 0))
        assert names["fair_judge"](["x", "y"], "Any task") is None
        server.model = lambda prompt: "A" if "A. y" in prompt else "B"
        assert [names["fair_judge"](pair, "Any task") for pair in (["x", "y"], ["y", "x"])] == [1, 0]
