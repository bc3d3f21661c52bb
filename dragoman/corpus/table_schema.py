"""Inferring a table's schema: its header, and its source, target and tag columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import shorten

from dragoman.corpus.column_names import ColumnRole, classify_column_name, get_language_code
from dragoman.corpus.config import ColumnSelector, CorpusFileConfig
from dragoman.corpus.table import Row, Table, get_nonblank_cells
from dragoman.runtime.errors import DragomanError

MAX_TITLE_ROWS = 10
MAX_LISTING_LENGTH = 500
MAX_CODE_LENGTH = len("eng_Latn")
# Numbers, ids such as s001, URLs and licence notes.
METADATA_PATTERN = re.compile(r"[\W\d_]*|(?=\S*\d)\S*|https?://.*|CC[- ]?(BY|0).*", re.DOTALL)
# Language codes that are more often the words of a word list.
COMMON_WORDS = "he it is my no so to be as am or an we me hi the you her his cat non si la le il"


@dataclass(frozen=True)
class TableSchema:
    column_names: Sequence[str]  # empty if the columns have no names
    header_line_number: int  # 0 if no row is a header
    column_count: int
    source_index: int
    target_index: int
    tag_index: int | None

    @property
    def languages(self) -> tuple[str | None, ...]:
        """The source and target language codes, where the column names give them."""
        indices = (self.source_index, self.target_index)
        return tuple(
            get_language_code(self.column_names[i]) if self.column_names else None for i in indices
        )

    def format_column(self, index: int) -> str:
        """Format a column's position, from 1, and its name."""
        return (
            f"{index + 1} ({self.column_names[index].strip()})"
            if self.column_names
            else str(index + 1)
        )


def infer_schema(
    file_name: str, table: Table, sample: list[Row], config: CorpusFileConfig
) -> TableSchema:
    """Infer what `config` leaves unset from `sample`, the first non-blank rows of `table`."""
    header: Sequence[str]
    if table.column_names is None:
        header_line, header = _find_header(file_name, sample, config)
    else:
        header_line, header = 0, table.column_names
    data_rows = [cells for line_number, cells in sample if line_number > header_line]
    frequencies = Counter(len(cells) for cells in data_rows if len(cells) > 1)
    column_count = len(header) or min(
        frequencies, key=lambda cell_count: (-frequencies[cell_count], cell_count), default=2
    )
    location = f"{file_name}, line {header_line or sample[0][0]}"

    tag_index = None
    if config.tag is not None:
        tag_index = find_column_index(location, "tag", config.tag, header, column_count)
    if config.columns:
        indices = [
            find_column_index(location, "columns", selector, header, column_count)
            for selector in config.columns
        ]
    elif table.is_directed:
        indices = [0, 1]
    else:
        candidates = [index for index in range(column_count) if index != tag_index]
        indices = _infer_pair_columns(candidates, header, data_rows)
    if len(set(indices)) != 2:
        raise DragomanError(
            f"{location}: set `columns` to the source and target columns, "
            f"two of: {_format_columns(header, column_count)}"
        )
    return TableSchema(header, header_line, column_count, indices[0], indices[1], tag_index)


def find_column_index(
    location: str, key: str, selector: ColumnSelector, header: Sequence[str], column_count: int
) -> int:
    """Find a column by position from 1, else by case-insensitive name, else by language."""
    if isinstance(selector, int):
        matches = [selector - 1] if selector <= column_count else []
    else:
        names = [_normalize_name(cell) for cell in header]
        matches = [i for i, name in enumerate(names) if name == _normalize_name(selector)]
        if not matches and (language := get_language_code(selector)):
            matches = [i for i, cell in enumerate(header) if get_language_code(cell) == language]
    if len(matches) != 1:
        raise DragomanError(
            f"{location}: `{key}` value {selector!r} matches {len(matches)} columns, "
            f"expected one of: {_format_columns(header, column_count)}"
        )
    return matches[0]


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", "-").split())


def _format_columns(header: Sequence[str], column_count: int) -> str:
    names = get_nonblank_cells(header)
    return shorten(", ".join(names), MAX_LISTING_LENGTH) if names else f"1 to {column_count}"


def _find_header(file_name: str, sample: list[Row], config: CorpusFileConfig) -> Row:
    """The header's line number and cells, or `(0, [])`."""
    if config.header is False:
        return 0, []
    if config.header is not None and config.header is not True:
        for line_number, cells in sample:
            if line_number == config.header:
                return line_number, cells
        raise DragomanError(f"{file_name}, line {config.header}: the `header` line has no cells")

    selectors = (*(config.columns or ()), config.tag)
    configured_names = {_normalize_name(name) for name in selectors if isinstance(name, str)}
    rows = [row for row in sample[: MAX_TITLE_ROWS + 1] if len(get_nonblank_cells(row[1])) > 1]
    name_candidates = [_remove_language_values(cells, rows) for _, cells in rows]
    for index, (line_number, cells) in enumerate(rows):
        has_configured_names = configured_names <= set(map(_normalize_name, cells))
        if (configured_names and has_configured_names) or _is_header(
            name_candidates[index], is_first_row=index == 0
        ):
            for previous_line, previous_cells in rows[:index]:
                if len(previous_cells) == len(cells) and not _is_title(previous_cells):
                    raise DragomanError(
                        f"{file_name}, line {previous_line}: ambiguous row, either a pair or a "
                        f"title above the header on line {line_number}; "
                        f"set `header: false` or `header: {line_number}`"
                    )
            return line_number, cells
    if rows and config.header:
        return rows[0]
    if rows and _is_possible_header(name_candidates[0]):
        raise DragomanError(
            f"{file_name}, line {rows[0][0]}: ambiguous row {' | '.join(name_candidates[0])!r}, "
            "either a header or a pair; set `header` to true or false"
        )
    return 0, []


def _remove_language_values(cells: Sequence[str], rows: list[Row]) -> list[str]:
    """The non-blank `cells`, except in columns that hold a language code in every row."""
    other_rows = [other_cells for _, other_cells in rows if other_cells != cells]

    def is_language_column(index: int) -> bool:
        values = [row[index] for row in other_rows if index < len(row)]
        if len(values) < 3:
            return set(values) == {cells[index]}
        return all(
            value == cells[index] or (len(value) <= MAX_CODE_LENGTH and get_language_code(value))
            for value in values
        )

    return get_nonblank_cells(
        cell
        for index, cell in enumerate(cells)
        if not (get_language_code(cell) and is_language_column(index))
    )


def _classify_names(texts: list[str]) -> list[ColumnRole]:
    return [role for role in map(classify_column_name, texts) if role]


def _is_header(texts: list[str], is_first_row: bool) -> bool:
    """The cells of a pair have the same meaning; the names in a header do not."""
    roles = _classify_names(texts)
    if len({role.key for role in roles}) < 2:
        return False
    if any(role.is_unambiguous for role in roles):
        return True
    # Bare codes are also words: "de, of" and "no, non" are pairs, while "en, fr" is a header.
    languages = [role.key for role in roles if role.kind == "language"]
    has_common_word = any(text.casefold() in COMMON_WORDS.split() for text in texts)
    return len(languages) > 1 and ("en" in languages or (is_first_row and not has_common_word))


def _is_title(cells: Sequence[str]) -> bool:
    """Whether the row is a comment, or a note such as `Exported:, 2024-05-01`."""
    first_text, *other_texts = get_nonblank_cells(cells)
    return first_text.startswith("#") or any(map(METADATA_PATTERN.fullmatch, other_texts))


def _is_possible_header(texts: list[str]) -> bool:
    """Whether one language name is beside short words, which may be an unlisted language."""
    roles = _classify_names(texts)
    if len(roles) != 1 or any(len(text.split()) > 3 or text[-1] in ".!?" for text in texts):
        return False
    return roles[0].kind == "language" and (roles[0].is_unambiguous or roles[0].key == "en")


def _infer_pair_columns(
    indices: list[int], header: Sequence[str], rows: list[Sequence[str]]
) -> list[int]:
    """The columns that may hold the pairs, source first. More than two means ambiguity."""
    roles = {i: role for i in indices if header and (role := classify_column_name(header[i]))}

    def select(kind: str) -> list[int]:
        return [index for index, role in roles.items() if role.kind == kind]

    def has_sentences(index: int, min_distinct_fraction: float = 0.05) -> bool:
        values = get_nonblank_cells(cells[index] for cells in rows if index < len(cells))
        metadata_count = sum(bool(METADATA_PATTERN.fullmatch(value)) for value in values)
        max_category_count = max(1, int(min_distinct_fraction * len(values)))
        is_categorical = len(values) > 2 and len(set(values)) <= max_category_count
        return 2 * metadata_count < len(values) and not is_categorical

    def sort_by_side(columns: list[int]) -> list[int]:
        rank = {"source": 0, None: 1, "target": 2}
        return sorted(
            columns, key=lambda index: rank[roles[index].side if index in roles else None]
        )

    languages, sources, targets = select("language"), select("source"), select("target")
    if len(languages) > 1:
        directed = [index for index in languages if roles[index].side]
        has_both_sides = sorted(str(roles[i].side) for i in directed) == ["source", "target"]
        return sort_by_side(directed if has_both_sides else languages)
    if len(indices) == 2:
        return sort_by_side(indices)

    text_columns = list(filter(has_sentences, indices))
    # "Source" may instead say where a pair came from; such a column repeats its values.
    provenance = [index for index in sources if not has_sentences(index, 0.5)]
    if len(sources) == len(targets) == 1:
        named = sources + targets
        others = [index for index in text_columns if index not in named + select("metadata")]
        if provenance and others and others == languages:
            return languages + targets
        if not others or not (provenance or set(languages) & set(others) or sources > targets):
            return named
        return named + others
    for excluded in (select("metadata"), provenance):
        if len(text_columns) > 2:
            text_columns = [index for index in text_columns if index not in excluded]
    return sort_by_side(text_columns)
