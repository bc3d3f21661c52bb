"""A recipe's split and BPE, as a Dragoman project and as text files for the peer toolkits."""

import json
import random
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from benchmarks.measure import WORK_DIRECTORY, measure_command
from benchmarks.stage_commands import DATA_STAGES, run_stage_command, write_stage_directory
from dragoman.evaluation.scores import Scorer, select_tokenizer
from dragoman.runtime.files import read_lines, write_lines
from dragoman.runtime.yaml_files import read_yaml
from dragoman.text.token_arrays import TokenArray
from dragoman.text.tokenizer import Tokenizer
from dragoman.translation.held_out import load_held_out_sentences

HeldOutSet = Literal["validation", "test"]
PROJECTS_DIRECTORY = WORK_DIRECTORY / "projects"
SPECIAL_TOKEN_COUNT = 4
REFERENCE_ARCHITECTURE: dict[str, Any] = {
    "encoder_layers": 3,
    "decoder_layers": 3,
    "width": 256,
    "feed_forward": 512,
    "gated": False,
}


def resolve_recipe(name: str | None) -> tuple[str | None, dict[str, Any]]:
    """Return the recipe and the overrides for `name`: a recipe, or a task of low_resource.yaml."""
    if not (task := read_yaml(Path(__file__).with_name("low_resource.yaml")).get(name)):
        return name, {}
    uses = {"corpus": "train", "validation": "validation", "test": "test"}
    return None, {"corpus.parts": [task["sets"][key] | {"use": use} for key, use in uses.items()]}


def format_overrides(overrides: dict[str, Any]) -> list[str]:
    return [f"{key}={json.dumps(value)}" for key, value in overrides.items()]


def create_project(name: str, recipe: str | None, *overrides: str) -> Path:
    project = PROJECTS_DIRECTORY / name
    shutil.rmtree(project, ignore_errors=True)
    recipe, corpus_overrides = resolve_recipe(recipe)
    options = [f"--recipe={recipe}"] if recipe else []
    options += [f"--set={value}" for value in (*format_overrides(corpus_overrides), *overrides)]
    measure_command("dragoman", "init", project, *options)
    return project


def train_transformer(project: Path) -> Path:
    """Train and score the project's Transformer, and return its model directory."""
    measure_command("dvc", "repro", "score@transformer", cwd=project)
    return project / "data/models/transformer"


def get_or_train_transformer(name: str, recipe: str, *overrides: str) -> Path:
    """Like `train_transformer`, reusing the project `name` if it exists."""
    project = PROJECTS_DIRECTORY / name
    return train_transformer(
        project if project.exists() else create_project(name, recipe, *overrides)
    )


def load_distinct_lines(path: Path) -> list[str]:
    """Return the sources of a split's parquet file, or the lines of a text file, shuffled."""
    is_split = path.suffix == ".parquet"
    lines = pd.read_parquet(path)["source"].tolist() if is_split else read_lines(path)
    # Repeated lines would be searched once, and a corpus may be sorted by length.
    lines = list(dict.fromkeys(filter(None, lines)))
    random.Random(0).shuffle(lines)
    return lines


@dataclass
class Corpus:
    """The peers read token ids as words, so that all systems get identical tokens."""

    recipe: str | None
    vocabulary_size: int

    def __post_init__(self) -> None:
        name = f"{self.recipe or 'default'}-{self.vocabulary_size}"
        self.project = PROJECTS_DIRECTORY / name
        self.text_directory = self.project / "text"
        if not (self.text_directory / "vocabulary").exists():
            recipe, overrides = resolve_recipe(self.recipe)
            overrides["bpe.size"] = self.vocabulary_size
            write_stage_directory(self.project, recipe, overrides)
            for stage_name in DATA_STAGES:
                run_stage_command(self.project, stage_name)
            self._write_text_files()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.load(self.project / "data/tokens/tokenizer")

    def load_sentences(self, set_name: HeldOutSet) -> list[dict[str, Any]]:
        pairs = pd.read_parquet(self.project / f"data/split/{set_name}.parquet")
        return load_held_out_sentences(pairs, None)

    def compute_bleu(self, set_name: HeldOutSet, hypotheses: list[str]) -> float:
        tokenize = read_yaml(self.project / "params.yaml")["score"]["tokenize"]
        references = [sentence["references"] for sentence in self.load_sentences(set_name)]
        scorer = Scorer(references, select_tokenizer(tokenize, references))
        return scorer.score_sentences(hypotheses).aggregate()["bleu"]

    def read_hypotheses(self, path: Path) -> list[str]:
        return [
            self.tokenizer.decode([int(word) for word in line.split() if word.isdigit()])
            for line in read_lines(path)
        ]

    def _write_token_ids(self, filename: str, sequences: list[Any]) -> None:
        """Write one sequence per line, without EOS, which the peers append."""
        lines = (" ".join(map(str, token_ids[:-1])) for token_ids in sequences)
        write_lines(self.text_directory / filename, lines)

    def _write_text_files(self) -> None:
        for side in ("source", "target"):
            array = TokenArray.load(self.project / "data/tokens/train" / side)
            # Eole shuffles only within a window, and Tatoeba is sorted by length.
            array = array.take(np.random.default_rng(0).permutation(len(array.lengths)))
            self._write_token_ids(f"train.{side}", np.split(array.ids, array.offsets[1:-1]))
        set_names: tuple[HeldOutSet, ...] = ("validation", "test")
        for name in set_names:
            sentences = self.load_sentences(name)
            sources, tags = ([sentence[key] for sentence in sentences] for key in ("source", "tag"))
            targets = [sentence["references"][0] for sentence in sentences]
            self._write_token_ids(f"{name}.source", self.tokenizer.encode_sources(sources, tags))
            self._write_token_ids(f"{name}.target", self.tokenizer.encode_targets(targets))
        # Each peer prepends its own special tokens, so the other ids are unchanged.
        token_ids = range(SPECIAL_TOKEN_COUNT, self.tokenizer.source.get_vocab_size())
        write_lines(self.text_directory / "vocabulary", map(str, token_ids))
