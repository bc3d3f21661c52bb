"""The models against independent implementations, and their batched and incremental paths."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import CPU, build_random_model, load_config
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

from dragoman.models.architecture import parse_architecture
from dragoman.models.attention import HeadLayout, IndexedAttention, SentenceAttention
from dragoman.models.gru import GruRecurrence
from dragoman.models.interface import PackedBatch
from dragoman.runtime.errors import DragomanError

MODEL_KINDS = ["gru", "reference gru", "transformer", "reference transformer"]
SOURCES = [[5, 6, 7, 8, 9, 2], [4, 2], [7, 7, 9, 2]]
TARGETS = [[1, 9, 8], [1, 4, 5, 6, 7], [1]]


def pack_sentences(sentences):
    return PackedBatch.from_lists(sentences, CPU)


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_decode_step_equals_teacher_forcing(kind):
    model, targets = (
        build_random_model(kind),
        torch.tensor([[1, 9, 8, 4], [1, 4, 5, 6], [1, 7, 7, 7]]),
    )
    state, step_outputs = model.encode(pack_sentences(SOURCES)), []
    for tokens in targets.T:
        output, state = model.decode_step(tokens, state)
        step_outputs.append(output)
    assert_close(
        torch.stack(step_outputs, 1).flatten(0, 1),
        model(pack_sentences(SOURCES), pack_sentences(targets.tolist())),
    )


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_output_is_independent_of_padding(kind):
    model = build_random_model(kind)
    unbatched = [
        model(pack_sentences([source_ids]), pack_sentences([target_ids]))
        for source_ids, target_ids in zip(SOURCES, TARGETS, strict=True)
    ]
    assert_close(model(pack_sentences(SOURCES), pack_sentences(TARGETS)), torch.cat(unbatched))
    weights = model.get_attention_weights(pack_sentences(SOURCES), pack_sentences(TARGETS))
    assert_close(weights[1, :, :2].sum(-1), torch.ones(5).double())


def test_reference_gru_equals_numpy_implementation():
    model = build_random_model("reference gru")
    weights_by_name = {name: value.numpy() for name, value in model.state_dict().items()}

    def apply_cell(name, x, h):
        def compute_gate_input(gate, state):
            w, u = (
                weights_by_name[f"{name}.w_{gate}.weight"],
                weights_by_name[f"{name}.u_{gate}.weight"],
            )
            return w @ x + u @ state + weights_by_name[f"{name}.w_{gate}.bias"]

        z, r = (1 / (1 + np.exp(-compute_gate_input(gate, h))) for gate in "zr")
        return (1 - z) * np.tanh(compute_gate_input("n", r * h)) + z * h

    h, encoder_states, logits = np.zeros(12), [], []
    for token in SOURCES[0]:
        encoder_states.append(
            h := apply_cell("encoder", weights_by_name["embeddings.tables.0"][token], h)
        )
    for token in TARGETS[0]:
        h = apply_cell("decoder", weights_by_name["embeddings.tables.1"][token], h)
        weights = np.exp(np.array(encoder_states) @ h)
        context = weights / weights.sum() @ np.array(encoder_states)
        logits.append(
            weights_by_name["embeddings.tables.2"] @ np.tanh(np.concatenate([h, context]))
        )
    assert_close(
        model.compute_logits(model(pack_sentences(SOURCES), pack_sentences(TARGETS)))[:3],
        torch.tensor(np.array(logits)),
    )


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@torch.no_grad()
def test_transformer_equals_torch_transformer():
    model = build_random_model("reference transformer")
    for parameter in model.parameters():
        parameter.normal_(std=0.3)
    config = model.config
    reference = nn.Transformer(
        12, config.heads, config.encoder_layers, 2, config.feed_forward, 0.0, norm_first=True
    ).double()
    reference.encoder.norm, reference.decoder.norm = model.encoder_norm, model.decoder_norm
    layers = [*reference.encoder.layers, *reference.decoder.layers]
    for layer_under_test, layer in zip([*model.encoder, *model.decoder], layers, strict=True):
        attentions = [(layer_under_test.attention, layer.self_attn)]
        if hasattr(layer_under_test, "cross_attention"):
            attentions.append((layer_under_test.cross_attention, layer.multihead_attn))
        for attention, torch_attention in attentions:
            torch_attention.in_proj_weight.copy_(
                torch.cat([attention.query.weight, attention.key.weight, attention.value.weight])
            )
            torch_attention.in_proj_bias.copy_(
                torch.cat([attention.query.bias, attention.key.bias, attention.value.bias])
            )
            torch_attention.out_proj = attention.output
        for index, block in enumerate(
            [*(attention for attention, _ in attentions), layer_under_test.feed_forward], 1
        ):
            setattr(layer, f"norm{index}", block.norm)
        layer.linear1, layer.linear2 = (
            layer_under_test.feed_forward.expand,
            layer_under_test.feed_forward.output,
        )

    def embed_tokens(tokens, embedding_weight):
        encodings = [
            [
                (math.cos if i % 2 else math.sin)(position / 10_000 ** (i // 2 * 2 / 12))
                for i in range(12)
            ]
            for position in range(len(tokens))
        ]
        return embedding_weight[tokens] * math.sqrt(12) + torch.tensor(encodings)[:, None]

    source, target = (pad_sequence(list(map(torch.tensor, side))) for side in (SOURCES, TARGETS))
    expected = reference(
        embed_tokens(source, model.embeddings.source),
        embed_tokens(target, model.embeddings.target),
        tgt_mask=torch.ones(5, 5, dtype=torch.bool).triu(1),
        src_key_padding_mask=source.T == 0,
        memory_key_padding_mask=source.T == 0,
    ).transpose(0, 1)[target.T != 0]
    assert_close(
        model(pack_sentences(SOURCES), pack_sentences(TARGETS)), expected, atol=1e-5, rtol=1e-5
    )


def test_reference_transformer_has_published_parameter_count():
    config = load_config("darija-transformer")
    model = config.architectures["transformer"].build([config.bpe.size])
    assert sum(parameter.numel() for parameter in model.parameters()) == 7_799_688


@pytest.mark.parametrize(
    ("kind", "mask_count"), [("transformer", 14), ("reference transformer", 12)]
)
def test_embedding_dropout_adds_one_mask_to_each_side(kind, mask_count):
    """Three encoder layers have two each, and two decoder layers three."""
    dropout_inputs = []

    def record_dropout_input(x):
        dropout_inputs.append(x)
        return x

    build_random_model(kind)(
        *(
            replace(pack_sentences(side), dropout=record_dropout_input)
            for side in (SOURCES, TARGETS)
        )
    )
    assert len(dropout_inputs) == mask_count


def compute_plain_attention(queries, keys, values, is_causal=False):
    """The formula for one sentence, with 2 heads and a scale of 0.3."""
    heads = (x.unflatten(1, (2, -1)).transpose(0, 1) for x in (queries, keys, values))
    context = nn.functional.scaled_dot_product_attention(*heads, is_causal=is_causal, scale=0.3)
    return context.transpose(0, 1).flatten(1)


def create_random_inputs(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in shapes]


def assert_close_with_gradients(actual, expected, inputs):
    assert_close(actual, expected)
    output_gradient = torch.randn_like(expected)
    assert_close(*(torch.autograd.grad(x, inputs, output_gradient) for x in (actual, expected)))


@pytest.mark.parametrize("kernel", ["__call__", "apply_fused_kernel"])
@pytest.mark.parametrize("is_causal", [False, True])
def test_sentence_attention_equals_plain_formula(kernel, is_causal):
    sides = TARGETS, TARGETS if is_causal else SOURCES
    query_lengths, key_lengths = ([*map(len, side)] for side in sides)
    inputs = create_random_inputs((sum(query_lengths), 6), *2 * [(sum(key_lengths), 6)])
    layouts = (HeadLayout(pack_sentences(side), 2) for side in sides)
    actual = getattr(SentenceAttention(*layouts, 0.3, is_causal), kernel)(*inputs)
    sentences = map(torch.split, inputs, (query_lengths, key_lengths, key_lengths))
    expected = [compute_plain_attention(*x, is_causal) for x in zip(*sentences, strict=True)]
    assert_close_with_gradients(actual, torch.cat(expected), inputs)


@pytest.mark.parametrize("kernel", ["__call__", "apply_fused_kernel"])
def test_indexed_attention_equals_plain_formula(kernel):
    queries, keys, values = create_random_inputs((3, 6), (9, 6), (9, 6))
    indices = torch.tensor([[0, 4, 8], [0, 4, 5], [1, 2, 3]])
    mask = torch.arange(3) < torch.tensor([[3], [1], [2]])
    actual = getattr(IndexedAttention(indices, mask, 9, 2, 0.3), kernel)(queries, keys, values)
    for query, context, row, row_mask in zip(queries, actual, indices, mask, strict=True):
        expected = compute_plain_attention(query[None], keys[row[row_mask]], values[row[row_mask]])
        assert_close(context, expected[0])


@pytest.mark.parametrize("length", [1, 5])
def test_gru_recurrence_equals_plain_formula(length):
    inputs = create_random_inputs((length, 3, 8), (length, 3, 4), (3, 4), (8, 4), (4, 4))
    (gate_terms, candidate_terms, h, u_zr, u_n), states = inputs, []
    for x_zr, x_n in zip(gate_terms, candidate_terms, strict=True):
        z, r = torch.sigmoid(x_zr + h @ u_zr.T).chunk(2, dim=1)
        states.append(h := (1 - z) * torch.tanh(x_n + (r * h) @ u_n.T) + z * h)
    assert_close_with_gradients(GruRecurrence.apply(*inputs), torch.stack(states), inputs)


def test_gru_gradients_are_independent_of_token_deduplication():
    model, batches = build_random_model("gru"), [*map(pack_sentences, (SOURCES, TARGETS))]
    expected = model(*(replace(batch, dropout=torch.clone) for batch in batches))
    assert_close_with_gradients(model(*batches), expected, [*model.parameters()])


@pytest.mark.parametrize("kind", MODEL_KINDS)
@torch.no_grad()
def test_reordered_decode_steps_equal_teacher_forcing(kind):
    model, rng = build_random_model(kind), np.random.default_rng(0)
    state = model.encode(pack_sentences(SOURCES))
    hypotheses = [(source, []) for source in SOURCES]
    for _ in range(12):
        indices = rng.integers(len(hypotheses), size=rng.integers(2, 9))
        hypotheses = [(hypotheses[i][0], [*hypotheses[i][1], rng.integers(10)]) for i in indices]
        sources, prefixes = zip(*hypotheses, strict=True)
        state = model.reorder_state(state, torch.tensor(indices))
        actual, state = model.decode_step(torch.tensor(prefixes)[:, -1], state)
        expected = model(pack_sentences(sources), pack_sentences(prefixes))
        assert_close(actual, expected.unflatten(0, (len(indices), -1))[:, -1])


@pytest.mark.parametrize("name", ["missing", "interface", "../gru", ""])
def test_unregistered_architecture_is_rejected(name):
    with pytest.raises(DragomanError, match="unknown architecture"):
        parse_architecture(name, {})
