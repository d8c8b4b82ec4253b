"""Every architecture of transformers that reads text or speech, with the batches that its collators make."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers.models.auto import modeling_auto as auto

from atlas.builders.case import Built, Case, LeftOut
from atlas.builders.shrinking import FIRST_WORD, VOCABULARY, tiny_model
from atlas.probe.sequences import Example, Packed, Padded

LENGTHS = (8, 5, 6)
TARGET_LENGTHS = (3, 6, 4)
FRAMES = (46, 27, 35)
PROMPT = 2
IGNORED = -100

Call = Callable[[str, Any], Built]
"""Builds a model from the name of its architecture and its class."""


def cases() -> Iterator[Case]:
    """Each class is called in each way of the first family that holds it."""
    headed = {name for family, _ in FAMILIES for name in family}
    encoders = {name: model for name, model in auto.MODEL_MAPPING_NAMES.items() if name not in headed}
    seen = set()
    for family, calls in (*FAMILIES, (encoders, ENCODER_CALLS)):
        for architecture, classes in family.items():
            model = classes if isinstance(classes, str) else classes[0]
            if model not in seen:
                seen.add(model)
                for words, call in calls.items():
                    yield Case("transformers", model, words, partial(_build, call, architecture, model))


def _build(call: Call, architecture: str, model: str) -> Built:
    if not hasattr(transformers, model):
        raise LeftOut("transformers does not export its class")
    return call(architecture, getattr(transformers, model))


def causal(architecture: str, model_class: Any, left: bool = False, labels: bool = False) -> Built:
    def example(i: int) -> Example:
        text = _text(LENGTHS[i])
        return text | ({"labels": text["input_ids"].index_fill(0, torch.arange(PROMPT), IGNORED)} if labels else {})

    return _padded(_decoder(architecture, model_class), example, left)


def packed(architecture: str, model_class: Any) -> Built:
    """The row of `DataCollatorWithFlattening`. transformers separates its documents only if there is no cache."""
    if "position_ids" not in _parameters(model_class):
        raise LeftOut("it takes no position_ids, which mark the documents")
    model = _decoder(architecture, model_class)
    documents, others = ([_tokens(n) for n in LENGTHS] for _ in range(2))
    return Built(model, Packed(documents, others, {"use_cache": False}), {"ordered": True})


def masked(architecture: str, model_class: Any, left: bool = False, labels: bool = False) -> Built:
    def example(i: int) -> Example:
        hidden_words = _tokens(LENGTHS[i]).where(torch.arange(LENGTHS[i]) % 2 == 1, IGNORED)
        return _text(LENGTHS[i]) | ({"labels": hidden_words} if labels else {})

    return _padded(tiny_model(architecture, model_class), example, left)


def encoder(architecture: str, model_class: Any, left: bool = False) -> Built:
    parameters = _parameters(model_class)
    if "input_ids" not in parameters or any(name.startswith(OTHER_MEDIA) for name in parameters):
        raise LeftOut("it has no head for text or speech, and it reads or writes something other than text")
    if "decoder_input_ids" in parameters:
        return translation(architecture, model_class, left)
    return masked(architecture, model_class, left)


def translation(architecture: str, model_class: Any, left: bool = False, labels: bool = False) -> Built:
    """Only the source is padded on the left. A model without an encoder is listed here because it also reads sound."""
    if "decoder_input_ids" not in _parameters(model_class):
        return causal(architecture, model_class, left, labels)
    model = tiny_model(architecture, model_class)
    return _padded(model, lambda i: _text(LENGTHS[i]) | _target(i, labels), left, has_decoder=True)


def transcription(architecture: str, model_class: Any) -> Built:
    if "decoder_input_ids" not in _parameters(model_class):
        raise LeftOut("it needs its processor, which puts tokens for the sound into a prompt")
    model = tiny_model(architecture, model_class)
    return _padded(model, lambda i: _sound(model, i) | _target(i, labels=False), has_decoder=True)


def speech(architecture: str, model_class: Any, mask: bool = True) -> Built:
    if not mask and model_class.main_input_name != "input_values":
        raise LeftOut("only waveforms are padded without a mask")
    model = tiny_model(architecture, model_class)
    return _padded(model, lambda i: _sound(model, i, mask))


def _decoder(architecture: str, model_class: Any) -> Any:
    """BERT and its relatives are causal only if their configuration says so."""
    can_be_encoder = hasattr(transformers.CONFIG_MAPPING[architecture], "is_decoder")
    return tiny_model(architecture, model_class, **({"is_decoder": True} if can_be_encoder else {}))


def _padded(model: Any, example: Callable[[int], Example], left: bool = False, has_decoder: bool = False) -> Built:
    examples, others = ([example(i) for i in range(len(LENGTHS))] for _ in range(2))
    pad = getattr(getattr(model.config, "text_config", model.config), "pad_token_id", None) or 0
    values = {"input_ids": pad, "decoder_input_ids": pad, "labels": IGNORED}
    varying = [name for name in examples[0] if len({len(each[name]) for each in examples}) > 1]
    on_left = ("input_ids", "attention_mask") if has_decoder else tuple(varying)
    batch = Padded(
        examples,
        others,
        fills={name: values.get(name, 0) for name in varying},
        left=on_left if left else (),
        output_left=left and not has_decoder,
    )
    if model.config.model_type in SAMPLES_PER_FRAME:  # Its processor pads to whole frames.
        batch = replace(batch, more=(SAMPLES_PER_FRAME[model.config.model_type],))
    return Built(model, batch, {} if "input_ids" in examples[0] else {"ordered": True})


def _tokens(length: int) -> Tensor:
    return torch.randint(FIRST_WORD, VOCABULARY, (length,))


def _text(length: int) -> Example:
    return {"input_ids": _tokens(length), "attention_mask": torch.ones(length, dtype=torch.long)}


def _target(i: int, labels: bool) -> Example:
    text = _text(TARGET_LENGTHS[i])
    return {"labels": text["input_ids"]} if labels else {f"decoder_{name}": x for name, x in text.items()}


def _sound(model: Any, i: int, mask: bool = True) -> Example:
    """A waveform or a spectrogram. Two architectures take only spectrograms of one fixed size, and no mask."""
    config, frames = model.config, FRAMES[i]
    if config.model_type == "whisper":
        return {"input_features": torch.randn(config.num_mel_bins, 2 * config.max_source_positions)}
    if config.model_type == "audio-spectrogram-transformer":
        return {"input_values": torch.randn(config.max_length, config.num_mel_bins)}
    if "input_values" in _parameters(type(model)):
        frames *= SAMPLES_PER_FRAME.get(config.model_type, 2)
        sound = {"input_values": torch.randn(frames)}
    else:
        listener = getattr(config, "encoder_config", config)
        bins = next((getattr(listener, name) for name in BINS if hasattr(listener, name)), None)
        if bins is None:
            raise LeftOut("its configuration does not give the size of a spectrogram")
        sound = {"input_features": torch.randn(frames, bins * STACKED_FRAMES.get(config.model_type, 1))}
    return sound | ({"attention_mask": torch.ones(frames, dtype=torch.long)} if mask else {})


def _parameters(model_class: Any) -> list[str]:
    return list(inspect.signature(model_class.forward).parameters)


OTHER_MEDIA = (
    "pixel_",
    "input_features",
    "input_values",
    "image",
    "visual_",
    "audio_",
    "flattened_patches",
    "speaker_",
)
BINS = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")
"""The names that configurations give to the number of features in one frame of a spectrogram."""
SAMPLES_PER_FRAME = {"moonshine": 64, "moonshine_streaming": 80}
"""These models shorten a waveform by a factor that their configuration cannot change."""

STACKED_FRAMES = {"granite_speech5_ctc": 4}
"""This model's processor joins several frames into one."""

LEFT, RIGHT, LABELS = "padded on the left", "padded on the right", "padded on the right, with labels"
ENCODER_CALLS: dict[str, Call] = {LEFT: partial(encoder, left=True), RIGHT: encoder}
FAMILIES: tuple[tuple[Any, dict[str, Call]], ...] = (
    (
        auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
        {LEFT: partial(causal, left=True), LABELS: partial(causal, labels=True), "packed": packed},
    ),
    (
        auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
        {LEFT: partial(translation, left=True), LABELS: partial(translation, labels=True)},
    ),
    (
        auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
        {LEFT: partial(masked, left=True), LABELS: partial(masked, labels=True)},
    ),
    (auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES, {"speech, padded on the right": transcription}),
    (
        auto.MODEL_FOR_CTC_MAPPING_NAMES,
        {"speech, padded on the right": speech, "speech, padded without a mask": partial(speech, mask=False)},
    ),
    (auto.MODEL_FOR_AUDIO_CLASSIFICATION_MAPPING_NAMES, {"speech, padded on the right": speech}),
)
"""The library's tables of architectures, each with the ways in which its models are called."""
