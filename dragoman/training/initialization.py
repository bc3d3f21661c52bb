"""Data-dependent initialization: embeddings computed from the training pairs' co-occurrences.

A random embedding needs many updates before it carries information, and most tokens are rare.
Here a token starts near its translations, and near the tokens that have similar neighbors.
Shapes: V tokens of both languages, D hidden size.
"""

import numpy as np
import torch
from scipy.sparse import csr_array, dia_array, diags_array, hstack
from torch import Tensor
from torch.nn.functional import normalize

from dragoman.models.interface import Embeddings
from dragoman.text.token_arrays import TokenArray, TokenPairs

MAX_LINKS = 30_000_000  # source tokens times target tokens, summed over the sampled pairs
SMOOTHING_COUNT = 2  # keeps two rare tokens of one pair from being a certain translation
ASSOCIATION_EXPONENT = 3  # suppresses tokens that only share a topic
PROPAGATION_STEP_COUNT = 2  # the second step reaches the synonyms in a token's own language
CONTEXT_COUNT_EXPONENT = 0.75  # context distribution smoothing (Levy et al., 2015)


@torch.no_grad()
def initialize_from_corpus(embeddings: Embeddings, pairs: TokenPairs) -> None:
    """Replace the random embeddings, keeping their scale. Draws from torch's global generator."""
    pairs = _sample_pairs(pairs)
    target_offset = 0 if embeddings.source is embeddings.target else len(embeddings.source)
    target = TokenArray(pairs.target.ids + target_offset, pairs.target.offsets)
    shape = (target_offset + len(embeddings.target), embeddings.source.shape[1])
    vectors = normalize(
        compute_translation_vectors(pairs.source, target, torch.randn(shape))
        + compute_context_vectors(np.append(pairs.source.ids, target.ids), torch.randn(shape))
    )
    for index, weight in enumerate(embeddings.tables):
        rows = vectors[target_offset if index else 0 :][: len(weight)]
        weight.copy_(rows * weight.norm(dim=1).mean())


def compute_translation_vectors(source: TokenArray, target: TokenArray, noise: Tensor) -> Tensor:
    """Average `noise` [V, D] over the tokens that occur in the same pairs; return unit vectors."""
    source_matrix, target_matrix = (_build_occurrences(x, len(noise)) for x in (source, target))
    associations = (source_matrix.T @ target_matrix).power(ASSOCIATION_EXPONENT)
    associations += associations.T
    scales = _build_inverse_diagonal(associations.sum(1) ** 0.5)
    vectors = noise.numpy()
    for _ in range(PROPAGATION_STEP_COUNT):
        vectors = vectors + scales @ (associations @ (scales @ vectors))
    return normalize(torch.from_numpy(vectors))


def compute_context_vectors(token_ids: np.ndarray, noise: Tensor) -> Tensor:
    """Return unit vectors [V, D] from a truncated SVD of the neighbors' mutual information.

    A token that is absent from `token_ids` gets a zero vector.
    """
    size, ones = len(noise), np.ones(len(token_ids) - 1, np.float32)
    bigram_counts = csr_array((ones, (token_ids[:-1], token_ids[1:])), (size, size))
    contexts = hstack([_compute_shifted_pmi(x) for x in (bigram_counts, bigram_counts.T)])
    contexts = (_build_inverse_diagonal(contexts.power(2).sum(1) ** 0.5) @ contexts).tocoo()
    matrix = torch.sparse_coo_tensor(
        torch.from_numpy(np.stack(contexts.coords)),
        contexts.data,
        contexts.shape,
        check_invariants=False,
    )
    rank = min(size, max(1, noise.shape[1] // 2))
    basis, singular_values, _ = torch.svd_lowrank(matrix.coalesce(), rank)
    # Unlike `basis` itself, this projection is independent of the singular vectors' signs.
    vectors = normalize((basis * singular_values.sqrt()) @ (basis.T @ noise))
    return vectors * torch.from_numpy(np.bincount(token_ids, minlength=size) > 0)[:, None]


def _sample_pairs(pairs: TokenPairs) -> TokenPairs:
    indices = np.random.default_rng(0).permutation(len(pairs))
    link_counts = (pairs.source.lengths * pairs.target.lengths)[indices]
    return pairs.take(indices[: link_counts.cumsum().searchsorted(MAX_LINKS) + 1])


def _build_occurrences(sentences: TokenArray, vocabulary_size: int) -> csr_array:
    """Return [sentences, V]. The dot product of two columns is their smoothed cosine."""
    arrays = np.ones(len(sentences.ids), bool), sentences.ids, sentences.offsets
    matrix = csr_array(arrays, (len(sentences.lengths), vocabulary_size), copy=True)
    matrix.sum_duplicates()
    return matrix @ _build_inverse_diagonal((matrix.sum(0) + SMOOTHING_COUNT) ** 0.5)


def _compute_shifted_pmi(counts: csr_array) -> csr_array:
    """Return log(1 + P(context | token) / P(context)), which is as sparse as `counts`."""
    context_weights = counts.sum(0) ** CONTEXT_COUNT_EXPONENT
    context_scales = _build_inverse_diagonal(context_weights / context_weights.sum())
    return (_build_inverse_diagonal(counts.sum(1)) @ counts @ context_scales).log1p()


def _build_inverse_diagonal(values: np.ndarray) -> dia_array:
    """Return the diagonal matrix of 1 / values, with 0 for a value of 0."""
    return diags_array(1 / np.where(values > 0, values, np.inf), dtype=np.float32)
