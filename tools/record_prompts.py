"""Ask the recorded models their questions in every order, and keep their replies in data/prompts: `make recorded`.

Arguments may name some of the files, as in `flan-t5-small-retrieval`. Without any, all are written.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import torch

from permlab import OptionScorer, bundled, order_effect, read_questions
from permlab._core import describe_device
from permlab.diagnosis.lists import OrderEffect
from permlab.language.recorded import RECORDED_MODELS, RECORDED_SCORINGS, recorded_file
from permlab.language.scorings import Scorings

STARTS = "Ash Black Cold Elm Fair Green High Long Mill North Oak Red Stone West"
TOWNS = [start + end for start in STARTS.split() for end in ("bury", "field", "ford", "ham", "wick", "worth")]
GOODS = ("apples", "cheese", "cloth", "fish", "honey", "leather", "paper", "salt", "timber", "wool")
QUESTIONS, PASSAGES, SEED = 100, 10, 0


class EveryOrder(OptionScorer):
    """With cloze or parallel scoring, `OptionScorer` sorts the options and reads them once. This reads each order."""

    def batch(self, lists: Sequence[Sequence[Any]], questions: Sequence[Any] = ()) -> list[Any]:
        if self.scoring == "letter":
            return super().batch(lists, questions)
        pairs = zip(lists, questions, strict=True)
        if self.scoring == "cloze":
            return [self(options, question) for options, question in pairs]
        scorings = Scorings(self._encoder, self._passes, self.template)
        with torch.inference_mode():
            return [scorings.side_by_side(options, question).softmax(0).tolist() for options, question in pairs]


def multiple_choice(model: str, scoring: str) -> OrderEffect:
    questions = read_questions(bundled("data") / "prompts" / "questions.csv")
    scorer = EveryOrder(model, scoring=scoring, device="cpu")
    effect = order_effect(scorer, questions.lists, contexts=questions.contexts, answers=questions.answers)
    return replace(effect, note=f"Recorded on {describe_device(scorer.device)}. The right answers are model-labelled.")


def towns(generator: Random) -> tuple[list[str], str, str]:
    """Passages about towns, a question about the first one, and its answer. All facts are drawn at random."""
    names, years = generator.sample(TOWNS, PASSAGES), generator.sample(range(1700, 1900), PASSAGES)
    passages = [
        f"{name} is a town that is known for its {generator.choice(GOODS)}. Its bridge was built in {year}."
        for name, year in zip(names, years, strict=True)
    ]
    return passages, f"When was the bridge of {names[0]} built?", str(years[0])


def retrieval(model: str) -> OrderEffect:
    loaded = OptionScorer(model, device="cpu")

    def read(passages: Sequence[str], question: str) -> str:
        tokens = loaded.tokenizer("\n".join([*passages, "", f"Question: {question}", "Answer:"]), return_tensors="pt")
        [reply] = loaded.network.generate(**tokens, max_new_tokens=6, do_sample=False)
        return loaded.tokenizer.decode(reply, skip_special_tokens=True)

    generator = Random(SEED)
    lists, questions, answers = zip(*(towns(generator) for _ in range(QUESTIONS)), strict=True)
    settings: dict[str, Any] = {"returns": "value", "gold": [0] * QUESTIONS, "name": model, "deterministic": True}
    effect = order_effect(read, lists, contexts=questions, answers=answers, **settings)
    note = "The facts about the towns are drawn at random. A reply is right if it is exactly the year."
    return replace(effect, note=f"Recorded on {describe_device(loaded.device)}. {note}")


def main(names: list[str]) -> None:
    recordings = {
        recorded_file(model, scoring): partial(multiple_choice, model, scoring)
        for model, scorings in RECORDED_SCORINGS.items()
        for scoring in scorings
    }
    recordings[recorded_file(RECORDED_MODELS[0], "retrieval")] = partial(retrieval, RECORDED_MODELS[0])
    if unknown := set(names) - {file.stem for file in recordings}:
        sys.exit(f"There is no recording {min(unknown)}. Choose from: {', '.join(file.stem for file in recordings)}.")
    for file, record in recordings.items():
        if not names or file.stem in names:
            effect = record()
            effect.save(file)
            print(effect, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
