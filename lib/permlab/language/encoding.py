"""From texts to tokens. A word's token depends on what stands before it, so each text is encoded in its real place."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from permlab._core import PermlabError
from permlab.language.prompts import filled
from permlab.language.trees import SideBySide, Tokens, common_length

_NO_LIMIT = 10**9
"""A tokenizer without a limit states a larger number than this."""


class Encoder:
    def __init__(self, tokenizer: Any, config: Any, name: str, chat: bool) -> None:
        self.tokenizer, self.name, self.may_chat = tokenizer, name, chat
        self.is_decoder = not config.is_encoder_decoder
        settings = config.get_text_config() if self.is_decoder else config
        limits = [getattr(settings, each, None) for each in ("max_position_embeddings", "n_positions", "max_seq_len")]
        self.limit = next((each for each in (*limits, tokenizer.model_max_length) if each and each > 0), _NO_LIMIT)

    @property
    def is_chat(self) -> bool:
        return self.may_chat and self.is_decoder and bool(self.tokenizer.chat_template)

    def encode(self, texts: Sequence[str], whole: bool = True) -> list[Tokens]:
        """A `whole` prompt gets the tokenizer's special tokens, unless a chat template has written them."""
        special = whole and not self.is_chat
        return list(map(tuple, self.tokenizer(list(texts), add_special_tokens=special, verbose=False)["input_ids"]))

    def require_length(self, length: int, answer: int = 1) -> None:
        """The last token of the `answer` is never read."""
        if length + answer - 1 > self.limit:
            size = f"the prompt has {length:,} tokens" + (f", its answer up to {answer:,}" if answer > 1 else "")
            raise PermlabError(f"{size}, and {self.name} reads {self.limit:,}; shorten it")

    def require_distinct(self, options: Sequence[str]) -> None:
        """A tokenizer gives all unknown signs one token, so `x < 2` and `x ≤ 2` may be the same to a model."""
        first: dict[Tokens, str] = {}
        for option, tokens in zip(options, self.encode(options, whole=False), strict=True):
            if first.setdefault(tokens, option).split() != option.split():
                one, other = sorted([first[tokens], option])
                raise PermlabError(
                    f"{self.name} cannot tell the options {one[:60]!r} and {other[:60]!r} apart, since they have the "
                    "same tokens; write them in words, or choose another model"
                )

    def conversation(self, prompt: str) -> str:
        """The text that the model continues: the prompt, inside its chat template if it has one."""
        if not self.is_chat:
            return prompt
        text = self._chat([{"role": "user", "content": prompt}])
        # Some templates open a block of thoughts whatever they are told. An empty block lets the answer follow.
        return f"{text}\n</think>\n\n" if text.rstrip().endswith("<think>") else text

    def _chat(self, messages: list[dict[str, str]]) -> str:
        options = {"tokenize": False, "enable_thinking": False, "thinking": False}
        return self.tokenizer.apply_chat_template(messages, add_generation_prompt=len(messages) == 1, **options)

    def _gap(self, text: str) -> str:
        """What stands between a conversation and its answer. A chat template shows it when it writes an answer."""
        if not self.is_chat:
            return " " if text[-1:].strip() and text[-1] not in "([{<*\"'" else ""
        question = {"role": "user", "content": "Q"}
        with suppress(Exception):  # A template is a program, which may refuse anything.
            start, whole = self._chat([question]), self._chat([question, {"role": "assistant", "content": "A"}])
            for gap in ("", " ", "\n"):
                if whole.startswith(f"{start}{gap}A"):
                    return gap
        return " " if text[-1].isalnum() or text[-1] == ":" else ""

    def with_answers(self, prompts: Sequence[str], answers: Sequence[str]) -> list[tuple[Tokens, list[Tokens]]]:
        """For each prompt, its tokens and those of each answer. The prompts must end alike."""
        texts = [self.conversation(prompt) for prompt in prompts]
        if not self.is_decoder:
            return [(tokens, self.encode(answers, whole=False)) for tokens in self.encode(texts)]
        endings = ["", *(self._gap(texts[0]) + answer for answer in answers)]
        encoded = iter(self.encode([text + ending for text in texts for ending in endings]))
        found = []
        for _ in texts:
            alone, *wholes = (self._open(next(encoded)) for _ in endings)
            shared = common_length(alone, *wholes)  # A space at the end of the prompt may join the answer's token.
            found.append((alone[:shared], [whole[shared:] for whole in wholes]))
        return found

    def _open(self, tokens: Tokens) -> Tokens:
        """Without the token by which some tokenizers end each text."""
        is_closed = not self.is_chat and tokens[-1:] == (self.tokenizer.eos_token_id,)
        return tokens[:-1] if is_closed else tokens

    def side_by_side(
        self, template: str, place: str, question: str, items: Sequence[str]
    ) -> tuple[SideBySide, Tokens, str]:
        """Put each item in the `place` of the template, where it ends with the line breaks that follow that place.

        Returns:
            The start of the prompt with the items, the tokens that follow them, and the prompt with the first item.
        """
        marker = "<list>"
        while marker in template + question:
            marker = f"<{marker}>"
        prompt = filled(template, **{"question": question, place: marker})
        before, _, rest = self.conversation(prompt).partition(marker)
        after = rest.lstrip("\n")
        texts = [before, before + after, *(before + item + rest for item in items)]
        start, without, *wholes = map(self._open, self.encode(texts))
        head = common_length(start, *wholes)
        tail = common_length(*(tokens[head:][::-1] for tokens in (without, *wholes)))
        if not tail:
            raise PermlabError("nothing follows the list; end the template with a few words, such as 'Answer:'")
        listed = SideBySide(start[:head], tuple(tokens[head:-tail] for tokens in wholes))
        return listed, wholes[0][-tail:], prompt.replace(marker, items[0])
