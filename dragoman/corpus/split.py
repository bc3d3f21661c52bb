"""Splitting pairs into training, validation and test sets that share no sentence."""

import hashlib
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveInt

from dragoman.corpus.config import HELD_OUT_SETS
from dragoman.corpus.frames import iter_chunks
from dragoman.corpus.sentence_hashes import SentenceHashes
from dragoman.corpus.sentence_keys import (
    SIDES,
    build_key_table,
    compute_groups,
    compute_surface_key,
    find_overlaps,
    select_keys,
)
from dragoman.runtime.config import Config
from dragoman.runtime.errors import DragomanError

DROP_REASONS = ("overlaps_held_out", "seen_by_earlier_model", "replaced_by_distillation")
# Fractions of a corpus above which its loss to one cause is reported as a warning.
MAX_OVERSIZED_FRACTION = 0.25
MAX_DROPPED_FRACTION = 0.05

Mask = NDArray[np.bool_]


class SplitConfig(Config):
    seed: NonNegativeInt
    by: Literal["group", "pair"]
    validation: float = Field(gt=0, lt=0.5)
    test: float = Field(ge=0, lt=0.5)
    max_held_out: PositiveInt | None

    def get_expected_size(self, set_name: str, pool_size: int) -> float:
        return float(min(getattr(self, set_name) * pool_size, self.max_held_out or pool_size))

    def get_max_group_size(self, set_name: str, pool_size: int) -> float:
        """A larger group would dominate the score of the held-out set `set_name`."""
        max_size = max(self.get_expected_size(set_name, pool_size) / 10, 10)
        return min(max_size, self.max_held_out or pool_size, pool_size / 5)


def split_pairs(
    pairs: pd.DataFrame,
    config: SplitConfig,
    parent_hashes: SentenceHashes | None = None,
    reverse: bool = False,
    keys: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return `pairs` with these additional columns:

    - `set`: train, validation, test, or one of `DROP_REASONS`;
    - `sentence`: equal for held-out pairs whose targets are references of the same source;
    - `set_name`, `row_index`, `row_count`: as from `filter_pairs`, now also for the sampled sets;
    - `is_oversized`: the pair's group is too large to be held out;
    - `is_seen_by_parent`: `parent_hashes` removed the pair from a held-out set.

    `reverse` says that the sides were swapped; the sets are then those of the unswapped corpus.
    `keys` is `build_key_table(pairs)`, for a caller that has computed it already.
    """
    keys = build_key_table(pairs) if keys is None else keys
    pairs = pairs.reset_index(drop=True).assign(is_oversized=False, is_seen_by_parent=False)
    is_given = pairs["use"].isin(HELD_OUT_SETS)
    pairs["set"] = pairs["use"].where(is_given, "train")

    # Sets that were frozen together stay whole, whatever the corpus makes a significant sentence.
    is_fixed = pairs["is_frozen"] & pairs.loc[pairs["use"] == "test", "is_frozen"].all()
    _drop_overlaps(pairs, keys, is_droppable=~is_fixed)
    _sample_held_out_sets(pairs, keys, config, reverse)
    if parent_hashes:
        _decontaminate_held_out(pairs, keys, parent_hashes)
    # `by: pair` reproduces published splits, including their leaks.
    may_leak = (pairs["use"] == "split") & (config.by == "pair")
    _drop_overlaps(pairs, keys, is_droppable=~(is_fixed | may_leak))
    _replace_by_distillation(pairs, keys)
    for set_name in ("train", "validation"):
        if not (pairs["set"] == set_name).any():
            raise DragomanError(
                f"the {set_name} set is empty: all its pairs share a sentence with a held-out set"
            )
    _number_sentences(pairs, config)
    return pairs


def describe_split(pairs: pd.DataFrame, keys: pd.DataFrame | None = None) -> dict[str, Any]:
    """Return each set's size and the measured fraction of its pairs that overlap another set."""
    keys = build_key_table(pairs) if keys is None else keys
    masks = {name: pairs["set"] == name for name in ("train", *HELD_OUT_SETS)}
    set_keys = {name: select_keys(keys, mask) for name, mask in masks.items()}
    description: dict[str, Any] = {name: {"pairs": int(mask.sum())} for name, mask in masks.items()}

    def measure_overlap(set_name: str, own_keys: pd.DataFrame, other_set_name: str) -> float:
        overlap_count = find_overlaps(own_keys, set_keys[other_set_name], len(pairs)).sum()
        return round(float(overlap_count / max(1, description[set_name]["pairs"])), 4)

    for name in HELD_OUT_SETS:
        description[name]["sentences"] = pairs.loc[masks[name], "sentence"].nunique()
        for side in SIDES:
            side_keys = set_keys[name][set_keys[name]["is_target"] == (side == "target")]
            description[name][f"{side}s_in_train"] = measure_overlap(name, side_keys, "train")
    overlap = measure_overlap("validation", set_keys["validation"], "test")
    description["validation"]["pairs_in_test"] = overlap
    return description


def build_split_warnings(pairs: pd.DataFrame, parent_hashes: SentenceHashes) -> list[str]:
    """Describe what makes the held-out sets of `split_pairs` less reliable than configured."""
    warnings = [
        f"the parent model {name} has no sentence hashes, so the held-out sets may contain its "
        "training sentences and the scores may be too high; copy its file from data/hashes/ of "
        "the project that trained it into corpus.folder, beside the model directory"
        for name in sorted(parent_hashes.unhashed_models)
    ]
    if 1 in parent_hashes.by_key_version:
        warnings.append(
            "a parent model has sentence hashes of key version 1, which miss held-out sentences "
            "that differ from its training text in more than case, spacing and punctuation; "
            "retrain it to exclude those too"
        )
    set_sizes = " and ".join(
        f"{(pairs['set'] == name).sum():,} {name} pairs" for name in HELD_OUT_SETS
    )
    oversized_count, pool_size = pairs["is_oversized"].sum(), (pairs["use"] == "split").sum()
    if oversized_count > MAX_OVERSIZED_FRACTION * pool_size:
        warnings.append(
            f"shared sentences link {oversized_count:,} of {pool_size:,} pairs into groups too "
            f"large to hold out; the {set_sizes} do not represent them. Remove repeated filler "
            "text, or add parts with `use: validation` and `use: test`"
        )
    seen_count = pairs["is_seen_by_parent"].sum()
    seen_fraction = seen_count / (seen_count + pairs["set"].isin(HELD_OUT_SETS).sum())
    if seen_fraction > MAX_DROPPED_FRACTION or (pairs["set"] == "seen_by_earlier_model").any():
        warnings.append(
            f"{seen_count:,} held-out pairs overlap a parent model's training data and are not "
            f"scored, which leaves {set_sizes}"
        )
    is_overlap = pairs["set"] == "overlaps_held_out"
    is_given_validation = pairs["use"] == "validation"
    if overlap_count := (is_overlap & is_given_validation).sum():
        warnings.append(
            f"{overlap_count:,} of the {is_given_validation.sum():,} pairs with `use: validation` "
            "share a sentence with the test set and were dropped; see data/split/dropped.csv"
        )
    is_trainable = pairs["use"].isin(["split", "train"])
    # The corpus still has the rows that a frozen set was copied from.
    overlap_count = (is_overlap & is_trainable).sum() - pairs["is_frozen"].sum()
    if overlap_count > MAX_DROPPED_FRACTION * is_trainable.sum():
        warnings.append(
            f"{overlap_count:,} of {is_trainable.sum():,} training pairs share a sentence with a "
            "held-out set and were dropped; see data/split/dropped.csv"
        )
    return warnings


def _number_sentences(pairs: pd.DataFrame, config: SplitConfig) -> None:
    """Number each held-out set's sentences from 0, identically before and after it is frozen."""
    pairs["sentence"] = np.arange(len(pairs))
    for name in HELD_OUT_SETS:
        is_sampled = (pairs["set"] == name) & (pairs["use"] == "split")
        pairs.loc[is_sampled, "set_name"] = name
        for _, rows in pairs[pairs["set"] == name].groupby("set_name"):
            if not (is_sampled.any() or rows["is_frozen"].all()):
                continue
            row_indices = np.arange(len(rows))
            if config.by == "group":
                row_indices = rows.groupby(["source", "tag"], sort=False).ngroup().to_numpy()
            pairs.loc[rows.index, "row_index"] = row_indices
            pairs.loc[rows.index, "row_count"] = row_indices.max() + 1
        sentences = pairs[pairs["set"] == name].groupby(["set_name", "row_index"], sort=False)
        pairs.loc[pairs["set"] == name, "sentence"] = sentences.ngroup()


def _drop_overlaps(pairs: pd.DataFrame, keys: pd.DataFrame, is_droppable: Any) -> None:
    """Drop training pairs that overlap a held-out set, then validation pairs that overlap test."""
    for set_name, protected_sets in (("train", HELD_OUT_SETS), ("validation", ["test"])):
        own_keys = select_keys(keys, (pairs["set"] == set_name) & is_droppable)
        protected_keys = select_keys(keys, pairs["set"].isin(protected_sets))
        pairs.loc[find_overlaps(own_keys, protected_keys, len(pairs)), "set"] = "overlaps_held_out"


def _sample_held_out_sets(
    pairs: pd.DataFrame, keys: pd.DataFrame, config: SplitConfig, reverse: bool
) -> None:
    """Sample each held-out set that is still empty from the parts with `use: split`."""
    set_names = [
        name for name in HELD_OUT_SETS if getattr(config, name) and not (pairs["set"] == name).any()
    ]
    if not set_names:
        return
    in_pool = (pairs["use"] == "split") & (pairs["set"] == "train")
    pool_indices = pairs.index[in_pool]
    if pool_indices.empty:
        cause = f"no part has `use: {set_names[0]}`"
        if (pairs["use"] == set_names[0]).any():
            cause = "every pair with `use: validation` shares a sentence with the test set"
        raise DragomanError(
            f"corpus.parts: {cause}, and there is no pair with `use: split` to sample a "
            f"{set_names[0]} set from"
        )
    if config.by == "pair":
        selections = _sample_pairs(len(pool_indices), set_names, config)
    else:
        max_size = min(config.get_max_group_size(name, len(pool_indices)) for name in set_names)
        groups = _build_groups(
            select_keys(keys[["pair", "template_hash", "is_whole"]], in_pool), max_size
        )
        pairs.loc[pool_indices, "is_oversized"] = np.bincount(groups)[groups] > max_size
        first_indices = pool_indices[np.unique(groups, return_index=True)[1]]
        hash_values = _hash_groups(pairs[SIDES[reverse]], first_indices, config.seed)
        selections = _sample_groups(groups, hash_values, set_names, config)
    for name, selection in selections.items():
        pairs.loc[pool_indices[selection], "set"] = name


def _sample_pairs(pool_size: int, set_names: list[str], config: SplitConfig) -> dict[str, Any]:
    permutation = np.random.default_rng(config.seed).permutation(pool_size)
    sizes = [max(1, round(config.get_expected_size(name, pool_size))) for name in set_names]
    return dict(zip(set_names, np.split(permutation, np.cumsum(sizes)), strict=False))


def _build_groups(keys: pd.DataFrame, max_size: float) -> NDArray[Any]:
    """Label the groups of pairs that go into the same set.

    Overlapping multi-sentence rows can chain a whole corpus together. A group above `max_size` is
    therefore regrouped by whole texts alone, and `_drop_overlaps` removes the leaks that remain.
    """
    groups = compute_groups(keys)
    is_oversized = np.bincount(groups)[groups] > max_size
    if not is_oversized.any():
        return groups
    whole_text_groups = compute_groups(keys[keys["is_whole"]])
    return pd.factorize(np.where(is_oversized, whole_text_groups + len(groups), groups))[0]


def _hash_groups(sources: "pd.Series[str]", first_indices: Any, seed: int) -> NDArray[Any]:
    """Hash each group's first source into [0, 1), which appending pairs does not change."""
    digests = (
        hashlib.blake2b(f"{seed} {compute_surface_key(source)}".encode(), digest_size=8).digest()
        for indices in iter_chunks(pd.Series(first_indices))
        for source in sources.iloc[indices].tolist()
    )
    return np.fromiter(map(int.from_bytes, digests), np.uint64) / 2.0**64


def _sample_groups(
    groups: NDArray[Any], hash_values: NDArray[Any], set_names: list[str], config: SplitConfig
) -> dict[str, Mask]:
    """Test takes the groups with the lowest `hash_values`, and validation the highest."""
    pool_size, sizes = len(groups), np.bincount(groups)
    selections, is_available = {}, np.ones(len(sizes), bool)
    for name in set_names:
        fraction = getattr(config, name)
        is_eligible = sizes <= config.get_max_group_size(name, pool_size)
        priorities = hash_values if name == "test" else 1 - hash_values
        candidates = np.flatnonzero(is_eligible & is_available)
        candidates = candidates[np.argsort(priorities[candidates], kind="stable")]
        if not len(candidates):
            raise DragomanError(
                f"cannot sample a {name} set: shared sentences link nearly all pairs (the largest "
                f"group has {sizes.max():,} of {pool_size:,}); add a part with `use: {name}`"
            )
        # Compensate for the oversized groups, but keep at least a third of the rest for training.
        threshold = min(fraction * pool_size / sizes[is_eligible].sum(), max(fraction, 1 / 3))
        is_within_cap = sizes[candidates].cumsum() <= (config.max_held_out or pool_size)
        selected = candidates[
            : max(1, ((priorities[candidates] < threshold) & is_within_cap).sum())
        ]
        is_available[selected] = False
        selections[name] = np.isin(groups, selected)
    return selections


def _decontaminate_held_out(
    pairs: pd.DataFrame, keys: pd.DataFrame, parent_hashes: SentenceHashes
) -> None:
    """Remove from the held-out sets every group with a training sentence of a parent model."""
    is_held_out = pairs["set"].isin(HELD_OUT_SETS)
    held_out, held_out_keys = pairs[is_held_out], select_keys(keys, is_held_out)
    groups = compute_groups(held_out_keys)
    is_seen = held_out.index.isin(held_out_keys["pair"][parent_hashes.match_keys(held_out_keys)])
    removed = held_out[np.isin(groups, groups[is_seen])]
    pairs.loc[removed.index, "is_seen_by_parent"] = True
    pairs.loc[removed.index, "set"] = np.where(
        removed["use"] == "split", "train", "seen_by_earlier_model"
    )
    for name in removed["set"].unique():
        if not (pairs["set"] == name).any():
            raise DragomanError(
                f"the {name} set is empty, because a parent model was trained on all its "
                f"sentences; add a part of new pairs with `use: {name}`"
            )


def _replace_by_distillation(pairs: pd.DataFrame, keys: pd.DataFrame) -> None:
    source_hashes = keys["surface_hash"][keys["is_whole"] & ~keys["is_target"]]
    is_train, is_distilled = pairs["set"] == "train", pairs["use"] == "distillation"
    is_replaced = source_hashes.isin(source_hashes[is_train & is_distilled])
    pairs.loc[is_train & is_replaced & ~is_distilled, "set"] = "replaced_by_distillation"
