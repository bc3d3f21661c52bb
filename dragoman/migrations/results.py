"""Migrations of `results.json`, which `dragoman compare` reads from old revisions."""

from typing import Any

from dragoman.migrations.chain import Migration


def _migrate_format_1(results: dict[str, Any]) -> None:
    results["title"] = results["model"]
    results["engine"] = "torch"  # of `output` and of the top-level metrics
    results["lowercase"] = results["params"]["normalise"]["lowercase"]


MIGRATIONS: dict[int, Migration] = {1: _migrate_format_1}
