"""What each scoring computes, and what it refuses to pass off as an answer."""

import json
from itertools import permutations

import pytest
import tokenizers
import torch
import transformers

from permlab import OptionScorer, ParallelReader, PermlabError, order_effect
from permlab.language import prompt
from permlab.language.forward import cache_arguments, plain_logits
from support import refused
from tiny_language import loaded, passes_of, tiny_network, word_tokenizer, words

QUESTION, OPTIONS = words(6, 0), [words(count, count) for count in (3, 5, 1)]
encode = word_tokenizer().encode


def tiny_t5(**settings):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 8, "num_layers": 1, "num_heads": 2, "decoder_start_token_id": 0}
    config = transformers.T5Config(vocab_size=64, initializer_factor=0.5, **sizes, **settings)
    return transformers.T5ForConditionalGeneration(config).eval()


@torch.no_grad()
def after_separate_passes(network, head, items, text):
    """An oracle with no mask: each item is read alone, and the keys and values of all are joined. Logits of `text`."""
    joined, *caches = (transformers.DynamicCache() for _ in range(len(items) + 1))
    for item, cache in zip(items, caches, strict=True):
        network(torch.tensor([head + item]), **cache_arguments(network, cache))
    for number, layers in enumerate(zip(*(cache.layers for cache in caches), strict=True)):
        keys, values = (
            torch.cat([getattr(each, name)[:, :, len(head) * bool(i) :] for i, each in enumerate(layers)], 2)
            for name in ("keys", "values")
        )
        joined.update(keys, values, number)
    positions = len(head) + max(map(len, items)) + torch.arange(len(text))
    return network(torch.tensor([text]), position_ids=positions[None], **cache_arguments(network, joined)).logits[0]


def test_a_parallel_score_is_the_probability_of_the_text_and_not_of_a_longer_option():
    network, options = tiny_network(), ["w20", "w20 w21", "w20 w21 w22", "w30 w31"]
    items, begins = [encode(f"- {option}\n") for option in options], []
    for answer in map(encode, options):
        logits = after_separate_passes(network, encode(f"{QUESTION}\n"), items, encode("Answer:") + answer[:-1])
        begins.append(logits[1:].softmax(-1)[range(len(answer)), answer].prod())
    wanted = torch.stack([begins[0] - begins[1], begins[1] - begins[2], begins[2], begins[3]])
    found = loaded(OptionScorer, network, scoring="parallel")(options, QUESTION)
    assert found == pytest.approx((wanted / wanted.sum()).tolist(), rel=1e-4)


@pytest.mark.parametrize("kind", ["llama", "mpt", "t5"])
def test_a_cloze_score_is_the_loss_of_the_option_after_the_question_alone(kind):
    network, start = tiny_t5() if kind == "t5" else tiny_network(kind), encode(f"{QUESTION}\nAnswer:")
    losses = []
    for answer in map(encode, OPTIONS):
        tokens, labels = (start, answer) if kind == "t5" else (start + answer, [-100] * len(start) + answer)
        losses.append(network(torch.tensor([tokens]), labels=torch.tensor([labels])).loss)
    scorer = loaded(OptionScorer, network, scoring="cloze")
    assert scorer(OPTIONS, QUESTION) == pytest.approx((-torch.stack(losses)).softmax(0).tolist(), abs=1e-5)
    assert scorer(OPTIONS[::-1], QUESTION) == scorer(OPTIONS, QUESTION)[::-1]


def test_an_encoder_and_decoder_gets_all_orders_in_one_batch_and_no_parallel_scoring():
    scorer = loaded(OptionScorer, tiny_t5())
    shapes = passes_of(scorer.network)
    order_effect(scorer, [OPTIONS], contexts=[QUESTION], returns="scores")
    assert [rows for rows, _ in shapes] == [6]
    with refused("it has an encoder"):
        loaded(OptionScorer, tiny_t5(), scoring="parallel")


def thinking_scorer(template):
    """Its network gives the letters no probability while the token for `<think>` is in the prompt's last place."""
    tokenizer, network = word_tokenizer(), tiny_network()
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = "{{ messages[0].content }}" + template
    network.resize_token_embeddings(66, mean_resizing=False)

    def think(module, arguments, named, output):
        tokens = named["input_ids"].flatten().tolist()
        if 64 in tokens and 65 not in tokens:
            output.logits[..., 3:7] -= 20

    network.register_forward_hook(think, with_kwargs=True)
    return loaded(OptionScorer, network, tokenizer)


@pytest.mark.parametrize("template", ["{% if enable_thinking is not false %}<think>w20{% endif %}", "<think>\n"])
def test_thinking_is_switched_off(template):
    assert sum(thinking_scorer(template)(OPTIONS, QUESTION)) == pytest.approx(1)


def test_little_probability_on_the_letters_is_no_answer():
    scorer = thinking_scorer("<think> w20 :")
    with refused("gave no answer, since the letters have a probability of only"):
        scorer(OPTIONS, QUESTION)
    assert order_effect(scorer, [OPTIONS], contexts=[QUESTION], returns="scores").failures == {"no answer": 6}


def sentencepiece_tokenizer():
    """As Llama 2's, it has `A` and `▁A`, and puts a space before a text."""
    pieces = ["<unk>", "▁", "\n", *"ABQxy.:[]/-", "▁A", "▁B", "Answer"]
    pieces = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in pieces], unk_id=0))
    pieces.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, unk_token="<unk>")


@pytest.mark.parametrize(
    ("chat", "template", "ending", "letters"),
    [
        ("{{ messages[0].content }}[Q]\n{{ messages[1].content if messages[1] }}", "{options}", "[Q]\n", ["A", "B"]),
        (
            "{{ messages[0].content }}[/Q]{{ ' ' + messages[1].content if messages[1] }}",
            "{options}",
            "[/Q]",
            ["▁A", "▁B"],
        ),
        (None, "{options}\nAnswer:", "\nAnswer:", ["▁A", "▁B"]),
        (None, "{options}\nAnswer: ", "\nAnswer:", ["▁A", "▁B"]),
        (None, "{options}\nAnswer:\n", "\nAnswer:\n", ["A", "B"]),
    ],
)
def test_the_letter_has_the_token_that_it_has_after_the_real_prompt(chat, template, ending, letters):
    tokenizer, network = sentencepiece_tokenizer(), tiny_network()
    tokenizer.chat_template = chat
    logits = network(torch.tensor([tokenizer.encode(f"A. x\nB. y{ending}")])).logits[0, -1]
    wanted, other = (
        logits[tokenizer.convert_tokens_to_ids(each)].softmax(0).tolist()
        for each in (letters, ["A", "B"] if "▁A" in letters else ["▁A", "▁B"])
    )
    found = loaded(OptionScorer, network, tokenizer, template=template)(["x", "y"])
    assert found == pytest.approx(wanted, abs=1e-5) and found != pytest.approx(other, abs=1e-3)


@pytest.mark.parametrize("scoring", ["letter", "cloze", "parallel"])
def test_options_with_the_same_tokens_are_reported_and_cost_no_other_question(scoring):
    scorer = loaded(OptionScorer, tiny_network(), scoring=scoring)
    same, equal = scorer.batch([["w20 < w21", "w20 ≤ w21"], ["w20", "w20", "w21"]], [QUESTION] * 2)
    assert isinstance(same, PermlabError) and "cannot tell the options 'w20 < w21' and 'w20 ≤ w21' apart" in str(same)
    assert sum(equal) == pytest.approx(1)


@pytest.mark.parametrize("stated_by", ["configuration", "tokenizer"])
def test_the_limit_of_t5_is_kept(stated_by):
    tokenizer, length = word_tokenizer(), len(encode(prompt(OPTIONS, QUESTION)))
    if stated_by == "tokenizer":
        tokenizer.model_max_length = length
    scorer = loaded(OptionScorer, tiny_t5(**({} if stated_by == "tokenizer" else {"n_positions": length})), tokenizer)
    assert len(scorer(OPTIONS, QUESTION)) == 3
    with refused(f"has {length + 1} tokens, and tiny reads {length}"):
        scorer(OPTIONS, f"{QUESTION} w20")


def test_logits_that_bfloat16_would_tie_stay_apart():
    network = tiny_network("gptj").bfloat16()
    network.lm_head.bias.data.fill_(1000)
    text = tuple(encode(QUESTION))
    assert network(torch.tensor([text])).logits[0, -1].unique().numel() < 10
    assert plain_logits(network, [text], [len(text) - 1]).unique().numel() > 60


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({"scoring": "serial"}, (OPTIONS,), "scoring"),
        ({"scoring": "parallel", "template": "{options} {options} ?"}, (OPTIONS,), "exactly once"),
        ({"scoring": "parallel", "template": "{question}\n{options}\n"}, (OPTIONS, QUESTION), "nothing follows"),
        ({"scoring": "cloze"}, (["w20", " "],), "an option is empty"),
        ({}, ([],), "options is empty"),
        ({}, ("w20",), "pass a list"),
    ],
)
def test_bad_input_is_refused(options, call, message):
    with refused(message):
        loaded(OptionScorer, tiny_network(), **options)(*call)


def test_a_cache_serves_no_reply_of_another_scoring_or_of_the_released_method(tmp_path):
    network, cache = tiny_network(), tmp_path / "cache.jsonl"

    def calls(scoring, **options):
        scorer = loaded(OptionScorer, network, scoring=scoring)
        return order_effect(scorer, [OPTIONS], returns="scores", cache=cache, name="one", **options).calls

    assert [calls(scoring) for scoring in ("letter", "cloze", "parallel", "letter", "parallel")] == [6, 6, 6, 0, 0]
    header, *lines = cache.read_text().splitlines()
    replies = [entry for entry in map(json.loads, lines) if "key" in entry][:6]
    released = [{name: entry[name] for name in ("list", "order", "reply", "function", "key")} for entry in replies]
    for options, wanted in (({}, 6), ({"same_as": "earlier"}, 0)):
        cache.write_text("\n".join([header, *map(json.dumps, released), ""]))
        assert calls("letter", **options) == wanted


PASSAGES = [words(count, count) for count in (7, 2, 5)]


def test_the_reader_writes_what_separate_passes_give_and_the_same_in_every_order():
    network = tiny_network()
    read, text = loaded(ParallelReader, network, max_new_tokens=8), encode(f"{QUESTION}\nAnswer:")
    for _ in range(8):
        logits = after_separate_passes(network, [], [encode(f"{passage}\n\n") for passage in PASSAGES], text)
        text.append(int(logits[-1].argmax()))
    wanted = read.tokenizer.decode(text[-8:], skip_special_tokens=True).strip()
    assert {read(order, QUESTION) for order in permutations(PASSAGES)} == {wanted}
    assert {read._answer(order, QUESTION) for order in permutations(PASSAGES)} == {wanted}  # Also without sorting.
    assert len({read.in_sequence(order, QUESTION) for order in permutations(PASSAGES)}) > 1

    read.stop = wanted.split()[-2]
    assert read(PASSAGES, QUESTION) == wanted.partition(read.stop)[0].strip() != wanted


@pytest.mark.sampled(every=3, rest="slow")
@pytest.mark.parametrize("architecture", ["gpt2", "llama", "gemma2", "gpt_oss", "opt", "deepseek_v3"])
def test_in_sequence_the_reader_writes_what_generate_does(architecture):
    network = tiny_network(architecture)
    read = loaded(ParallelReader, network, max_new_tokens=6)
    tokens = torch.tensor([encode("\n\n".join([*PASSAGES, f"{QUESTION}\nAnswer:"]))])
    written = network.generate(tokens, max_new_tokens=6, do_sample=False)[0, tokens.shape[1] :]
    assert read.in_sequence(PASSAGES, QUESTION) == read.tokenizer.decode(written, skip_special_tokens=True).strip()
    assert read._answer(PASSAGES, QUESTION) == read(PASSAGES[::-1], QUESTION)


def test_order_effect_takes_both_readings_with_no_argument():
    read = loaded(ParallelReader, tiny_network(), max_new_tokens=8)
    side_by_side, ordinary = (order_effect(ask, [PASSAGES], contexts=[QUESTION]) for ask in (read, read.in_sequence))
    assert side_by_side.flip_rate == 0 < ordinary.flip_rate and not ordinary.failures


@pytest.mark.parametrize("kind", [OptionScorer, ParallelReader])
def test_a_network_in_the_place_of_its_name_is_refused(kind):
    with refused("save_pretrained"):
        kind(tiny_network())


def test_the_reader_refuses_what_it_cannot_do():
    with refused("cannot read the items side by side"):
        loaded(ParallelReader, tiny_network("mpt"))
    with refused("exactly once"):
        loaded(ParallelReader, tiny_network(), template="{question}")
    with refused("no place for the question"):
        loaded(ParallelReader, tiny_network(), template="{items}\nAnswer:")(PASSAGES, QUESTION)
    with refused("its answer up to 510, and tiny reads 512"):
        loaded(ParallelReader, tiny_network(), max_new_tokens=510)(PASSAGES, QUESTION)


def test_the_reader_uses_a_chat_template_unless_it_is_told_not_to():
    network, chatting = tiny_network(), word_tokenizer()
    chatting.chat_template = "w50 {{ messages[0].content }} w51"
    written_out = loaded(ParallelReader, network, template="w50 {items}\n\n{question}\nAnswer: w51")(PASSAGES, QUESTION)
    plain = loaded(ParallelReader, network)(PASSAGES, QUESTION)
    assert loaded(ParallelReader, network, chatting)(PASSAGES, QUESTION) == written_out != plain
    assert loaded(ParallelReader, network, chatting, chat=False)(PASSAGES, QUESTION) == plain
