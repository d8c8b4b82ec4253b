"""A client for any chat server with OpenAI's interface."""

import os
import weakref
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from permlab._core import PermlabError
from permlab._core.redaction import redacted, without_keys
from permlab.diagnosis.lists.calling import as_items
from permlab.language.chat_letters import chosen_position, without_thoughts
from permlab.language.prompts import CHAT_TEMPLATE, LETTERS, filled, prompt, require_one_place

READER_TEMPLATE = "Answer the question from these passages, in a few words.\n\n{items}\n\nQuestion: {question}"
_METHOD = "chat 2"
"""A part of the version in a cache. Raise it with any change that reads a reply differently."""
_RETRIES = 5
_NO_KEY = "none"
"""The package insists on a key, although many servers need none."""


class ChatModel:
    """A model on a server with OpenAI's interface, as a function for `order_effect` and `order_free`.

    Call it as `ask(options, question)` for the position of the option that it chooses. Pass `ask.read` for a free
    text about passages. If the server is busy, it waits as long as the server asks, up to two minutes, and tries five
    more times. The key appears in no reply, error, report or cache. It needs the `chat` extra.

    Args:
        model: The name by which the server knows the model.
        url: The server's address, up to and including `/v1`. Without it, the `openai` package chooses: the variable
            `OPENAI_BASE_URL`, or else OpenAI's own server.
        api_key: The key that is sent to the server. By default it is the variable `CHAT_API_KEY` if there is a `url`,
            and `OPENAI_API_KEY` if there is none. So your key for OpenAI does not go to another server.
        template: The prompt for options, with `{question}` and `{options}` where those go.
        reader_template: The prompt of `read`, with `{items}` for the passages, and `{question}`.
        **settings: Further fields of each request, such as `temperature=0`. None is sent by default, since
            reasoning models refuse a temperature.

    The example needs a server.

    >>> ask = ChatModel("my-model", url=os.environ["CHAT_URL"])  # doctest: +SKIP
    >>> ask(["Venus", "Mars"], "Which planet is red?")  # doctest: +SKIP
    1
    """

    def __init__(
        self,
        model: str,
        url: str | None = None,
        *,
        api_key: str | None = None,
        template: str = CHAT_TEMPLATE,
        reader_template: str = READER_TEMPLATE,
        **settings: Any,
    ) -> None:
        if not isinstance(model, str) or not model:
            raise PermlabError("model must be a text; pass the name by which the server knows the model")
        if url is not None and not _is_address(url):
            raise PermlabError("url is no address; pass one that begins with http:// or https://, and ends in /v1")
        if "base_url" in settings:  # It would go to the default server as a field, along with the key.
            raise PermlabError("ChatModel has no argument base_url; pass the address as url")
        require_one_place(template, "options")
        require_one_place(reader_template, "items")
        if find_spec("openai") is None:
            raise PermlabError('a chat model needs the package openai; in permlab\'s folder, run pip install ".[chat]"')
        self._key_variable = "CHAT_API_KEY" if url else "OPENAI_API_KEY"
        key = (os.environ.get(self._key_variable, "") if api_key is None else str(api_key)).strip()
        if not (key or url or os.environ.get("OPENAI_BASE_URL")):
            raise PermlabError("there is no key for OpenAI's server; set OPENAI_API_KEY, or pass a url (--url)")
        from openai import OpenAI

        self.name = model
        """The name of the model, also in reports and caches."""
        self.template, self.reader_template, self.settings = template, reader_template, settings
        self._client = OpenAI(api_key=key or _NO_KEY, base_url=url, max_retries=_RETRIES)
        self._is_unreachable = False
        weakref.finalize(self, self._client.close)

    def __call__(self, options: Sequence[object], question: object = "") -> int | None:
        """The position of the option whose letter the model gives. It is None if the reply has no clear letter."""
        options = as_items("options", options)
        if len(options) > len(LETTERS):
            raise PermlabError(f"there are {len(options):,} options but only {len(LETTERS)} letters; offer fewer")
        reply, is_cut_off = self._completed(prompt(options, question, self.template))
        return chosen_position(reply, options, is_cut_off)

    def read(self, passages: Sequence[object], question: object = "") -> str | None:
        """The model's answer to a question about the passages, as a free text. It is None if there is none.

        Args:
            passages: The texts, in the order in which the model reads them.
            question: What it is asked after them.
        """
        items = "\n\n".join(map(str, as_items("passages", passages)))
        return self.reply(filled(self.reader_template, items=items, question=str(question)))

    read.returns = "value"  # type: ignore[attr-defined]

    def reply(self, text: str) -> str | None:
        """The model's reply to a prompt of your own, without its thoughts. It is None if the reply has no text.

        Args:
            text: The whole prompt. It is sent as one message of the user.

        Raises:
            PermlabError: If the server cannot be reached, or refuses the request.
        """
        return self._completed(text)[0] or None

    def _completed(self, text: str) -> tuple[str, bool]:
        """The reply, and whether a limit on its length cut it off."""
        from openai import APIConnectionError

        # Without this, each of a thousand calls would wait for a server that is not there.
        client = self._client.with_options(max_retries=0) if self._is_unreachable else self._client
        try:
            completion = client.chat.completions.create(
                model=self.name, messages=[{"role": "user", "content": text}], extra_body=self.settings
            )
        except Exception as error:  # Its text and its request may hold the key, so it is not passed on.
            self._is_unreachable, failure = isinstance(error, APIConnectionError), f"{type(error).__name__}: {error}"
        else:
            self._is_unreachable = False
            reply = without_keys(without_thoughts(_text_of(completion)), [self._client.api_key])
            return reply, any(choice.finish_reason == "length" for choice in completion.choices or ())
        cause = redacted(failure, [self._client.api_key])
        raise PermlabError(
            f"{self.name} gave no reply ({cause}); check the address, the model's name and the key, which comes from "
            f"api_key or else from {self._key_variable}"
        )

    def fingerprint_parts(self, with_weights: bool = True) -> tuple[Any, ...]:
        """What decides the replies, as far as a client can know. A cache checks the rest by asking.

        Args:
            with_weights: It has no effect, since the weights are on the server.
        """
        address = without_keys(str(self._client.base_url))
        return _METHOD, self.name, address, self.template, self.reader_template, repr(sorted(self.settings.items()))

    def __repr__(self) -> str:
        return f"ChatModel({self.name!r})"


def _is_address(url: object) -> bool:
    try:
        parts = urlsplit(url) if isinstance(url, str) else None
        return bool(parts and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        return False


def _text_of(completion: Any) -> str:
    """Some servers give the content as a list of parts."""
    if not hasattr(completion, "choices"):
        raise PermlabError("the server's reply is not that of a chat model; check that the address ends in /v1")
    message = completion.choices[0].message if completion.choices else None
    content = getattr(message, "content", None)
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
