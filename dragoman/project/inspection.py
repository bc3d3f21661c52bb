"""`dragoman inspect`: show how the pipeline will read and filter a corpus."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from dragoman.corpus.config import CorpusFileConfig
from dragoman.corpus.diagnostics import build_corpus_warnings
from dragoman.corpus.filters import FilterConfig, count_drop_reasons, filter_pairs
from dragoman.corpus.mispairing import find_suspect_pairs, write_suspect_pairs
from dragoman.corpus.reader import ParallelCorpus, read_corpus_file
from dragoman.project.recipes import (
    TEMPLATE_DIRECTORY,
    apply_overrides,
    load_base_params,
    load_recipe_overrides,
    parse_assignments,
)
from dragoman.project.subprocesses import find_project_root
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.yaml_files import read_yaml
from dragoman.text.normalization import Normalizer
from dragoman.text.unicode_scripts import compute_script_fractions, measure_length

DEFAULT_MAX_ROWS = 20_000
EXAMPLE_COUNT, MAX_EXAMPLE_CHARACTERS = 5, 100
MIN_SCRIPT_FRACTION = 0.01
# A terminal would interpret these in corpus text.
CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f]")


def load_filtered_pairs(
    files: list[Path], read_options: dict[str, Any], params: Any, max_rows: int | None = None
) -> tuple[ParallelCorpus, pd.DataFrame]:
    """Read and filter one part as the `normalise` stage does."""
    for file in files:
        if not file.is_file():
            raise DragomanError(f"{file} is not a file")
    part = CorpusFileConfig.parse({"path": list(map(str, files)), **read_options}, "--read")
    corpus = read_corpus_file(part, files, max_rows)
    if params["corpus"]["reverse"]:
        corpus = corpus.swap_sides()
    normalizer = Normalizer.parse(params["normalise"], "normalise")
    return corpus, filter_pairs([corpus], normalizer, FilterConfig.parse(params["clean"], "clean"))


def inspect_corpus(
    files: list[Path],
    read_assignments: list[str],
    recipe: str | None,
    param_assignments: list[str],
    print_pairs: bool,
    read_all_rows: bool,
    suspects_path: Path | None = None,
) -> None:
    if suspects_path and print_pairs:
        raise DragomanError("give either --pairs or --suspects")
    if suspects_path and suspects_path.exists():  # it may be a corpus
        raise DragomanError(f"--suspects: {suspects_path} exists; choose a new file")
    try:
        project = find_project_root()
    except DragomanError:
        project = TEMPLATE_DIRECTORY
    if recipe:
        params = apply_overrides(load_base_params(project), load_recipe_overrides(recipe, project))
    else:
        params = read_yaml(project / "params.yaml")
    apply_overrides(params, parse_assignments(param_assignments))
    max_rows = None if read_all_rows or print_pairs or suspects_path else DEFAULT_MAX_ROWS
    corpus, pairs = load_filtered_pairs(
        files, parse_assignments(read_assignments), params, max_rows
    )
    if suspects_path:
        listed_count = write_suspect_pairs(pairs, suspects_path)["listed_count"]
        print(
            f"wrote the {listed_count:,} pairs least likely to be translations to {suspects_path}"
        )
    elif print_pairs:
        columns = ["source", "target", *(["tag"] if corpus.schema.tag_index is not None else [])]
        for record in pairs.loc[pairs["reason"] == "", columns].to_dict("records"):
            print(json.dumps(record, ensure_ascii=False))
    else:
        print("\n".join(format_corpus_summary(corpus, pairs)))


def format_corpus_summary(corpus: ParallelCorpus, pairs: pd.DataFrame) -> list[str]:
    """Return the lines of the summary of `corpus`, whose filtered pairs are `pairs`."""
    schema, kept = corpus.schema, pairs[pairs["reason"] == ""]
    header = "field names" if schema.column_names else "none"
    if schema.header_line_number:
        header = f"line {schema.header_line_number}"
    truncation_note = " (the first rows only; --all reads every row)" if corpus.is_truncated else ""
    lines = [
        f"file     {corpus.file_name}",
        f"format   {corpus.format_name}",
        f"header   {header}",
        f"pairs    {len(pairs):,} read, {len(kept):,} kept{truncation_note}",
    ]
    for side, column in (("source", schema.source_index), ("target", schema.target_index)):
        statistics = _format_statistics(kept[side].tolist())
        lines.append(f"{side}   column {schema.format_column(column)}{statistics}")
    if schema.tag_index is not None:
        tags = (f"{tag or 'none'} {count:,}" for tag, count in kept["tag"].value_counts().items())
        lines.append(f"tag      column {schema.format_column(schema.tag_index)}; {', '.join(tags)}")

    lines += ["", "first pairs", *_format_examples(kept.head(EXAMPLE_COUNT))]
    lines += ["", "pairs dropped by each filter, with the first example"]
    for reason, count in count_drop_reasons(pairs).items():
        lines.append(f"  {reason:<20}{count:>9,}")
        lines += _format_examples(pairs[pairs["reason"] == reason].head(1))
    suspects, mispaired_count = find_suspect_pairs(pairs)
    if len(suspects):
        note = f" (probably {mispaired_count:,} or more are mispaired)" if mispaired_count else ""
        lines += ["", f"pairs least likely to be translations{note}; --suspects FILE lists more"]
        lines += _format_examples(suspects.head(EXAMPLE_COUNT))
    if warnings := build_corpus_warnings(pairs):
        lines += ["", *(f"warning: {warning}" for warning in warnings)]
    return [CONTROL_CHARACTER_PATTERN.sub("\ufffd", line) for line in lines]


def _format_statistics(texts: list[str]) -> str:
    if not texts:
        return ""
    word_counts = pd.Series([measure_length(text)[0] for text in texts])
    scripts = ", ".join(
        f"{script} {fraction:.0%}"
        for script, fraction in compute_script_fractions(texts).items()
        if fraction >= MIN_SCRIPT_FRACTION
    )
    return f"; {word_counts.median():g} words (median), {word_counts.max()} at most; {scripts}"


def _format_examples(pairs: pd.DataFrame) -> list[str]:
    return [
        f"    line {line}: {_truncate_text(source)}  →  {_truncate_text(target)}"
        for line, source, target in pairs[["line", "source", "target"]].values
    ]


def _truncate_text(text: str) -> str:
    return text if len(text) <= MAX_EXAMPLE_CHARACTERS else f"{text[:MAX_EXAMPLE_CHARACTERS]}…"
