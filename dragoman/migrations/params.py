"""Migrations of `params.yaml`. A new key gets the value that keeps the file's earlier behavior."""

from typing import Any

from dragoman.migrations.chain import migrate

REFERENCE_RECIPES = ("tatoeba-gru", "darija-transformer")


def _add_optional_keys(values: Any) -> None:
    """Format 1 allowed these keys to be absent."""
    values.setdefault("start_from", None)
    for section, key, value in (
        ("transformer", "embedding_dropout", False),
        ("train", "softmax_share", 1.0),
        ("train", "split_tokens", 0.0),
        ("train", "backwards", 0.0),
    ):
        if isinstance(values.get(section), dict):  # otherwise validation reports the section
            values[section].setdefault(key, value)


def _migrate_from_1(values: Any) -> None:
    _add_optional_keys(values)
    # An exception to the rule above: only a reproduction of a published run stays unprotected.
    if isinstance(values.get("decode"), dict):
        values["decode"].setdefault("protect_text", values.get("recipe") not in REFERENCE_RECIPES)
    if isinstance(values.get("score"), dict):
        values["score"].setdefault("baselines", [])
    if isinstance(values.get("models"), dict):
        values["models"].setdefault("smt", False)
        values.setdefault("smt", {"max_phrase_words": 3, "ngram_order": 3, "monolingual": []})
        values["models"].setdefault("pretrained", False)
        unset_keys = ("base", "revision", "source_language", "target_language", "prefix")
        adapters = {"rank": 16, "scale": 0.1, "dropout": 0.0}
        values.setdefault("pretrained", dict.fromkeys(unset_keys) | adapters)


MIGRATIONS = {1: _migrate_from_1}


def migrate_params(values: Any, origin: str) -> Any:
    """Migrate the parsed `params.yaml` in place and return it. `origin` names it in errors."""
    return migrate(values, MIGRATIONS, origin)
