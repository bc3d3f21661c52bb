"""The `split` stage: split the pairs into training, validation and test sets."""

import sys

from dragoman.corpus.config import HELD_OUT_SETS
from dragoman.corpus.csv_export import write_dropped_pairs
from dragoman.corpus.frames import pop_rows, read_pairs, release_memory
from dragoman.corpus.sentence_hashes import HASHES_FILENAME, SentenceHashes
from dragoman.corpus.sentence_keys import build_key_table, select_keys
from dragoman.corpus.split import (
    DROP_REASONS,
    SplitConfig,
    build_split_warnings,
    describe_split,
    split_pairs,
)
from dragoman.pipeline.runner import (
    CLEAN_DIRECTORY,
    METRICS_DIRECTORY,
    PARENT_DIRECTORY,
    SPLIT_DIRECTORY,
    get_param,
    run_stage,
)
from dragoman.runtime.files import read_json, write_json

DATA_METRICS_PATH = METRICS_DIRECTORY / "data.json"
TRAIN_COLUMNS = ["source", "target", "tag"]
HELD_OUT_COLUMNS = ["sentence", *TRAIN_COLUMNS, "set_name", "row_index", "row_count"]


def run_split_stage() -> None:
    run_stage(_split_corpus, [SPLIT_DIRECTORY, DATA_METRICS_PATH])


def _split_corpus() -> None:
    config = SplitConfig.parse(get_param("split"), "split")
    parent_hashes = SentenceHashes.load(PARENT_DIRECTORY / HASHES_FILENAME)
    pairs = read_pairs(CLEAN_DIRECTORY / "pairs.parquet")
    keys = build_key_table(pairs)
    pairs = split_pairs(pairs, config, parent_hashes, get_param("corpus.reverse"), keys)

    dropped = pairs[pairs["set"].isin(DROP_REASONS)].rename(columns={"set": "reason"})
    write_dropped_pairs(dropped, SPLIT_DIRECTORY / "dropped.csv")
    for set_name in HELD_OUT_SETS:
        set_pairs = pairs.loc[pairs["set"] == set_name, HELD_OUT_COLUMNS]
        set_pairs.to_parquet(SPLIT_DIRECTORY / f"{set_name}.parquet", index=False)
    is_train = pairs["set"] == "train"
    SentenceHashes.from_keys(select_keys(keys, is_train)).save(SPLIT_DIRECTORY / HASHES_FILENAME)

    counts, description = read_json(CLEAN_DIRECTORY / "counts.json"), describe_split(pairs, keys)
    for reason in DROP_REASONS:
        counts["dropped"][reason] = int((dropped["reason"] == reason).sum())
    counts |= {"kept": len(pairs) - len(dropped), "split": description}
    write_json(DATA_METRICS_PATH, counts)
    warnings = build_split_warnings(pairs, parent_hashes)
    write_json(SPLIT_DIRECTORY / "warnings.json", warnings)

    pairs = pairs[TRAIN_COLUMNS]
    del keys
    release_memory()
    train_pairs = pop_rows(pairs, is_train, TRAIN_COLUMNS)
    train_pairs.to_parquet(SPLIT_DIRECTORY / "train.parquet", index=False)

    print(", ".join(f"{name} {values['pairs']:,}" for name, values in description.items()))
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
