"""Scoring the options of a question with a Hugging Face model."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import torch

from permlab._core import Device, PermlabError, one_of
from permlab.diagnosis.lists.calling import as_items
from permlab.language.loading import LoadedModel
from permlab.language.prompts import SCORINGS, TEMPLATE, require_one_place, scorer_name, scorer_settings
from permlab.language.scorings import NoAnswer, Scores, Scorings


class OptionScorer(LoadedModel):
    """A language model as a function of a question's options, for `order_effect` and `order_free`.

    A decoder reads all orders of a question in one pass, over a tree of their prefixes. The tree is checked against
    plain passes, which are used if the two differ. It needs the `language` extra.

    Args:
        model: The name of a model on the Hugging Face hub, which is downloaded on first use, or a folder that holds
            one. It may be an encoder and decoder, or a decoder alone, whose chat template is used if it has one. Its
            weights must be safetensors, and no code that comes with it is run.
        scoring: With `"letter"`, the model reads a line such as `A. text` for each option, and an option's score is
            the probability of its letter. The other two score an option's own text, and cannot depend on the order.
            With `"cloze"`, the model sees no list. With `"parallel"`, it sees all options side by side, at the same
            positions. A model that cannot read them so is refused.
        template: The prompt, with `{question}` and `{options}` where those go.
        device: Where the model runs, such as `cpu` or `cuda`. `auto` chooses for you.

    The example downloads two models.

    >>> from permlab import order_effect
    >>> ask = OptionScorer("google/flan-t5-small")  # doctest: +SKIP
    >>> probabilities = ask(["Mars", "Venus"], "Which planet is red?")  # doctest: +SKIP
    >>> effect = order_effect(ask, [["Mars", "Venus"]], contexts=["Which is red?"], returns="scores")  # doctest: +SKIP
    >>> steady = OptionScorer("HuggingFaceTB/SmolLM2-135M-Instruct", scoring="parallel")  # doctest: +SKIP
    """

    returns = "scores"
    """What a call gives, in the words of `order_effect`."""

    def __init__(
        self, model: str | PathLike[str], *, scoring: str = "letter", template: str = TEMPLATE, device: Device = "auto"
    ) -> None:
        self.name = scorer_name(model, template, scoring)
        """The name in reports and caches."""
        self.scoring, self.template = one_of("scoring", scoring, SCORINGS), template
        if self.scoring == "parallel":
            require_one_place(template, "options")
        super().__init__(model, device)
        self.batch_size = 24 if self.device.type == "cpu" else 240
        """How many lists `order_effect` passes to `batch` at a time. A GPU needs several questions to be busy."""
        if self.scoring == "parallel":
            self._passes.require_masks()

    def _settings(self) -> tuple[str, ...]:
        return scorer_settings(self.template, self.scoring)

    def __call__(self, options: Sequence[object], question: object = "") -> list[float]:
        """The probability of each option, as the answer to the question. The probabilities sum to 1.

        Raises:
            PermlabError: If the model gives no answer, cannot tell two options apart, or cannot read so long a prompt.
        """
        [scores] = self._scores([options], [question])
        if isinstance(scores, PermlabError):
            raise scores
        return scores

    def batch(self, lists: Sequence[Sequence[object]], questions: Sequence[object] = ()) -> list[Any]:
        """Score several questions, or several orders of one, at once. Long batches are divided to bound the memory.

        Args:
            lists: The options of each question.
            questions: The text of each question.

        Returns:
            For each question, the probability of each option. It is None if the model gave no answer. If a question
            cannot be asked, its error stands in its place, so that the others are not lost.
        """
        return [None if isinstance(each, NoAnswer) else each for each in self._scores(lists, questions)]

    def _scores(self, lists: Sequence[Sequence[object]], questions: Sequence[object]) -> list[Scores]:
        if len(questions) not in (0, len(lists)):
            raise PermlabError(f"there are {len(lists):,} lists but {len(questions):,} questions; pass one for each")
        pairs = zip(lists, questions if len(questions) else [""] * len(lists), strict=True)
        texts = [(tuple(map(str, as_items("options", options))), str(question)) for options, question in pairs]
        with self._lock, torch.inference_mode():
            return getattr(Scorings(self._encoder, self._passes, self.template), self.scoring)(texts)
