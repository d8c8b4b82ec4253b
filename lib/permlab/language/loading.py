"""Loading a Hugging Face model, and telling a cache which model it is."""

import re
import threading
from importlib.metadata import version
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from permlab._core import Device, PermlabError, choose_device
from permlab._core.array_checksums import array_checksum
from permlab._core.fingerprints import fingerprint
from permlab._core.redaction import redacted
from permlab.language.encoding import Encoder
from permlab.language.model_files import files_checksum
from permlab.language.passes import Passes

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


class LoadedModel:
    """What `OptionScorer` and `ParallelReader` share: a network, its tokenizer, and a checksum of both."""

    deterministic = True
    """The same call always gives the same reply, so `order_effect` needs no test of noise."""
    needs_versions = True
    """A cache's replies without a version are not used, since permlab 0.1 scored in another way."""

    def __init__(self, model: str | PathLike[str], device: Device, chat: bool = True) -> None:
        if not isinstance(model, str | PathLike):
            raise PermlabError(
                f"model is a {type(model).__name__}; pass its name on the hub, or a folder into which you have saved "
                "it and its tokenizer with save_pretrained"
            )
        self.device = choose_device(device)
        self.tokenizer, self.network = _load(str(model))
        self.network.to(self.device, torch.float32 if self.device.type == "cpu" else None).eval()
        self._encoder = Encoder(self.tokenizer, self.network.config, str(model), chat)
        self._passes = Passes(self.network, str(model))
        self._lock = threading.Lock()  # A tokenizer cannot serve two threads at once.
        self._files, self._as_loaded = files_checksum(model), self._state()

    def fingerprint_parts(self, with_weights: bool = True) -> tuple[str, ...]:
        """What decides the replies, for a cache: the settings, the model's files, and any change since they were read.

        Args:
            with_weights: Whether to read all the weights, in order to find such a change.
        """
        state = self._state() if with_weights else self._as_loaded
        return (*self._settings(), self._files, *([] if state == self._as_loaded else [state]))

    def _settings(self) -> tuple[str, ...]:
        raise NotImplementedError

    def _state(self) -> str:
        weights = [(name, array_checksum(tensor)) for name, tensor in self.network.state_dict().items()]
        return fingerprint((weights, self.network.training, self.tokenizer.chat_template, len(self.tokenizer)))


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
