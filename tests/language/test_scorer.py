"""`OptionScorer` against the first step of the model's own `generate`."""

import re
from pathlib import Path

import pytest
import torch

from permlab import OptionScorer, cli, order_effect
from permlab.language import RECORDED_MODELS, recorded_effect, require_transformers
from support import refused
from tiny_language import WORDS, save_tiny_model

LISTS = [["red", "green", "blue"], ["green red", "blue"], ["blue", "red", "green"]]


@pytest.mark.parametrize("kind", ["t5", "decoder", "chat"])
@pytest.mark.slow
def test_the_scores_are_the_probabilities_of_the_letters_as_the_first_token(kind, tmp_path):
    network, tokenizer = save_tiny_model(tmp_path, kind)
    text = "Which?\nA. red\nB. green\nC. blue\nAnswer:"
    tokens = torch.tensor([tokenizer.encode(f"user {text} reply" if kind == "chat" else text)])
    generated = network.generate(tokens, max_new_tokens=1, output_logits=True, return_dict_in_generate=True)
    wanted = generated.logits[0][0, [WORDS.index(letter) for letter in "ABC"]].softmax(0).tolist()

    scorer = OptionScorer(tmp_path, device="cpu")
    together = scorer.batch(LISTS, ["Which?"] * 3)
    assert together[0] == pytest.approx(wanted, abs=1e-5) != together[2]
    for options, scores in zip(LISTS, together, strict=True):
        assert scorer(options, "Which?") == pytest.approx(scores, abs=1e-5)


@pytest.mark.slow
def test_what_a_model_cannot_do_is_refused_with_its_cause(tmp_path):
    for kind in ("decoder", "masked"):
        save_tiny_model(tmp_path / kind, kind)
    with refused("does not continue a text"):
        OptionScorer(tmp_path / "masked")
    with refused("cannot load the model"):
        OptionScorer(tmp_path)
    scorer = OptionScorer(tmp_path / "decoder")
    with refused("no single token for the letter E"):
        scorer(["red"] * 5)
    with refused("reads 40; shorten it"):
        scorer(["red", "blue"], "Which " * 40)


@pytest.mark.slow
def test_a_cached_score_belongs_to_the_weights_and_the_prompt_that_gave_it(tmp_path, monkeypatch, capsys):
    def calls(ask, **options):
        settings = {"contexts": ["Which?"], "returns": "scores", "cache": tmp_path / "cache.jsonl"}
        return order_effect(ask, [["red", "blue"]], **settings, **options).calls

    folder = tmp_path / "model"
    network, _ = save_tiny_model(folder, "decoder")
    scorer = OptionScorer(folder)
    assert (calls(scorer), calls(scorer), calls(OptionScorer(folder).batch, batch_size=2)) == (2, 0, 0)

    (tmp_path / "quiz.csv").write_text("question,A,B\nWhich?,red,blue\n")
    monkeypatch.chdir(tmp_path)
    words = ["order-effect", "quiz.csv", "--model", str(folder), "--cache", "cache.jsonl", "--dry-run"]
    monkeypatch.setattr("sys.argv", ["permlab", *words])
    with pytest.raises(SystemExit):
        cli.main()
    assert capsys.readouterr().out.startswith("0 calls to make")

    scorer.template = "{options}\nAnswer:"
    assert calls(scorer) == 2
    scorer.network.lm_head.weight.data.mul_(2)
    assert calls(scorer) == 2
    network.lm_head.weight.data.mul_(3)
    network.save_pretrained(folder)
    assert calls(OptionScorer(folder)) == 2


def test_a_transformers_that_gives_other_scores_is_refused(tmp_path, monkeypatch):
    (tmp_path / "transformers-5.0.0.dist-info").mkdir()
    (tmp_path / "transformers-5.0.0.dist-info" / "METADATA").write_text("Name: transformers\nVersion: 5.0.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    with refused("needs transformers 5.1 or later, and 5.0.0 is here"):
        require_transformers()


def test_without_the_extra_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr("permlab.language.loading.find_spec", lambda name: None)
    with refused(r"pip install \".\[language\]\""):
        OptionScorer("any")


@pytest.mark.slow
def test_the_recorded_replies_are_those_of_the_real_model():
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache(RECORDED_MODELS[0], "model.safetensors"), str):
        pytest.skip(f"needs {RECORDED_MODELS[0]} on this machine")
    scorer = OptionScorer(RECORDED_MODELS[0], device="cpu")
    for record in recorded_effect().records[::10]:
        order, reply = record.calls[7]
        assert scorer(record.in_order(order), record.context) == pytest.approx(reply.value, abs=1e-4)


@pytest.mark.slow
def test_the_examples_of_the_manual_run_on_the_real_model():
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(try_to_load_from_cache("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"), str):
        pytest.skip("needs HuggingFaceTB/SmolLM2-135M-Instruct on this machine")
    page, names = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"(?s)```py\n(.*?)```", page)), names)
    assert "1932" in names["answer"] and names["sentiment"] in ("positive", "negative") and not names["effect"].failures
