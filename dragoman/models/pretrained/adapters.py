"""Low-rank adaptation (Hu et al., 2022). The base weights get no gradient or optimizer state.

Each update is scaled by the size of the weights that it changes. Those sizes differ a hundredfold
between layers and families, and this way the default learning rates suit all of them.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from dragoman.models.interface import Embeddings
from dragoman.models.pretrained.network import PretrainedNetwork

EMBEDDING_UPDATE_SCALE = 2.0


class AdaptedLinear(nn.Module):
    """base(x) + scale · up(down(x))"""

    def __init__(self, base: nn.Linear, rank: int, scale: float) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False)
        self.up = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.up.weight)
        self.scale = scale * base.weight.norm().item() / base.out_features**0.5

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.base(x), self.down(x), self.up.weight.T, alpha=self.scale)

    def merge(self) -> nn.Linear:
        self.base.weight.addmm_(self.up.weight, self.down.weight, alpha=self.scale)
        return self.base


class AdaptedEmbeddings(Embeddings):
    """Frozen matrices, with a trainable update of their first `token_count` rows."""

    def __init__(self, base: Embeddings, token_count: int) -> None:
        nn.Module.__init__(self)
        self.base, self.token_count = base, token_count
        self.scales = [EMBEDDING_UPDATE_SCALE * table.std().item() for table in base.tables]
        self.updates = nn.ParameterList(torch.zeros_like(t[:token_count]) for t in base.tables)

    @property
    def output(self) -> Tensor:
        return torch.cat([self._compute_rows(-1), self.base.output[self.token_count :]])

    def forward(self, tokens: Tensor) -> Tensor:
        return self._look_up_rows(tokens, 0)

    def get_output_rows(self, tokens: Tensor) -> Tensor:
        return self._look_up_rows(tokens, -1)

    def merge(self) -> Embeddings:
        for index, table in enumerate(self.base.tables):
            table[: self.token_count] = self._compute_rows(index)
        return self.base

    def _look_up_rows(self, tokens: Tensor, index: int) -> Tensor:
        trainable = embedding(tokens.clamp(max=self.token_count - 1), self._compute_rows(index))
        frozen = embedding(tokens, self.base.tables[index])
        return trainable.where(tokens[:, None] < self.token_count, frozen)

    def _compute_rows(self, index: int) -> Tensor:
        rows = self.base.tables[index][: self.token_count]
        return rows.add(self.updates[index], alpha=self.scales[index])


def add_adapters(model: PretrainedNetwork, rank: int, scale: float) -> None:
    """Freeze `model`, and add an adapter to each linear layer and to the new tokens' embeddings."""
    model.requires_grad_(False)
    for name, module in list(model.named_modules()):
        if isinstance(module, nn.Linear):
            model.set_submodule(name, AdaptedLinear(module, rank, scale))
    model.embeddings = AdaptedEmbeddings(model.embeddings, model.config.trainable_tokens)


@torch.no_grad()
def merge_adapters(model: PretrainedNetwork) -> None:
    """Add the adapters to the weights and remove them, so that they cost nothing in inference."""
    for name, module in list(model.named_modules()):
        if isinstance(module, AdaptedLinear | AdaptedEmbeddings):
            model.set_submodule(name, module.merge())
