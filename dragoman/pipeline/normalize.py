"""The `normalise` stage: read, repair, normalize and filter the pairs."""

import re
import sys

from dragoman.corpus.column_names import get_language_code
from dragoman.corpus.config import CorpusConfig, CorpusFileConfig, get_download_paths
from dragoman.corpus.csv_export import write_dropped_pairs
from dragoman.corpus.diagnostics import check_all_pairs, check_kept_pairs, sort_warnings
from dragoman.corpus.filters import (
    FilterConfig,
    count_drop_reasons,
    filter_pairs,
    validate_pair_count,
)
from dragoman.corpus.frames import pop_rows, release_memory
from dragoman.corpus.given_sets import iter_given_set_warnings
from dragoman.corpus.mispairing import write_suspect_pairs
from dragoman.corpus.reader import ParallelCorpus, read_corpus
from dragoman.pipeline.runner import CLEAN_DIRECTORY, RAW_DIRECTORY, get_param, run_stage
from dragoman.runtime.files import write_json
from dragoman.text.normalization import Normalizer

OUTPUT_COLUMNS = [
    *("source", "target", "tag", "use", "file", "line"),
    *("set_name", "is_frozen", "row_index", "row_count"),
]
# As in train.en.gz. Longer suffixes are ambiguous: "tgt" is a language code.
LANGUAGE_SUFFIX_PATTERN = re.compile(r"\.([a-z]{2})(?:\.(?:txt|gz|bz2|xz|zst))*$")


def run_normalize_stage() -> None:
    run_stage(_normalize_corpus, [CLEAN_DIRECTORY])


def _normalize_corpus() -> None:
    corpus_config = CorpusConfig.parse(get_param("corpus"), "corpus")
    normalizer = Normalizer.parse(get_param("normalise"), "normalise")
    filter_config = FilterConfig.parse(get_param("clean"), "clean")

    paths = [
        [RAW_DIRECTORY / name for name in names]
        for names in get_download_paths(corpus_config.parts)
    ]
    corpora = read_corpus(corpus_config.parts, paths, corpus_config.reverse)
    languages = get_languages(corpus_config.parts, corpora)
    pairs = filter_pairs(corpora, normalizer, filter_config)
    warnings = list(iter_given_set_warnings(corpora, pairs))
    del corpora
    release_memory()
    part_warnings, is_kept = check_all_pairs(pairs), pairs["reason"] == ""
    dropped_path = CLEAN_DIRECTORY / "dropped.csv"
    write_dropped_pairs(pairs[~is_kept], dropped_path)
    statuses = pairs[["reason", "use"]]
    kept_pairs = pop_rows(pairs, is_kept, list(pairs.columns))
    warnings += sort_warnings(part_warnings + check_kept_pairs(kept_pairs))
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    validate_pair_count(statuses, filter_config)

    kept_pairs[OUTPUT_COLUMNS].to_parquet(CLEAN_DIRECTORY / "pairs.parquet", index=False)
    counts = {"read": len(statuses), "dropped": count_drop_reasons(statuses)}
    write_json(CLEAN_DIRECTORY / "counts.json", counts)
    kept_pairs = kept_pairs[["source", "target", "use", "file", "line", "reason"]]
    release_memory()
    suspect_pairs = write_suspect_pairs(kept_pairs, CLEAN_DIRECTORY / "suspect.csv")
    summary = {"languages": languages, "warnings": warnings, "suspect_pairs": suspect_pairs}
    write_json(CLEAN_DIRECTORY / "summary.json", summary)
    print(f"kept {len(kept_pairs):,} of {len(statuses):,} pairs; the rest are in {dropped_path}")


def get_languages(parts: list[CorpusFileConfig], corpora: list[ParallelCorpus]) -> list[str | None]:
    """Return the source and target language codes, each from the first part that names it."""
    candidates = [corpus.schema.languages for corpus in corpora]
    for part, corpus in zip(parts, corpora, strict=True):
        matches = map(LANGUAGE_SUFFIX_PATTERN.search, part.member or part.path)
        codes = [get_language_code(match[1]) for match in matches if match]
        if len(set(codes[:2]) - {None}) == 2:
            candidates.append(
                (codes[corpus.schema.source_index], codes[corpus.schema.target_index])
            )
    return [next(filter(None, side_codes), None) for side_codes in zip(*candidates, strict=True)]
