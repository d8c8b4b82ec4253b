"""Writing an answer from a list of passages or examples that the model reads side by side."""

from collections.abc import Sequence
from os import PathLike

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, whole_number
from permlab.diagnosis.lists.calling import as_items
from permlab.language.forward import cache_arguments, logits_at, tree_logits
from permlab.language.loading import LoadedModel
from permlab.language.passes import MAX_TOKENS
from permlab.language.prompts import METHOD, require_one_place
from permlab.language.trees import SideBySide, Tokens, Tree

TEMPLATE = "{items}\n\n{question}\nAnswer:"


class ParallelReader(LoadedModel):
    """A language model whose answer cannot depend on the order of a list in its prompt, such as retrieved passages.

    All items begin at the same position, and none sees another. The text after the list sees them all. The model then
    writes the likeliest token at each step. It needs the `language` extra.

    Args:
        model: A decoder on the Hugging Face hub, or its folder, as for `OptionScorer`. A model that cannot read items
            side by side is refused.
        template: The prompt, in which `{items}` marks the list, and `{question}` the question. Each item ends with the
            line breaks that follow `{items}`. Some text must follow them.
        max_new_tokens: The greatest length of an answer.
        stop: A text before which the answer ends, such as a line break. It also ends where the model ends it.
        chat: Whether the prompt goes into the model's chat template, if it has one. With False the model continues the
            prompt itself, which suits a list of solved examples.
        device: Where the model runs, such as `cpu` or `cuda`. `auto` chooses for you.

    The example downloads a model.

    >>> read = ParallelReader("HuggingFaceTB/SmolLM2-135M-Instruct")  # doctest: +SKIP
    >>> passages = ["Ada lives in Lima.", "Bo lives in Oslo."]
    >>> read(passages, "Where does Bo live?") == read(passages[::-1], "Where does Bo live?")  # doctest: +SKIP
    True
    """

    returns = "value"
    """What a call gives, in the words of `order_effect`."""

    def __init__(
        self,
        model: str | PathLike[str],
        *,
        template: str = TEMPLATE,
        max_new_tokens: int = 32,
        stop: str | None = None,
        chat: bool = True,
        device: Device = "auto",
    ) -> None:
        require_one_place(template, "items")
        if not isinstance(stop, str | None):
            raise PermlabError(f"stop is {stop!r}; pass one text, such as '\\n'")
        self.name = str(model)
        """The name in reports and caches."""
        self.template, self.stop = template, stop
        self.max_new_tokens = whole_number("max_new_tokens", max_new_tokens, 1, MAX_TOKENS)
        super().__init__(model, device, chat)
        self._passes.require_masks()

    def _settings(self) -> tuple[str, ...]:
        return METHOD, "reader", self.template, str(self.max_new_tokens), self.stop or "", str(self._encoder.is_chat)

    def __call__(self, items: Sequence[object], question: object = "") -> str:
        """The model's answer. It is the same text in every order of the items."""
        # The order still changes the rounding, which could decide between two tokens. Sorting removes that.
        return self._answer(sorted(map(str, as_items("items", items))), str(question))

    def in_sequence(self, items: Sequence[object], question: object = "") -> str:
        """The answer to the ordinary prompt, with one item after another. Use it to see what the cure costs."""
        rest = self.template.partition("{items}")[2]
        line_breaks = rest.removesuffix(rest.lstrip("\n")) or "\n"
        return self._answer([line_breaks.join(map(str, as_items("items", items)))], str(question))

    in_sequence.returns = returns  # type: ignore[attr-defined]

    def _answer(self, items: Sequence[str], question: str) -> str:
        if question and "{question}" not in self.template:
            raise PermlabError("the template has no place for the question; write {question} where it goes")
        with self._lock, torch.inference_mode():
            listed, tail, _ = self._encoder.side_by_side(self.template, "items", question, items)
            self._encoder.require_length(listed.depth + len(tail), self.max_new_tokens)
            self._passes.require_room(listed, len(tail) + self.max_new_tokens - 1)
            text = self._text(self._generate(listed, tail))
        return (text.partition(self.stop)[0] if self.stop else text).rstrip()

    def _generate(self, listed: SideBySide, tail: Tokens) -> list[int]:
        from transformers import DynamicCache

        # A cache that knew the configuration would drop tokens by their index in the row, and not by their position.
        cache, tree = DynamicCache(), Tree.of([tail], listed)
        logits = tree_logits(self.network, tree, tree.paths[0][-1:], cache)
        ends = self.network.generation_config.eos_token_id
        ends = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        read: list[int] = []
        while (token := int(logits.argmax())) not in ends and not self._is_complete([*read, token]):
            read.append(token)
            logits = self._step(token, listed.depth + len(tail) + len(read) - 1, len(tree.tokens) + len(read), cache)
        last = len(tree.tokens) + len(read) - 1
        self._passes.require_invariance(listed, [(*tail, *read)], [last], logits)
        return read if token in ends else [*read, token]

    def _step(self, token: int, position: int, seen: int, cache: object) -> Tensor:
        """The logits `(1, vocabulary)` after one more token, which attends to all `seen` tokens."""
        return logits_at(
            self.network,
            [0],
            input_ids=torch.tensor([[token]], device=self.device),
            position_ids=torch.tensor([[position]], device=self.device),
            attention_mask=torch.zeros(1, 1, 1, seen, dtype=self.network.dtype, device=self.device),
            **cache_arguments(self.network, cache),
        )[0]

    def _is_complete(self, tokens: list[int]) -> bool:
        return len(tokens) == self.max_new_tokens or bool(self.stop and self.stop in self._text(tokens))

    def _text(self, tokens: list[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True).lstrip()
