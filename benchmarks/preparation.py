"""Time and peak memory from `download` to `bpe`, on a synthetic corpus."""

import argparse
import shutil
from pathlib import Path

import numpy as np

from benchmarks.corpora import create_project
from benchmarks.measure import measure_command, record_result

DATA_STAGES = ("download", "normalise", "split", "bpe")
VOCABULARY_SIZE = 100_000
CHUNK_SIZE = 10_000


def write_synthetic_corpus(
    path: Path, pair_count: int, length_range: tuple[int, int] = (4, 20)
) -> None:
    """Write pairs of random words with a Zipf distribution. The targets contain accents."""
    rng = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, VOCABULARY_SIZE + 1)
    probabilities = frequencies / frequencies.sum()
    word_lengths = np.log(np.arange(VOCABULARY_SIZE) + 4).astype(int) + 1
    lexicons = [
        np.array(["".join(rng.choice(list(letters), length)) for length in word_lengths], object)
        for letters in ("aaeeiiouttnnsrhldcm", "aaeéèiiouttnnsrlcdm")
    ]
    with path.open("w", encoding="utf-8") as file:
        for _ in range(pair_count // CHUNK_SIZE):
            word_ids = rng.choice(VOCABULARY_SIZE, (CHUNK_SIZE, length_range[1]), p=probabilities)
            lengths = rng.integers(*length_range, CHUNK_SIZE, endpoint=True)
            for row, length in zip(word_ids, lengths, strict=True):
                sides = (" ".join(lexicon[row[:length]]).capitalize() for lexicon in lexicons)
                file.write("{}.\t{} !\n".format(*sides))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5_000_000, help="a multiple of 10,000")
    pair_count = parser.parse_args().pairs
    project = create_project("preparation", None, "corpus.parts=[{path: pairs.tsv}]")
    write_synthetic_corpus(project / "corpora/pairs.tsv", pair_count)
    usages = {name: measure_command("dvc", "repro", name, cwd=project) for name in DATA_STAGES}
    for name, usage in usages.items():
        metrics = {"seconds": usage.seconds, "gigabytes": usage.gigabytes}
        record_result("preparation", f"{name}, {pair_count:,} pairs", **metrics)
    record_result(
        "preparation",
        f"download to bpe, {pair_count:,} pairs",
        seconds=sum(usage.seconds for usage in usages.values()),
        gigabytes=max(usage.gigabytes for usage in usages.values()),
    )
    shutil.rmtree(project)  # several gigabytes


if __name__ == "__main__":
    main()
