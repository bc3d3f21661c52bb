"""A baseline training loop: `torch.nn.Transformer` on padded batches."""

import time
import warnings

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dragoman.models.transformer import TransformerConfig
from dragoman.text.token_arrays import IndexArray, TokenArray, TokenPairs
from dragoman.text.tokenizer import BOS_ID, PAD_ID

MAX_POSITIONS = 1000


class PlainTransformer(nn.Module):
    def __init__(self, config: TransformerConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.source_embedding, self.target_embedding = (
            nn.Embedding(vocabulary_size, config.width) for _ in range(2)
        )
        self.positional_encoding = config.build([vocabulary_size]).compute_positional_encoding(
            MAX_POSITIONS
        )
        self.transformer = nn.Transformer(
            config.width,
            config.heads,
            config.encoder_layers,
            config.decoder_layers,
            config.feed_forward,
            dropout=0.0,
            batch_first=True,
            norm_first=True,
        )
        # As in the recipe, only each sub-layer's output has dropout.
        for name, module in self.transformer.named_modules():
            if isinstance(module, nn.Dropout) and name[-1].isdigit():
                module.p = config.dropout
        self.output_layer = nn.Linear(config.width, vocabulary_size)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        scale, length = self.source_embedding.embedding_dim**0.5, target.shape[1]
        hidden_states = self.transformer(
            self.source_embedding(source) * scale + self.positional_encoding[: source.shape[1]],
            self.target_embedding(target) * scale + self.positional_encoding[:length],
            tgt_mask=torch.ones(length, length, dtype=torch.bool).triu(1),
            src_key_padding_mask=source == PAD_ID,
            memory_key_padding_mask=source == PAD_ID,
        )
        return self.output_layer(hidden_states)


def measure_step_times(
    config: TransformerConfig, vocabulary_size: int, pairs: TokenPairs, batches: list[IndexArray]
) -> list[float]:
    """Train on `batches`, and return the time at which each step ended."""

    def pad_batch(tokens: TokenArray) -> Tensor:
        sequences = torch.tensor(tokens.ids).long().split(tokens.lengths.tolist())
        return pad_sequence(list(sequences), batch_first=True, padding_value=PAD_ID)

    warnings.filterwarnings("ignore", "enable_nested_tensor")
    model, end_times = PlainTransformer(config, vocabulary_size), []
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, (0.9, 0.98), 1e-9)
    criterion = nn.CrossEntropyLoss(ignore_index=PAD_ID, label_smoothing=0.1)
    for batch in map(pairs.take, batches):
        labels = pad_batch(batch.target)
        logits = model(
            pad_batch(batch.source), nn.functional.pad(labels[:, :-1], (1, 0), value=BOS_ID)
        )
        criterion(logits.flatten(0, 1), labels.flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        end_times.append(time.perf_counter())
    return end_times
