"""The examples of docs/retrieval.md that need a real model, and the figures that the page reports for them."""

import re
from pathlib import Path

import pytest

from permlab.diagnosis.lists import summary

pytestmark = pytest.mark.slow
PAGE = (Path(__file__).parents[2] / "docs" / "retrieval.md").read_text(encoding="utf-8")
PASSAGES, READER, RERANKER = re.findall(r"(?s)```py\n(.*?)```", PAGE)


def names_after(example, monkeypatch):
    from huggingface_hub import constants, try_to_load_from_cache

    model = re.search(r'from_pretrained\("(.*)"\)', example)[1]
    if not isinstance(try_to_load_from_cache(model, "model.safetensors"), str):
        pytest.skip(f"needs {model} on this machine")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    names = {}
    exec(PASSAGES + example, names)
    return names


def test_the_reader_finds_the_first_passage_best(monkeypatch):
    effect = names_after(READER, monkeypatch)["reading"]
    first, *later = (point.accuracy for point in effect.curve)
    assert (effect.calls, effect.failures, effect.p_value) == (120, {}, 0) and first > max(later)
    assert (first, effect.accuracy, effect.flip_rate) == pytest.approx((0.92, 0.56, 0.31), abs=0.03)


def test_the_reranker_shows_no_effect(monkeypatch):
    effect = names_after(RERANKER, monkeypatch)["reranking"]
    assert (effect.calls, effect.ranking_flip_rate, effect.ndcg, effect.ndcg_spread) == (120, 0, 1, 0)
    assert effect.spread < 1e-5 and summary.verdict(effect).startswith("No answer changed")
