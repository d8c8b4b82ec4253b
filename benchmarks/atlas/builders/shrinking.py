"""Making a tiny model from the default configuration of an architecture of transformers."""

import copy
import dataclasses
import re
from typing import Any

import torch
from transformers import AutoConfig, PreTrainedConfig

from atlas.builders.case import LeftOut, with_noise

VOCABULARY = 64
FIRST_WORD = 16
"""Lower ids are special tokens."""
MOST_NUMBERS = 4_000_000
"""The limit on the entries of a model's weights and buffers."""

LIMITS = {
    r"(num|n)_(\w+_)?layers?|(en|de)coder_layers|depth|num_blocks|num_self_attends_per_block": 2,
    r"\w*vocab(_size\w*)?": VOCABULARY,
    r"\w*(n_|num_)\w*heads?(_kv)?|\w*_heads": 2,
    r"rotary_dim|mamba_d_head|\w*(d_state|state_size)|(mamba_)?chunk_size": 8,
    r"\w*head_(dim|size)|d_kv|d_head|kv_channels|dim_head|\w*_rank|num_latents": 16,
    r"\w*(hidden|intermediate|embed|embedding|ffn|proj|projection|bottleneck|feed_forward)_(size|dim)\w*": 32,
    r"d_(model|ff|inner|embed|latents)|n_(embd|inner)|dim|dff|dim_ff|emb_dim|lru_width": 32,
    r"\w*experts_per_tok\w*|(moe_)?top_?k(_experts)?|moe_k": 2,
    r"n_group|(topk|num_expert)_group|\w*n_groups|first_k_dense_replace|num_dense_layers": 1,
    r"\w*experts?(_num)?": 4,
    r"max_\w*(position\w*|seq_len)|n_positions|context_length": 512,
}
"""The general rule. A whole number whose name matches a pattern is lowered to that limit. The first match counts."""

ROTARY = {"rope_type": "default", "rope_theta": 10000.0}
HYBRID = ["linear_attention", "full_attention"]
SETTINGS: dict[str, dict[str, Any]] = {
    # The default configuration lacks a value.
    "hunyuan_v1_.*|hunyuan_vl_text|ministral": {"head_dim": 16},
    "nemotron": {"num_key_value_heads": 2},
    "deepseek_v2|dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2},
    "esm": {"vocab_size": VOCABULARY, "pad_token_id": 1, "mask_token_id": 2},
    "wav2vec2-(bert|conformer)": {"vocab_size": VOCABULARY},
    "t5|longt5|switch_transformers|encoder-decoder": {"decoder_start_token_id": 0, "pad_token_id": 0},
    "blt": {"num_hidden_layers": 2},
    "moonshine_streaming": {"num_key_value_heads": 2},
    "xmod": {"default_language": "en_XX"},
    "cohere_compass_text": {"rope_parameters": {"full_attention": ROTARY | {"mrope_section": [3, 3, 2]}}},
    "dbrx": {"attn_config": {"kv_n_heads": 1, "rope_theta": 10000.0, "clip_qkv": 8.0}},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": 64,
        "indexer_compress_ratio": 2,
    },
    # A hybrid needs one layer of each kind.
    "bamba": {"attn_layer_indices": [1], "mamba_n_heads": 8},
    "granitemoehybrid": {"layer_types": HYBRID, "mamba_n_heads": 8},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "zamba": {"layers_block_type": ["linear_attention", "hybrid", "hybrid"], "num_hidden_layers": 3},
    "zamba2?": {"attention_hidden_size": 64, "attention_head_dim": 32},
    "dory": {
        "n_input_layers": 1,
        "n_recurrent_layers": 1,
        "n_output_layers": 1,
        "num_hidden_layers": 3,
        "layer_types": None,
    },
    "gemma3n_text": {"num_kv_shared_layers": 0, "intermediate_size": 32},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]]},
    "kolibri1_1": {"index_layers": [], "kv_source_layers": [0, 1, 2], "mlp_only_layers": [0], "index_num_heads": 1},
    "cohere_asr_v2": {"alignment_head_config": {"word_timestamp_layer": 1, "word_boundary_layer": 1}},
    # Sizes that must fit each other.
    "falcon_h1": {"mamba_d_ssm": 16},
    "mamba2": {"num_heads": 4},
    "mimo_v2_flash": {"head_dim": 24, "num_attention_heads": 4},
    "longcat_flash": {"qk_head_dim": 32},
    "lilt": {"hidden_size": 48},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "funnel": {"block_sizes": [1, 1], "block_repeats": [1, 1], "num_decoder_layers": 1},
    "reformer": {"attn_layers": ["local", "lsh"], "axial_pos_shape": [16, 32], "axial_pos_embds_dim": [16, 16]},
    "(qwen2(_5)?_vl|glm4v|glm_image|glm_ocr|cosmos3_edge|hunyuan_vl|hy_v4_vl)_text": {
        "rope_parameters": ROTARY | {"mrope_section": [2, 3, 3]}
    },
    "glm4v_moe_text": {"rope_parameters": ROTARY | {"mrope_section": [2, 1, 1], "partial_rotary_factor": 0.5}},
    # Sizes that are large, and that the rule does not know.
    "longformer|led": {"attention_window": 8},
    "pegasus_x": {"block_size": 8, "num_global_tokens": 4},
    "whisper": {"max_source_positions": 12, "num_mel_bins": 8},
    "audio-spectrogram-transformer": {"max_length": 36, "num_mel_bins": 26},
}
"""Values that the rule cannot find, for each pattern of the names of architectures."""

DECODER = {"is_decoder": True, "add_cross_attention": True}
"""What `from_encoder_decoder_configs` sets, so that a model such as BERT can be the decoder of another."""

WAVEFORM = {"conv_dim": (16, 16), "conv_stride": (3, 2), "conv_kernel": (4, 3)}
"""The convolutions that turn a waveform into frames, in the family of wav2vec2."""


def tiny_model(architecture: str, model_class: Any, **settings: Any) -> Any:
    """A model with two or three narrow layers and random weights, in evaluation mode."""
    config = _shrunk(AutoConfig.for_model(architecture), settings)
    parts = [part for part in vars(config).values() if type(part) is model_class.config_class]
    config = parts[0] if parts else config  # The class may be only the part of the architecture that reads text.
    with torch.device("meta"):
        outline = model_class(copy.deepcopy(config))
    numbers = sum(tensor.numel() for tensor in [*outline.parameters(), *outline.buffers()])
    if numbers > MOST_NUMBERS:
        raise LeftOut(f"it still has {numbers:,} weights after shrinking")
    return with_noise(model_class(config).float())


def _shrunk(config: PreTrainedConfig, settings: dict[str, Any]) -> PreTrainedConfig:
    # The other attributes are computed from the fields.
    defaults = {field.name: vars(config).get(field.name) for field in dataclasses.fields(config)}
    values: dict[str, Any] = {}
    for name, value in defaults.items():
        if isinstance(value, PreTrainedConfig):
            values[name] = _shrunk(
                value, DECODER if config.model_type.endswith("encoder-decoder") and name == "decoder" else {}
            )
        elif re.search(r"token_(id|index)$|^pad_index$", name) and value is not None:
            values[name] = [_special(each) for each in value] if isinstance(value, list | tuple) else _special(value)
        elif type(value) is int:
            limit = next((limit for pattern, limit in LIMITS.items() if re.fullmatch(pattern, name)), value)
            if limit < value:
                values[name] = limit
    values |= _one_layer_of_each_kind(defaults)
    if WAVEFORM.keys() <= defaults.keys():
        values |= WAVEFORM
    for pattern, special in SETTINGS.items():
        if re.fullmatch(pattern, config.model_type):
            values |= copy.deepcopy(special)
    return type(config)(**values | settings)


def _special(token: int) -> int:
    return token if token < FIRST_WORD else token % FIRST_WORD


def _one_layer_of_each_kind(defaults: dict[str, Any]) -> dict[str, Any]:
    """Where lists say what each layer is, keep the first layer of each kind, so that a hybrid stays a hybrid."""
    depth_name = next((name for name in ("num_hidden_layers", "num_layers") if name in defaults), None)
    depth = defaults[depth_name] if depth_name else None
    lists = {name: value for name, value in defaults.items() if isinstance(value, list | tuple) and len(value) == depth}
    if not depth_name or not lists:
        return {}
    layers = list(zip(*lists.values(), strict=True))
    kept = [i for i, layer in enumerate(layers) if layers.index(layer) == i][:3]
    if len(kept) == 1:
        kept *= 2
    return {name: [value[i] for i in kept] for name, value in lists.items()} | {depth_name: len(kept)}
