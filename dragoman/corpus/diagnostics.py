"""Warnings about a filtered corpus. They name files and lines, and never quote its text."""

from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dragoman.corpus.anomalies import find_script_outliers, find_shifted_ranges, find_swapped_pairs
from dragoman.corpus.config import HELD_OUT_SETS
from dragoman.corpus.filters import PARAM_BY_REASON, count_drop_reasons, count_partners
from dragoman.corpus.repair import unescape_entities
from dragoman.corpus.sentence_keys import SIDES

MAX_LISTED_RANGES = 10
# Thresholds for a warning, as fractions of a part's pairs.
MAX_DROPPED_FRACTION = 0.05
MAX_COPY_FRACTION = 0.1
MAX_SECOND_SCRIPT_FRACTION = 0.15
MAX_REPEATED_TARGET_FRACTION, MIN_REPEATED_TARGET_COUNT = 0.002, 15

DROP_DESCRIPTIONS = {
    "missing_value": "an error value, a null marker or lost characters in place of text",
    "filler": "a filler text that is paired with many different sentences",
}
# RE2 syntax.
SUSPECT_PATTERNS = {
    "a JSON list or object in place of text": r"""^(?:\[ ?["'].*["'] ?\]|\{ ?["'].*["']:.*\})$""",
    "U+FFFD in place of a character that was lost in decoding": r"\x{fffd}",
}


class PartWarning(NamedTuple):
    part_index: int
    text: str


def build_corpus_warnings(pairs: pd.DataFrame) -> list[str]:
    """`pairs` is the result of `filter_pairs`, including the dropped pairs."""
    return sort_warnings(check_all_pairs(pairs) + check_kept_pairs(pairs[pairs["reason"] == ""]))


def check_all_pairs(pairs: pd.DataFrame) -> list[PartWarning]:
    """Run the checks that need the dropped pairs too."""
    return [
        _build_warning(part, message)
        for part in _slice_parts(pairs)
        for message in (*_check_drops(part), *_check_alignment(part))
    ]


def check_kept_pairs(kept_pairs: pd.DataFrame) -> list[PartWarning]:
    parts = _slice_parts(kept_pairs)
    largest_part = max(parts, key=len, default=kept_pairs)
    return [
        _build_warning(part, message)
        for part in parts
        for message in (
            *_check_text(part),
            *_check_direction(part, largest_part),
            *_check_scripts(part),
        )
    ]


def sort_warnings(warnings: list[PartWarning]) -> list[str]:
    return [warning.text for warning in sorted(warnings, key=attrgetter("part_index"))]


def _slice_parts(pairs: pd.DataFrame) -> list[pd.DataFrame]:
    """Return a view of each part, except the frozen sets, which repeat rows of other parts."""
    starts = np.flatnonzero(np.diff(pairs["part"], prepend=-1))
    parts = (pairs.iloc[start:end] for start, end in pairwise([*starts, len(pairs)]))
    return [part for part in parts if not part["is_frozen"].iloc[0]]


def _build_warning(part: pd.DataFrame, message: str) -> PartWarning:
    return PartWarning(part["part"].iloc[0], f"{part['file'].iloc[0]}: {message}")


def format_lines(pairs: pd.DataFrame, mask: Any) -> str:
    """Describe the `pairs` that `mask` selects, for example as "5 pairs (lines 3, 7-10)"."""
    lines, pair_count = np.unique(pairs["line"][mask]), mask.sum()
    gap_indices = np.flatnonzero(np.diff(lines) > 1)
    firsts, lasts = lines[np.r_[0, gap_indices + 1]], lines[np.r_[gap_indices, -1]]
    # The longest ranges are the most informative.
    listed = np.sort(np.argsort(firsts - lasts, kind="stable")[:MAX_LISTED_RANGES])
    ranges = ", ".join(
        f"{first}-{last}" if last > first else str(first)
        for first, last in zip(firsts[listed], lasts[listed], strict=True)
    )
    if pair_count == 1:
        return f"1 pair (line {ranges})"
    suffix = " and others" if len(firsts) > MAX_LISTED_RANGES else ""
    return f"{pair_count:,} pairs (lines {ranges}{suffix})"


def _check_drops(part: pd.DataFrame) -> Iterator[str]:
    use = part["use"].iloc[0]
    for reason, count in count_drop_reasons(part).items():
        if not count or reason == "over_max_pairs":
            continue
        dropped = format_lines(part, part["reason"] == reason)
        if use in HELD_OUT_SETS:
            yield (
                f"filter '{reason}' dropped {dropped} of the {use} set, so its scores are not "
                "comparable with scores on the whole file"
            )
        elif reason in DROP_DESCRIPTIONS:
            yield f"dropped {dropped} with {DROP_DESCRIPTIONS[reason]}"
        elif count > MAX_DROPPED_FRACTION * len(part):
            yield (
                f"filter '{reason}' dropped {count / len(part):.0%} of the pairs ({count:,}); "
                f"see {PARAM_BY_REASON[reason]}"
            )


def _check_text(kept: pd.DataFrame) -> Iterator[str]:
    if kept["mojibake"].any():
        yield f"repaired mojibake (misdecoded UTF-8) in {format_lines(kept, kept['mojibake'])}"
    if kept["subwords"].any():
        yield f"joined subwords marked with @@ or U+2581 in {format_lines(kept, kept['subwords'])}"
    if (is_escaped := kept["entities"]).any():
        texts = (text for side in SIDES for text in kept[side][is_escaped])
        if any(unescape_entities(text) != text for text in texts):
            yield (
                f"kept HTML entities such as &apos; in {format_lines(kept, is_escaped)}, because "
                "the references of a given held-out set have them; translations will have them too"
            )
        else:
            yield f"decoded HTML entities such as &apos; in {format_lines(kept, is_escaped)}"
    for description, pattern in SUSPECT_PATTERNS.items():
        is_suspect = kept["source"].str.contains(pattern) | kept["target"].str.contains(pattern)
        if is_suspect.any():
            yield f"found {description} in {format_lines(kept, is_suspect)}"

    is_copy = kept["source"] == kept["target"]
    if is_copy.mean() > MAX_COPY_FRACTION:
        yield f"the target equals the source in {format_lines(kept, is_copy)}"
    min_count = max(MIN_REPEATED_TARGET_COUNT, MAX_REPEATED_TARGET_FRACTION * len(kept))
    is_repeated = count_partners(kept["target_hash"], kept["source_hash"]) >= min_count
    if is_repeated.any():
        yield (
            f"many different sources have the same target in {format_lines(kept, is_repeated)}; "
            "if it is filler text, remove it, or the model will generate it often"
        )


def _check_alignment(part: pd.DataFrame) -> Iterator[str]:
    for first, last, offset in find_shifted_ranges(part)[:MAX_LISTED_RANGES]:
        yield (
            f"lines {part['line'].iloc[first]}-{part['line'].iloc[last]} (approximately) look "
            f"misaligned: each source matches the target {abs(offset)} "
            f"{'row' if abs(offset) == 1 else 'rows'} {'below' if offset > 0 else 'above'} it"
        )


def _check_direction(kept: pd.DataFrame, largest_part: pd.DataFrame) -> Iterator[str]:
    is_swapped = find_swapped_pairs(kept, largest_part)
    if is_swapped.mean() > 0.5 and kept is not largest_part:
        yield (
            f"its translation direction looks opposite to that of {largest_part['file'].iloc[0]}; "
            "swap the `columns` or the two paths of the part that is reversed"
        )
    elif is_swapped.any():
        yield f"source and target look swapped in {format_lines(kept, is_swapped)}"


def _check_scripts(kept: pd.DataFrame) -> Iterator[str]:
    is_translated = kept["source"] != kept["target"]
    for tag in sorted(kept["tag"][is_translated].unique()):
        is_tagged = is_translated & (kept["tag"] == tag)
        tagged = kept.loc[is_tagged, ["line"]]
        for side in SIDES:
            main_script, is_outlier = find_script_outliers(kept[side][is_tagged])
            if not is_outlier.any():
                continue
            scope = f" with the tag {tag!r}" if tag else ""
            message = (
                f"most {side}s{scope} are in {main_script} script, but not those of "
                f"{format_lines(tagged, is_outlier)}"
            )
            if side == "target" and is_outlier.mean() > MAX_SECOND_SCRIPT_FRACTION:
                message += (
                    ". The model would choose the output script at random: add a column that names "
                    "each row's script and set the part's `tag` to it (`--read tag=COLUMN`), then "
                    "select the script with `dragoman translate --tag`"
                )
            yield message
