"""Exporting a model whose architecture has `supports_export` to CTranslate2."""

import tempfile
from pathlib import Path
from typing import Any, Literal

import ctranslate2
import numpy as np
import torch
from ctranslate2.specs import Activation, TransformerSpec
from numpy.typing import NDArray

from dragoman.models.interface import PackedBatch
from dragoman.models.model_directory import ModelDirectory
from dragoman.models.storage import CPU, load_model
from dragoman.runtime.errors import DragomanError
from dragoman.translation.export_engine import convert_ids_to_strings

Precision = Literal["int8", "float32"]

# Without VNNI, x86 multiplies uint8 activations by int8 weights and adds pairs of products in a
# saturating int16 (VPMADDUBSW). 2 * 255 * 64 is the largest such sum that cannot saturate.
MAX_QUANTIZED_WEIGHT = 64
ACTIVATIONS = {
    "relu": Activation.RELU,
    "silu": Activation.SWISH,
    "gelu": Activation.GELU,
    "gelu_tanh": Activation.GELUTanh,
}


def export_model(
    directory: ModelDirectory,
    output_directory: Path,
    precision: Precision = "int8",
    shortlist: list[int] | None = None,
) -> None:
    """Write the export, after verifying that it computes the same function as the torch model."""
    model = load_model(directory, CPU)
    all_ids = list(range(directory.config.vocabulary_sizes[-1]))
    with tempfile.TemporaryDirectory() as temporary_directory:
        _build_spec(directory, model, all_ids, "float32").save(temporary_directory)
        _verify_export(directory, model, temporary_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    _build_spec(directory, model, shortlist or all_ids, precision).save(str(output_directory))


def _build_spec(
    directory: ModelDirectory, model: Any, shortlist: list[int], precision: Precision
) -> Any:
    def set_weight(spec: Any, weight: torch.Tensor) -> None:
        spec.weight = _convert_to_numpy(weight)
        if precision == "int8":
            spec.weight, spec.weight_scale = quantize_rows(spec.weight)

    def set_linear(spec: Any, *fused_layers: torch.nn.Linear) -> None:
        set_weight(spec, torch.cat([layer.weight for layer in fused_layers]))
        if fused_layers[0].bias is not None:
            spec.bias = _convert_to_numpy(torch.cat([layer.bias for layer in fused_layers]))

    network, embeddings = model.config, model.embeddings
    # A pretrained model's config has these attributes; the defaults describe `Transformer`.
    family = getattr(network, "family", None)
    activation = getattr(network, "activation", "silu" if network.gated else "relu")
    spec = TransformerSpec.from_config(
        (len(model.encoder), len(model.decoder)),
        network.heads,
        pre_norm=family != "marian",
        activation=ACTIVATIONS[activation],
        ffn_glu=network.gated,
        relative_attention_bias=family == "t5",
        rms_norm=family == "t5",
    )
    set_weight(spec.encoder.embeddings[0], embeddings.source)
    set_weight(spec.decoder.embeddings, embeddings.target[shortlist])
    set_weight(spec.decoder.projection, embeddings.output[shortlist])
    if model.output_bias is not None:
        spec.decoder.projection.bias = _convert_to_numpy(model.output_bias[shortlist])
    positional_encoding = model.compute_positional_encoding(
        directory.config.text.max_position_count
    )
    for stack_spec, layers, final_norm in (
        (spec.encoder, model.encoder, model.encoder_norm),
        (spec.decoder, model.decoder, model.decoder_norm),
    ):
        if family:
            stack_spec.scale_embeddings = np.float32(network.embedding_scale)
        if family == "t5":
            bias = model.encoder_bias if stack_spec is spec.encoder else model.decoder_bias
            _set_relative_bias(stack_spec, bias, network.head_size)
        else:
            stack_spec.position_encodings.encodings = _convert_to_numpy(positional_encoding)
        if family != "marian":
            _set_layer_norm(stack_spec.layer_norm, final_norm)
        for layer_spec, layer in zip(stack_spec.layer, layers, strict=True):
            attention_spec, attention = layer_spec.self_attention, layer.attention
            _set_layer_norm(attention_spec.layer_norm, attention.norm)
            set_linear(attention_spec.linear[0], attention.query, attention.key, attention.value)
            set_linear(attention_spec.linear[1], attention.output)
            if stack_spec is spec.decoder:
                attention_spec, attention = layer_spec.attention, layer.cross_attention
                _set_layer_norm(attention_spec.layer_norm, attention.norm)
                set_linear(attention_spec.linear[0], attention.query)
                set_linear(attention_spec.linear[1], attention.key, attention.value)
                set_linear(attention_spec.linear[2], attention.output)
            _set_layer_norm(layer_spec.ffn.layer_norm, layer.feed_forward.norm)
            set_linear(layer_spec.ffn.linear_0, layer.feed_forward.expand)
            set_linear(layer_spec.ffn.linear_1, layer.feed_forward.output)
            if network.gated:
                set_linear(layer_spec.ffn.linear_0_noact, layer.feed_forward.gated)

    spec.register_source_vocabulary(convert_ids_to_strings(range(len(embeddings.source))))
    spec.register_target_vocabulary(convert_ids_to_strings(shortlist))
    config, special_ids = spec.config, directory.config.special_ids
    config.bos_token, config.eos_token, config.unk_token = convert_ids_to_strings(
        [special_ids["bos"], special_ids["eos"], special_ids["unk"]]
    )
    # `ExportEngine` forces BOS after a start token that differs from it.
    config.decoder_start_token = str(special_ids["pad" if family == "m2m_100" else "bos"])
    config.layer_norm_epsilon = model.encoder[0].attention.norm.eps
    spec.validate()
    spec.optimize()  # stores equal arrays once
    return spec


def quantize_rows(weight: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return int8 values and a scale for each row, such that `weight` ≈ values / scale."""
    scale = MAX_QUANTIZED_WEIGHT / np.abs(weight).max(axis=1).clip(min=1e-12)
    return np.rint(weight * scale[:, None]).astype(np.int8), scale.astype(np.float32)


def _convert_to_numpy(tensor: torch.Tensor) -> NDArray[Any]:
    return tensor.detach().numpy()


def _set_layer_norm(spec: Any, norm: torch.nn.LayerNorm | torch.nn.RMSNorm) -> None:
    spec.gamma = _convert_to_numpy(norm.weight)
    if isinstance(norm, torch.nn.LayerNorm):
        spec.beta = _convert_to_numpy(norm.bias)


def _set_relative_bias(stack_spec: Any, bias: Any, head_size: int) -> None:
    for layer_spec in stack_spec.layer:
        layer_spec.self_attention.relative_attention_bias = _convert_to_numpy(bias.weight)
        layer_spec.self_attention.relative_attention_max_distance = np.int32(bias.max_distance)
        # The default scale assumes that the heads' sizes add up to the width.
        layer_spec.self_attention.queries_scale = np.float32(head_size**-0.5)
        if hasattr(layer_spec, "attention"):
            layer_spec.attention.queries_scale = np.float32(head_size**-0.5)


@torch.inference_mode()
def _verify_export(directory: ModelDirectory, model: Any, export_path: str) -> None:
    """Compare log-probabilities: `_build_spec` does not follow edits of the model code."""
    bos_id, eos_id, unk_id = (directory.config.special_ids[name] for name in ("bos", "eos", "unk"))
    source, target = [unk_id, len(model.embeddings.source) - 1, eos_id], [unk_id, 4, 4, eos_id]
    hidden_states = model(
        PackedBatch.from_lists([source], CPU), PackedBatch.from_lists([[bos_id, *target[:-1]]], CPU)
    )
    expected = model.compute_logits(hidden_states).log_softmax(-1)[range(len(target)), target]
    forced_ids = [bos_id] if getattr(model.config, "family", None) == "m2m_100" else []
    (result,) = ctranslate2.Translator(export_path).score_batch(
        [convert_ids_to_strings(source)], [convert_ids_to_strings(forced_ids + target[:-1])]
    )
    actual = torch.tensor(result.log_probs[len(forced_ids) :])
    if not torch.allclose(actual, expected, atol=1e-2, rtol=1e-3):
        raise DragomanError(
            f"the export's log-probabilities differ from those of {directory.config.architecture}; "
            "update dragoman/translation/export.py, or set decode.export to false"
        )
