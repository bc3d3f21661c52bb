"""The files of `score.baselines`, which the download stage copies for the report.

The copy keeps the report independent of the other files in `corpus.folder`.
"""

from pathlib import Path
from typing import Any

from dragoman.corpus.config import HELD_OUT_SETS, CorpusConfig, get_set_names
from dragoman.corpus.download import resolve_local_path
from dragoman.evaluation.baseline_config import BaselineConfig
from dragoman.evaluation.hypothesis_files import read_hypothesis_lines
from dragoman.pipeline.runner import BASELINES_PATH
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_json


def parse_baselines(values: list[Any]) -> list[BaselineConfig]:
    return [BaselineConfig.parse(entry, "score.baselines") for entry in values]


def write_baselines(baselines: list[BaselineConfig], corpus: CorpusConfig) -> None:
    """Write each entry with the `lines` of its file."""
    # A sampled set changes with the corpus and with `split`, which would misalign the lines.
    given_sets = dict.fromkeys(
        set_name
        for part, set_name in zip(corpus.parts, get_set_names(corpus.parts), strict=True)
        if part.use in HELD_OUT_SETS
    )
    entries = []
    for baseline in baselines:
        if baseline.set not in given_sets:
            raise DragomanError(
                f"score.baselines: {baseline.name!r} has set {baseline.set!r}, which is not a "
                f"held-out set of corpus.parts ({', '.join(given_sets) or 'there is none'}); "
                "`dragoman freeze-split` adds the sampled sets there"
            )
        lines = read_hypothesis_lines(resolve_local_path(baseline.path, Path(corpus.folder)))
        entries.append(baseline.model_dump() | {"lines": lines})
    write_json(BASELINES_PATH, entries)
