"""Loading the sentences that the stages translate."""

from typing import Any

import pandas as pd

from dragoman.pipeline.runner import SPLIT_DIRECTORY
from dragoman.translation.held_out import DecodeConfig, load_held_out_sentences


def load_held_out_sets(
    config: DecodeConfig,
) -> tuple[dict[str, list[dict[str, Any]]], dict[str, int]]:
    """Return the sentences and the row count of each set to translate; validation comes first."""
    sets, row_counts = {}, {}
    for split_name in dict.fromkeys(["validation", config.set]):
        pairs = pd.read_parquet(SPLIT_DIRECTORY / f"{split_name}.parquet")
        for set_name, set_pairs in pairs.groupby("set_name", sort=False):
            sets[str(set_name)] = load_held_out_sentences(set_pairs, config.max_sentences)
            row_counts[str(set_name)] = int(set_pairs["row_count"].iloc[0])
    return sets, row_counts
