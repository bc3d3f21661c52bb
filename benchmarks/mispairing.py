"""The recall of `find_suspect_pairs` after the targets of 5% of a corpus's rows are exchanged.

`python -m benchmarks.mispairing`
"""

import time
from typing import Any

import numpy as np

from benchmarks.low_resource import DOWNLOAD_DIRECTORY, TASKS, download_part
from benchmarks.measure import record_result
from dragoman.corpus.mispairing import find_suspect_pairs
from dragoman.project.inspection import load_filtered_pairs
from dragoman.project.recipes import (
    TEMPLATE_DIRECTORY,
    apply_overrides,
    load_default_params,
    load_recipe_overrides,
)

MISPAIRED_FRACTION = 0.05
RECIPES = ("darija", "multi30k")


def measure_recall(name: str, part: dict[str, Any], params: Any) -> None:
    paths = download_part(part, DOWNLOAD_DIRECTORY / name / "corpus")
    options: dict[str, Any] = {key: part[key] for key in ("member", "columns") if key in part}
    pairs = load_filtered_pairs(paths, options, params)[1]
    pairs = pairs[pairs["reason"] == ""].reset_index(drop=True)
    count = round(MISPAIRED_FRACTION * len(pairs))
    indices = np.random.default_rng(0).choice(len(pairs), count, replace=False)
    pairs.loc[indices, "target"] = pairs.loc[np.roll(indices, 1), "target"].to_numpy()
    start_time = time.process_time()
    listed_indices = find_suspect_pairs(pairs).rows.index
    record_result(
        "mispairing",
        name,
        pairs=len(pairs),
        cpu_seconds=time.process_time() - start_time,
        recall_in_worst_twentieth=np.isin(indices, listed_indices[:count]).mean(),
        recall_in_list=np.isin(indices, listed_indices).mean(),
        listed_fraction=len(listed_indices) / len(pairs),
    )


if __name__ == "__main__":
    for task_name, task in TASKS.items():
        measure_recall(task_name, task["sets"]["corpus"], load_default_params())
    for recipe in (*RECIPES, None):
        overrides = load_recipe_overrides(recipe, TEMPLATE_DIRECTORY) if recipe else {}
        recipe_params = apply_overrides(load_default_params(), overrides)
        measure_recall(recipe or "tatoeba", recipe_params["corpus"]["parts"][0], recipe_params)
