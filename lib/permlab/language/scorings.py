"""The three ways to score the options of a question. Each gives a probability for each option."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from permlab._core import PermlabError
from permlab.language.encoding import Encoder
from permlab.language.passes import Passes, Query
from permlab.language.prompts import BULLET, position_names, prompt
from permlab.language.trees import Tokens

LEAST_ON_LETTERS = 1e-3
"""If the letters together have less probability than this, the model was about to write something else."""

Question = tuple[tuple[str, ...], str]
"""The options, and the text of the question."""
Scores = list[float] | PermlabError


class NoAnswer(PermlabError):
    """The model gives almost no probability to any of the letters."""


@dataclass(frozen=True)
class Scorings:
    encoder: Encoder
    passes: Passes
    template: str

    def letter(self, questions: Sequence[Question]) -> list[Scores]:
        """The probability of each option's letter, among the letters. The prompts of all questions run together."""
        orders = defaultdict(list)
        for number, (options, question) in enumerate(questions):
            orders[tuple(sorted(options)), question].append(number)
        queries: dict[int, Query] = {}
        found: dict[int, Scores] = {}
        for numbers in orders.values():
            try:
                queries |= zip(numbers, self._letter_queries([questions[n] for n in numbers]), strict=True)
            except PermlabError as error:
                found |= dict.fromkeys(numbers, error)
        for number, logs in zip(queries, self.passes.log_probabilities(list(queries.values())), strict=True):
            found[number] = logs.softmax(0).tolist()
            if (share := float(logs.exp().sum())) < LEAST_ON_LETTERS:
                found[number] = NoAnswer(
                    f"{self.encoder.name} gave no answer, since the letters have a probability of only {share:.1g}; "
                    "ask for a letter in the template, or use cloze scoring"
                )
        return [found[number] for number in range(len(questions))]

    def _letter_queries(self, orders: Sequence[Question]) -> list[Query]:
        self.encoder.require_distinct(orders[0][0])
        letters = position_names(len(orders[0][0]))
        prompts = [prompt(options, question, self.template) for options, question in orders]
        queries = []
        for tokens, answers in self.encoder.with_answers(prompts, letters):
            # Some tokenizers give the space before a number a token of its own, which all answers then share.
            shared = answers[0][:-1] if self.encoder.is_decoder else ()
            for letter, answer in zip(letters, answers, strict=True):
                if not answer or answer[:-1] != shared or answer[-1] == self.encoder.tokenizer.unk_token_id:
                    raise PermlabError(
                        f"{self.encoder.name} has no single token for the letter {letter}; "
                        "offer fewer options, or use cloze scoring"
                    )
            first, targets = self._query(tokens + shared, answers[0][-1:]), tuple(each[-1] for each in answers)
            queries.append(first._replace(places=first.places * len(targets), targets=targets))
        return queries

    def cloze(self, questions: Sequence[Question]) -> list[Scores]:
        """The mean log-probability of the tokens of each option, after a prompt that lists no options."""
        return self._in_sorted_order(self._cloze, questions)

    def _cloze(self, options: Sequence[str], question: str) -> Tensor:
        text = prompt(options, question, self.template, "cloze")
        [(tokens, answers)] = self.encoder.with_answers([text], options)
        logs = self.passes.log_probabilities([self._query(tokens, answer) for answer in answers])
        return torch.stack([each.mean() for each in logs])

    def parallel(self, questions: Sequence[Question]) -> list[Scores]:
        """The probability of the text of each option, after a prompt that lists the options side by side."""
        return self._in_sorted_order(self.side_by_side, questions)

    def side_by_side(self, options: Sequence[str], question: str) -> Tensor:
        """The log-probabilities of `parallel`, with the options in the row in the order given."""
        lines = [f"{BULLET} {option}" for option in options]
        listed, tail, first = self.encoder.side_by_side(self.template, "options", question, lines)
        [(tokens, answers)] = self.encoder.with_answers([first], options)
        # A space at the end of the prompt may have joined the answers.
        tail = tail[: len(tail) - (len(listed.head) + len(listed.items[0]) + len(tail) - len(tokens))]
        queries = [self._query(tail, answer, listed.depth) for answer in answers]
        begins_with = {a: logs.sum() for a, logs in zip(answers, self.passes.after_list(listed, queries), strict=True)}

        # A reply that begins with "100" also begins with "10". It must count only for the longer option.
        alone: dict[Tokens, Tensor] = {}
        for answer in sorted(begins_with, reverse=True):
            longer = [
                (log - begins_with[answer]).exp() for other, log in alone.items() if other[: len(answer)] == answer
            ]
            alone[answer] = begins_with[answer] + (1 - sum(longer, torch.zeros(()).double())).clamp(min=1e-9).log()
        return torch.stack([alone[answer] for answer in answers])

    def _in_sorted_order(
        self, score: Callable[[Sequence[str], str], Tensor], questions: Sequence[Question]
    ) -> list[Scores]:
        """The order changes such scores only by rounding. Sorting removes that too, and all orders share one pass."""
        found: dict[Question, dict[str, float] | PermlabError] = {}
        results: list[Scores] = []
        for options, question in questions:
            if (key := (tuple(sorted(options)), question)) not in found:
                try:
                    self.encoder.require_distinct(key[0])
                    if not all(option.strip() for option in options):
                        raise PermlabError("an option is empty, so it has no text to score; write it in words")
                    found[key] = dict(zip(key[0], score(*key).softmax(0).tolist(), strict=True))
                except PermlabError as error:
                    found[key] = error
            scores = found[key]
            results.append(scores if isinstance(scores, PermlabError) else [scores[option] for option in options])
        return results

    def _query(self, tokens: Tokens, answer: Tokens, start: int = 0) -> Query:
        """Asks for each token of an answer, after a prompt whose first token has the position `start`."""
        if not tokens or not answer:
            raise PermlabError("the prompt or an option has no tokens; write a question, and each option in words")
        if self.encoder.is_decoder:
            text = tokens + answer[:-1]
            self.encoder.require_length(start + len(tokens), len(answer))
            return Query(text, tuple(range(len(tokens) - 1, len(text))), answer)
        self.encoder.require_length(max(len(tokens), len(answer)))
        text = (self.passes.network.generation_config.decoder_start_token_id, *answer[:-1])
        return Query(text, tuple(range(len(text))), answer, source=tokens)
