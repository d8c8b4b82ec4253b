"""`order_effect(OptionScorer(...), ...)` against two loops that a user could write with transformers alone."""

import random
from collections.abc import Iterator
from itertools import permutations
from time import process_time
from typing import Any

import numpy as np
import torch
from list_tables import DECODERS, arc_questions
from transformers import DynamicCache

from permlab import OptionScorer, order_effect
from permlab.language import prompt
from permlab.language.forward import cache_arguments
from speed.timing import Comparison, Row

COUNT, SEED = 18, 0
USED_FOR_TUNING = 40
"""The first questions of the file served to profile the scorer, so the sample leaves them out."""


def scoring() -> Iterator[Row]:
    scorer, questions = OptionScorer(DECODERS[0], device="cpu"), arc_questions(None)

    def ours(scorer: Any, options: list[str], question: str) -> np.ndarray:
        effect = order_effect(scorer, [options], contexts=[question], returns="scores", pinned=())
        return np.array([reply.value for _, reply in sorted(effect.records[0].calls)])

    sample = random.Random(SEED).sample(range(USED_FOR_TUNING, len(questions.lists)), COUNT)
    times = np.zeros((COUNT, 3))
    largest = 0.0
    for row, number in enumerate(sample):
        scores = []
        for column, work in enumerate((_batched, _with_cached_prefix, ours)):
            started = process_time()
            scores.append(work(scorer, questions.lists[number], questions.contexts[number]))
            times[row, column] = process_time() - started
        assert all((each.argmax(1) == scores[0].argmax(1)).all() for each in scores), "the answers differ"
        largest = max(largest, np.abs(scores[2] - scores[0]).max())
    for column, name in enumerate(("One batch of the 24 prompts", "The same, after a cached prefix")):
        row_of_table = Comparison(times[:, [column, 2]]).as_fast(name)
        total = f"{times[:, column].sum() / times[:, 2].sum():.2f}×"
        yield row_of_table | {"Of the total times": total, "Scores differ by": "" if column else f"{largest:.0e}"}


def _prompts(scorer: Any, options: list[str], question: str) -> Any:
    chats = [[{"role": "user", "content": prompt(order, question)}] for order in permutations(options)]
    return scorer.tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")


def _of_letters(scorer: Any, logits: torch.Tensor) -> np.ndarray:
    return logits[:, -1, scorer.tokenizer.convert_tokens_to_ids(list("ABCD"))].softmax(-1).numpy()


@torch.inference_mode()
def _batched(scorer: Any, options: list[str], question: str) -> np.ndarray:
    inputs = _prompts(scorer, options, question)
    assert inputs["attention_mask"].all()  # The prompts have one length, so the loops pay for no padding.
    return _of_letters(scorer, scorer.network(**inputs, logits_to_keep=1, use_cache=False).logits)


@torch.inference_mode()
def _with_cached_prefix(scorer: Any, options: list[str], question: str) -> np.ndarray:
    tokens, cache = _prompts(scorer, options, question)["input_ids"], DynamicCache()
    shared = int((tokens == tokens[0]).all(0).cumprod(0).sum())
    arguments = {"logits_to_keep": 1, **cache_arguments(scorer.network, cache)}
    scorer.network(tokens[:1, :shared], **arguments)
    cache.batch_repeat_interleave(len(tokens))
    return _of_letters(scorer, scorer.network(tokens[:, shared:], **arguments).logits)
