"""Configuration of the corpus files: their locations, formats and uses."""

import codecs
import re
from itertools import chain, count
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator, Field, PositiveInt, field_validator, model_validator

from dragoman.runtime.config import Config

Format = Literal["lines", "delimited", "excel", "jsonl", "parquet", "tmx", "xliff", "po", "sgm"]
Use = Literal["split", "train", "validation", "test", "back-translation", "distillation"]
HELD_OUT_SETS = ("validation", "test")
SYNTHETIC_USES = ("back-translation", "distillation")
BACK_TRANSLATED_TAG = "back-translated"  # appended to the tag of back-translated pairs
ColumnSelector = PositiveInt | str  # a position from 1, a name or a language
COMPRESSION_SUFFIX_PATTERN = re.compile(r"\.(gz|bz2|xz|zst)$")
# sacreBLEU pads every sentence to the largest number of references, so one outlier is costly.
MAX_REFERENCES = 20
MAX_SET_NAME_LENGTH = 60
FileList = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1, max_length=1 + MAX_REFERENCES),
]


class CorpusFileConfig(Config):
    """An entry of `corpus.parts`: a table, or a source file and its aligned target files.

    Unset options are inferred.
    """

    path: FileList
    sha256: FileList | None = None
    member: FileList | None = None
    credit: str | None = None
    use: Use = "split"
    name: str | None = None  # of a test set
    frozen: bool = False  # a sampled held-out set that `dragoman freeze-split` saved
    made_by: str | None = None
    format: Format | None = None
    encoding: str = "utf-8"
    separator: str | None = Field(None, min_length=1)
    quotes: bool | None = None
    sheet: str | None = None
    header: bool | PositiveInt | None = None
    columns: list[ColumnSelector] | None = Field(None, min_length=2, max_length=2)
    tag: ColumnSelector | None = None
    tag_names: dict[str, str | bool | int] | None = None
    ragged_rows: Literal["stop", "drop"] = "stop"

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
            return codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"{encoding!r} is not a text encoding") from None

    @field_validator("sha256")
    @classmethod
    def _validate_checksums(cls, checksums: list[str] | None) -> list[str] | None:
        if checksums and not all(re.fullmatch("[0-9a-fA-F]{64}", text) for text in checksums):
            raise ValueError("sha256 must be 64 hexadecimal digits")
        return checksums and [checksum.lower() for checksum in checksums]

    @model_validator(mode="after")
    def _validate_checksum_count(self) -> Self:
        if self.sha256 and len(self.sha256) != len(self.path):
            raise ValueError("sha256 needs one checksum for each path")
        return self

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str | None) -> str | None:
        if name is not None and name != sanitize_set_name(name):
            raise ValueError(
                f"{name!r} must be 1 to {MAX_SET_NAME_LENGTH} letters, digits, _ or inner -"
            )
        return name

    @model_validator(mode="after")
    def _validate_held_out_keys(self) -> Self:
        if self.name and self.use != "test":
            raise ValueError("name requires `use: test`")
        if self.frozen and self.use not in HELD_OUT_SETS:
            raise ValueError("frozen requires `use: validation` or `use: test`")
        return self

    @model_validator(mode="after")
    def _validate_made_by(self) -> Self:
        if bool(self.made_by) != (self.use in SYNTHETIC_USES):
            raise ValueError(
                "made_by (a model directory) must be set if and only if use is "
                + " or ".join(SYNTHETIC_USES)
            )
        return self


class CorpusConfig(Config):
    parts: list[CorpusFileConfig] = Field(min_length=1)
    folder: str = Field(min_length=1)
    reverse: bool

    @field_validator("parts")
    @classmethod
    def _validate_unique_names(cls, parts: list[CorpusFileConfig]) -> list[CorpusFileConfig]:
        names = ["validation", *(part.name.casefold() for part in parts if part.name)]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two held-out sets have the name {name!r}")
        return parts


def sanitize_set_name(text: str) -> str:
    """Return a name that is valid as a directory name and in an MLflow metric key."""
    return re.sub(r"[^\w-]+", "-", text)[:MAX_SET_NAME_LENGTH].strip("-") or "test"


def get_set_names(parts: list[CorpusFileConfig]) -> list[str]:
    """Return each test part's name, by default its file's stem, and each other part's `use`."""
    used_names = {"validation", *(part.name.casefold() for part in parts if part.name)}
    names = []
    for part in parts:
        name = part.name or part.use
        if part.use == "test" and not part.name:
            file_name = get_file_name((part.member or part.path)[0])
            stem = PurePosixPath(COMPRESSION_SUFFIX_PATTERN.sub("", file_name)).stem
            stem = sanitize_set_name(stem)
            candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
            name = next(text for text in candidates if text.casefold() not in used_names)
            used_names.add(name.casefold())
        names.append(name)
    return names


def is_url(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def get_file_name(path: str) -> str:
    """The last component of a URL's or a file's path."""
    location = unquote(urlsplit(path).path) if is_url(path) else path
    name = re.split(r"[/\\]", location)[-1]
    return name if name.strip(".") else "download"


def get_download_paths(parts: list[CorpusFileConfig]) -> list[list[str]]:
    """Each part's relative paths in the download directory, numbered since names may repeat."""
    return [
        [f"{part_number}.{side}/{get_file_name(path)}" for side, path in enumerate(part.path, 1)]
        for part_number, part in enumerate(parts, 1)
    ]
