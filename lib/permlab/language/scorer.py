"""Scoring the options of a question with a Hugging Face model."""

import inspect
import re
import threading
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from permlab._core import Device, PermlabError, choose_device
from permlab._core.array_checksums import array_checksum
from permlab._core.fingerprints import fingerprint
from permlab._core.redaction import redacted
from permlab.language.model_files import files_checksum
from permlab.language.prompts import TEMPLATE, position_names, prompt, scorer_name

OLDEST_TRANSFORMERS = (5, 1)
"""transformers 5.0.0 rescales the output of T5, and so gives other scores."""


def require_transformers() -> None:
    remedy = 'in permlab\'s folder, run pip install ".[language]"'
    if find_spec("transformers") is None:
        raise PermlabError(f"a language model needs transformers; {remedy}")
    installed = version("transformers")
    if tuple(map(int, re.findall(r"\d+", installed)[:2])) < OLDEST_TRANSFORMERS:
        oldest = ".".join(map(str, OLDEST_TRANSFORMERS))
        raise PermlabError(f"a language model needs transformers {oldest} or later, and {installed} is here; {remedy}")


class OptionScorer:
    """A language model as a function of a question's options, for `order_effect` and `order_free`.

    The model reads the question, a line such as `A. text` for each option, and `Answer:`. An option's score is the
    probability of its letter as the next token, among the letters offered. It needs the `language` extra.

    Args:
        model: The name of a model on the Hugging Face hub, which is downloaded on first use, or a folder that holds
            one. It may be an encoder and decoder, or a decoder alone, whose chat template is used if it has one. Its
            weights must be safetensors, and no code that comes with it is run.
        template: The prompt, with `{question}` and `{options}` where those go.
        device: Where the model runs, such as `cpu` or `cuda`. `auto` chooses for you.

    The example downloads a model. For many questions it is quicker to pass `ask.batch`, with `batch_size=24`.

    >>> from permlab import order_effect
    >>> ask = OptionScorer("google/flan-t5-small")  # doctest: +SKIP
    >>> probabilities = ask(["Mars", "Venus"], "Which planet is red?")  # doctest: +SKIP
    >>> effect = order_effect(ask, [["Mars", "Venus"]], contexts=["Which is red?"], returns="scores")  # doctest: +SKIP
    """

    def __init__(self, model: str | PathLike[str], *, template: str = TEMPLATE, device: Device = "auto") -> None:
        self.name = scorer_name(model, template)
        """The name in reports and caches."""
        self.template, self.device = template, choose_device(device)
        self.tokenizer, self.network = _load(str(model))
        self.network.to(self.device, torch.float32 if self.device.type == "cpu" else None).eval()
        self._is_decoder = not self.network.config.is_encoder_decoder
        self._is_chat = self._is_decoder and bool(self.tokenizer.chat_template)
        self._lock = threading.Lock()  # A tokenizer cannot serve two threads at once.
        self._files, self._as_loaded = files_checksum(model), self._state()

    def fingerprint_parts(self, with_weights: bool = True) -> tuple[str, ...]:
        """What decides the scores, for a cache: the prompt, the model's files, and any change since they were read.

        Args:
            with_weights: Whether to read all the weights, in order to find such a change.
        """
        state = self._state() if with_weights else self._as_loaded
        return (self.template, self._files) if state == self._as_loaded else (self.template, self._files, state)

    def _state(self) -> str:
        weights = [(name, array_checksum(tensor)) for name, tensor in self.network.state_dict().items()]
        return fingerprint((weights, self.network.training, self.tokenizer.chat_template, len(self.tokenizer)))

    def __call__(self, options: Sequence[object], question: object = "") -> list[float]:
        """The probability of each option, as the answer to the question. The probabilities sum to 1."""
        return self.batch([options], [question])[0]

    def batch(self, lists: Sequence[Sequence[object]], questions: Sequence[object] = ()) -> list[list[float]]:
        """Score several questions at once. Only prompts of equal length run together, so no padding affects a score.

        Args:
            lists: The options of each question.
            questions: The text of each question.

        Returns:
            For each question, the probability of each option.
        """
        pairs = zip(lists, questions or [""] * len(lists), strict=True)
        with self._lock, torch.inference_mode():
            prompts = [self._tokens(prompt(options, question, self.template)) for options, question in pairs]
            letters = {n: list(map(self._letter_token, position_names(n))) for n in set(map(len, lists))}
            scores: dict[int, list[float]] = {}
            for length in set(map(len, prompts)):
                rows = [row for row, tokens in enumerate(prompts) if len(tokens) == length]
                logits = self._next_token_logits(torch.tensor([prompts[row] for row in rows], device=self.device))
                for row, of_tokens in zip(rows, logits.cpu(), strict=True):
                    scores[row] = of_tokens[letters[len(lists[row])]].double().softmax(0).tolist()
        return [scores[row] for row in range(len(lists))]

    def _tokens(self, text: str) -> list[int]:
        if self._is_chat:
            message = {"role": "user", "content": text}
            text = self.tokenizer.apply_chat_template([message], add_generation_prompt=True, tokenize=False)
        tokens = self.tokenizer(text, add_special_tokens=not self._is_chat, verbose=False)["input_ids"]
        most = getattr(self.network.config, "max_position_embeddings", None)
        if most and len(tokens) > most:
            raise PermlabError(f"the prompt has {len(tokens):,} tokens, and {self.name} reads {most:,}; shorten it")
        return tokens

    def _letter_token(self, letter: str) -> int:
        """A plain decoder continues the prompt's last line, so its letter follows a space. Others begin a new text."""
        before = "Answer:" if self._is_decoder and not self._is_chat else ""
        start, whole = (
            self.tokenizer.encode(text, add_special_tokens=False) for text in (before, f"{before} {letter}".strip())
        )
        if len(whole) != len(start) + 1 or whole[-1] == self.tokenizer.unk_token_id:
            raise PermlabError(f"{self.name} has no single token for the letter {letter}; offer fewer options")
        return whole[-1]

    def _next_token_logits(self, tokens: Tensor) -> Tensor:
        """From `(prompts, length)` to `(prompts, vocabulary)`."""
        arguments: dict[str, Any] = {"attention_mask": torch.ones_like(tokens), "use_cache": False}
        if not self._is_decoder:
            start = self.network.generation_config.decoder_start_token_id
            arguments["decoder_input_ids"] = torch.full_like(tokens[:, :1], start)
        elif "logits_to_keep" in inspect.signature(self.network.forward).parameters:
            arguments["logits_to_keep"] = 1  # Those of all positions could take gigabytes.
        return self.network(input_ids=tokens, **arguments).logits[:, -1]


def _load(model: str) -> tuple[Any, Any]:
    """A model that is on this machine is loaded without any use of the network."""
    require_transformers()
    folder = Path(model).expanduser()
    source = str(folder) if folder.is_dir() else model
    try:
        try:
            return _from_pretrained(source, local_files_only=True)
        except OSError:
            return _from_pretrained(source, local_files_only=False)
    except Exception as error:  # The hub, the network and each file format have errors of their own.
        cause = redacted(str(error).strip().partition("\n")[0]) or type(error).__name__
        raise PermlabError(
            f"cannot load the model {model!r} ({cause}); check its name and the network, or name a folder that holds it"
        ) from error


def _from_pretrained(source: str, local_files_only: bool) -> tuple[Any, Any]:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    options = {"trust_remote_code": False, "local_files_only": local_files_only}
    config = AutoConfig.from_pretrained(source, **options)
    if any(name.endswith("ForMaskedLM") for name in config.architectures or ()):
        raise ValueError("it fills in blanks, and does not continue a text")
    kind: Any = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    # The tokenizer comes first, so that a model whose weights are on this machine always has its tokenizer here too.
    tokenizer = AutoTokenizer.from_pretrained(source, **options)
    network, found = kind.from_pretrained(source, use_safetensors=True, output_loading_info=True, **options)
    if found["missing_keys"]:
        raise ValueError("it lacks weights that are needed to continue a text")
    return tokenizer, network
