"""Monolingual text for a language model, without the sentences of the held-out sets."""

from pathlib import Path

import pandas as pd

from dragoman.corpus.archives import CorpusFile
from dragoman.corpus.sentence_hashes import SentenceHashes
from dragoman.corpus.sentence_keys import build_key_table, find_overlaps, select_keys
from dragoman.text.normalization import Normalizer


def read_monolingual_text(
    paths: list[Path], normalizer: Normalizer, held_out_pairs: pd.DataFrame
) -> tuple[list[str], SentenceHashes]:
    """Return the distinct normalized lines that share no sentence with `held_out_pairs`."""
    lines: dict[str, None] = {}
    for path in paths:
        file = CorpusFile(path)
        file.validate_limits()
        lines |= {normalizer(line, is_target=True): None for line in file.iter_lines()}
    texts = pd.Series([line for line in lines if line], dtype="str")
    if texts.empty:
        return [], SentenceHashes()
    keys = build_key_table(pd.DataFrame({"source": texts, "target": texts}))
    is_kept = ~find_overlaps(keys, build_key_table(held_out_pairs), len(texts))
    return texts[is_kept].tolist(), SentenceHashes.from_keys(select_keys(keys, is_kept))
