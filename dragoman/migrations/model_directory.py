"""Migrations of a model directory's config.json and inference/manifest.json."""

from typing import Any

from dragoman.migrations.chain import Migration

# A format-1 model does not name its recipe. These identify tatoeba-gru and darija-transformer.
REFERENCE_SEARCH_CONFIGS = (
    {"beam": 1, "length_penalty": 1.0, "split_sentences": False},
    {"beam": 3, "length_penalty": 0.0, "split_sentences": False},
)


def _migrate_config_from_1(config: dict[str, Any]) -> None:
    config["special_ids"] = {"pad": 0, "bos": 1, "eos": 2, "unk": 3}
    config["probe_outputs"] = None
    if config.get("architecture") == "transformer" and isinstance(config.get("settings"), dict):
        config["settings"].setdefault("embedding_dropout", False)


def _migrate_manifest_from_1(manifest: dict[str, Any]) -> None:
    manifest.setdefault("shortlist", None)
    manifest["multi_sentence_training"] = False
    manifest["profile_checksums"] = {}
    if isinstance(search := manifest.get("search"), dict):
        search["protect_text"] = search not in REFERENCE_SEARCH_CONFIGS


CONFIG_MIGRATIONS: dict[int, Migration] = {1: _migrate_config_from_1}
MANIFEST_MIGRATIONS: dict[int, Migration] = {1: _migrate_manifest_from_1}
