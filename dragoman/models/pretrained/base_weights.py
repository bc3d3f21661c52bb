"""Renaming a `transformers` model's weights to those of `PretrainedNetwork`."""

import re
from typing import Any

import torch
from torch import Tensor

from dragoman.models.pretrained.network_config import NetworkConfig
from dragoman.runtime.errors import DragomanError

ACTIVATION_NAMES = {"swish": "silu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
# Regular expressions, applied in order.
T5_RENAMES = {
    r"\.block\.0\.layer\.0\.SelfAttention\.relative_attention_bias": "_bias",
    r"\.final_layer_norm": "_norm",
    r"(encoder\.block\.\d+)\.layer\.1": r"\1.layer.2",  # the encoder has no cross-attention
    r"\.block|\.SelfAttention|\.EncDecAttention|\.DenseReluDense": "",
    r"layer\.0": "attention",
    r"layer\.1": "cross_attention",
    r"layer\.2": "feed_forward",
    r"layer_norm": "norm",
    r"\.q\.": ".query.",
    r"\.k\.": ".key.",
    r"\.v\.": ".value.",
    r"\.w?o\.": ".output.",
    r"\.wi(_0)?\.": ".expand.",
    r"\.wi_1\.": ".gated.",
}
BART_RENAMES = {
    r"^model\.|\.layers": "",
    r"coder\.layer_norm": "coder_norm",
    r"_attn_layer_norm": "_attn.norm",
    r"self_attn": "attention",
    r"encoder_attn": "cross_attention",
    r"final_layer_norm": "feed_forward.norm",
    r"fc1": "feed_forward.expand",
    r"fc2": "feed_forward.output",
    r"q_proj": "query",
    r"k_proj": "key",
    r"v_proj": "value",
    r"out_proj": "output",
}
VOCABULARY_OR_POSITION_PATTERN = re.compile("shared|embed_|lm_head|final_logits_bias")


def build_network_config(base_model: Any, trainable_token_count: int) -> NetworkConfig:
    config = base_model.config
    if config.model_type.endswith("t5"):
        activation, values = config.dense_act_fn, _describe_t5(config)
    else:
        activation, values = config.activation_function, _describe_bart(config)
    values |= {
        "width": config.d_model,
        "activation": ACTIVATION_NAMES.get(activation, activation),
        "tied": torch.equal(base_model.get_input_embeddings().weight, base_model.lm_head.weight),
        "trainable_tokens": trainable_token_count,
    }
    return NetworkConfig.parse(values, "pretrained.base is not supported: network")


def convert_layer_weights(base_model: Any, network: NetworkConfig) -> dict[str, Tensor]:
    """Return the weights that do not depend on the vocabulary."""
    weights = {}
    for name, tensor in base_model.state_dict().items():
        if not VOCABULARY_OR_POSITION_PATTERN.search(name):
            for pattern, text in (T5_RENAMES if network.family == "t5" else BART_RENAMES).items():
                name = re.sub(pattern, text, name)
            # T5 does not divide the attention scores by √d.
            is_unscaled = network.family == "t5" and name.endswith("query.weight")
            weights[name] = tensor * network.head_size**0.5 if is_unscaled else tensor.contiguous()
    if getattr(base_model.config, "scale_decoder_outputs", False):
        weights["decoder_norm.weight"] = weights["decoder_norm.weight"] * network.width**-0.5
    return weights


def _describe_t5(config: Any) -> dict[str, Any]:
    return {
        "family": "t5",
        "encoder_layers": config.num_layers,
        "decoder_layers": config.num_decoder_layers,
        "heads": config.num_heads,
        "head_size": config.d_kv,
        "encoder_feed_forward": config.d_ff,
        "decoder_feed_forward": config.d_ff,
        "gated": config.is_gated_act,
        "embedding_scale": 1.0,
        "norm_epsilon": config.layer_norm_epsilon,
        "relative_buckets": config.relative_attention_num_buckets,
        "relative_max_distance": config.relative_attention_max_distance,
    }


def _describe_bart(config: Any) -> dict[str, Any]:
    if not getattr(config, "share_encoder_decoder_embeddings", True):
        raise DragomanError(
            "pretrained.base: separate source and target vocabularies are not supported"
        )
    if config.encoder_attention_heads != config.decoder_attention_heads:
        raise DragomanError("pretrained.base: the encoder and decoder need the same head count")
    return {
        "family": config.model_type,
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        "heads": config.encoder_attention_heads,
        "head_size": config.d_model // config.encoder_attention_heads,
        "encoder_feed_forward": config.encoder_ffn_dim,
        "decoder_feed_forward": config.decoder_ffn_dim,
        "gated": False,
        "embedding_scale": config.d_model**0.5 if config.scale_embedding else 1.0,
        "norm_epsilon": 1e-5,
    }
