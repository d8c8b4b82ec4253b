"""A tree of prefixes gives the scores of plain passes, and options side by side have no order, on any architecture."""

from itertools import chain, permutations

import pytest
import torch

from permlab import OptionScorer, audit, order_effect
from permlab.language import passes, prompt
from permlab.language.forward import tree_logits
from permlab.language.scorings import Scorings
from permlab.language.trees import SideBySide, Tree
from support import refused
from tiny_language import loaded, passes_of, tiny_network, word_tokenizer, words

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

QUESTION, OPTIONS = words(20, 0), [words(count, count) for count in (3, 9, 5, 1)]
ORDERS = list(permutations(OPTIONS))
ATTENDING = [
    *("llama", "gpt2", "mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma", "gemma2", "gemma3_text", "phi"),
    *("phi3", "gpt_neox", "gptj", "gpt_bigcode", "gpt_oss", "opt", "falcon", "olmo2", "cohere", "granite", "smollm3"),
    *("stablelm", "starcoder2", "deepseek_v3", "llama4_text", "glm4", "xglm"),
]
OTHERS = ["mpt", "bloom", "mamba", "rwkv", "jamba", "lfm2_moe", "qwen3_next", "recurrent_gemma", "bart", "openai-gpt"]
"""They have ALiBi, recurrent or convolutional layers, or positions of their own."""


def plain_scores(network, options, question=QUESTION):
    tokens = torch.tensor([word_tokenizer().encode(prompt(options, question))])
    with torch.no_grad():
        logits = network(input_ids=tokens, attention_mask=torch.ones_like(tokens), use_cache=False).logits
    return logits[0, -1, 3 : 3 + len(options)].softmax(0).tolist()


def assert_plain(scorer, orders=ORDERS, question=QUESTION):
    """Returns whether the last pass was one over a tree."""
    shapes = passes_of(scorer.network)
    scores = scorer.batch(orders, [question] * len(orders))
    scorer.batch(orders, [question] * len(orders))  # This time nothing needs a check.
    rows, length = shapes[-1]
    for options, found in list(zip(orders, scores, strict=True))[::-5]:
        assert found == pytest.approx(plain_scores(scorer.network, options, question), abs=1e-5)
    return rows == 1 and length > max(len(word_tokenizer().encode(prompt(each, question))) for each in orders)


@pytest.mark.sampled(every=7, rest="slow")
@pytest.mark.parametrize("architecture", ATTENDING + OTHERS)
def test_the_tree_is_exact_or_unused_and_parallel_scores_are_invariant_or_refused(architecture):
    network = tiny_network(architecture)
    assert assert_plain(loaded(OptionScorer, network)) == (architecture in ATTENDING)
    if architecture in OTHERS:
        with refused("cannot read the items side by side"):
            loaded(OptionScorer, network, scoring="parallel")
        return
    scorer = loaded(OptionScorer, network, scoring="parallel")
    wanted = dict(zip(OPTIONS, scorer(OPTIONS, QUESTION), strict=True))
    unsorted = Scorings(scorer._encoder, scorer._passes, scorer.template).side_by_side
    for order in ORDERS[3::5]:
        assert scorer(order, QUESTION) == [wanted[option] for option in order]
        with torch.inference_mode():
            assert unsorted(order, QUESTION).softmax(0).tolist() == pytest.approx(scorer(order, QUESTION), abs=1e-5)


LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
CHANGING = {
    "window": ("mistral", {"sliding_window": 60}),
    "window of some layers": ("gemma2", {"sliding_window": 60}),
    "longrope": ("phi3", {"original_max_position_embeddings": 60, "rope_parameters": LONG_ROPE}),
}


@pytest.mark.parametrize("is_stated", [True, False])
@pytest.mark.parametrize("case", CHANGING)
def test_a_network_that_changes_beyond_the_length_of_the_first_check_fools_nothing(case, is_stated, monkeypatch):
    if not is_stated:  # As for an architecture whose configuration has another name for its length.
        monkeypatch.setattr(passes, "reach", lambda config: float("inf"))
    architecture, settings = CHANGING[case]
    network = tiny_network(architecture, **settings)
    scorer, long_question = loaded(OptionScorer, network), words(80, 1)
    assert assert_plain(scorer)
    short, long = scorer.batch([OPTIONS, OPTIONS], [QUESTION, long_question])
    assert short == pytest.approx(plain_scores(network, OPTIONS), abs=1e-5)
    assert long == pytest.approx(plain_scores(network, OPTIONS, long_question), abs=1e-5)
    assert_plain(scorer, question=long_question)
    assert assert_plain(scorer)

    texts = [tuple(word_tokenizer().encode(prompt(OPTIONS, each))) for each in (QUESTION, long_question)]
    tree = Tree.of(texts)  # The negative control: an unchecked tree is wrong here.
    unchecked = tree_logits(network, tree, [path[-1] for path in tree.paths])[:, 3:7].softmax(-1)
    assert (unchecked - torch.tensor([short, long])).abs().max() > 1e-4
    if is_stated:
        with refused("its attention changes after 60"):
            loaded(OptionScorer, network, scoring="parallel")(OPTIONS, long_question)


def test_a_window_that_counts_tokens_in_the_row_is_noticed():
    network = tiny_network("gpt_neo", window_size=64)
    assert not assert_plain(loaded(OptionScorer, network))
    scorer = loaded(OptionScorer, network, scoring="parallel")
    assert sum(scorer(OPTIONS[:2], QUESTION)) == pytest.approx(1)
    with refused("it still sees their order"):
        scorer([words(12, seed) for seed in range(8)], QUESTION)


@pytest.mark.parametrize("architecture", ["llama", "mpt", "mamba"])
def test_the_check_also_decides_in_16_bits(architecture):
    assert bool(passes.Passes(tiny_network(architecture).bfloat16(), "tiny").obstacle) == (architecture != "llama")


def test_order_effect_makes_one_pass_for_a_question_with_no_argument():
    scorer = loaded(OptionScorer, tiny_network())
    order_effect(scorer, [OPTIONS], contexts=[QUESTION], returns="scores")
    shapes = passes_of(scorer.network)
    effect = order_effect(scorer, [OPTIONS], contexts=[QUESTION], returns="scores")
    texts = [word_tokenizer().encode(prompt(order, QUESTION)) for order in ORDERS]
    prefixes = {tuple(text[: end + 1]) for text in texts for end in range(len(text))}
    assert effect.calls == 24 and shapes == [(1, len(prefixes))]


@pytest.mark.parametrize("architecture", ["llama", "mpt"])
def test_no_pass_exceeds_the_budget(architecture, monkeypatch):
    monkeypatch.setattr(passes, "CPU_TOKENS", 150)
    scorer = loaded(OptionScorer, tiny_network(architecture))
    shapes = passes_of(scorer.network)
    assert_plain(scorer)
    assert max(length for _, length in shapes) <= 150 and max(shape.numel() for shape in shapes) <= 600
    monkeypatch.setattr(passes, "MAX_TOKENS", 40)
    with refused("one pass takes 40; pass fewer items"):
        loaded(OptionScorer, tiny_network(), scoring="parallel")(OPTIONS, QUESTION)


class Listening(torch.nn.Module):
    """The scorer's network as a function of options `(batch, n, tokens)`, with no sorting to hide a fault."""

    def __init__(self, side_by_side):
        super().__init__()
        self.network, self.side_by_side = tiny_network(), side_by_side

    def forward(self, options):
        scores = []
        for rows in options.tolist():
            items = tuple(map(tuple, rows)) if self.side_by_side else (tuple(chain(*rows)),)
            tree = Tree.of([(12, 8)], SideBySide((20, 21, 22), items))
            scores.append(tree_logits(self.network, tree, tree.paths[0][-1:])[0])
        return torch.stack(scores)


@pytest.mark.parametrize("side_by_side", [True, False])
def test_the_audit_passes_the_network_only_with_the_options_side_by_side(side_by_side):
    options = torch.randint(16, 64, (2, 4, 3), generator=torch.Generator().manual_seed(0))
    report = audit(Listening(side_by_side), options, axes="b n _", returns="b _", checks=["order"])
    assert report.passed == side_by_side and bool(report.findings) != side_by_side
