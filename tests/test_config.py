import random
import runpy
import shutil

import pytest
from dvc.utils.hydra import apply_overrides
from support import REPOSITORY_ROOT, SAMPLE_PATH, load_config, load_raw_params, run_command

from dragoman.pipeline.config import validate_params
from dragoman.project.experiment import format_override
from dragoman.project.params_file import migrate_params_text
from dragoman.project.recipes import DEFAULT_PARAMS_PATH, flatten_params
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.yaml_files import parse_yaml, read_yaml

RECIPES = sorted(path.stem for path in (REPOSITORY_ROOT / "recipes").glob("*.yaml"))


def test_package_defaults_equal_repository_params():
    """Compares with git's index, because `dvc exp run` overwrites the working file."""
    assert run_command("git", "show", ":params.yaml") == DEFAULT_PARAMS_PATH.read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipes_are_valid(recipe):
    assert load_config(recipe).recipe == recipe


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.epochs", "three", "train.epochs: it should be a valid integer, not 'three'"),
        ("train.epochs", True, "train.epochs: "),
        ("train.epochs", 0, "train.epochs: "),
        ("transformer.heads", 7, "transformer.heads: "),
        ("gru.dropout", 1, "gru.dropout: "),
        ("normalise.lowercase", "no", "normalise.lowercase: "),
        ("normalise.strip", ["("], "normalise.strip: '(' is not a"),
        ("bpe.size", 100, "bpe.size: "),
        ("split.test", 0, "decode.set: there is no test set"),
        ("machine.nodes", 2, "machine.rendezvous: "),
        ("optimiser.learning_rate", float("nan"), "optimiser.learning_rate: "),
        ("corpus.parts", [{"path": "a", "encoding": "zip"}], "corpus.parts.0.encoding: "),
        ("corpus.parts", [{"path": "a", "colums": [1, 2]}], "corpus.parts.0.colums: unknown"),
        ("train.epoch", 3, "train.epoch: unknown setting (did you mean train.epochs?)"),
    ],
)
def test_invalid_value_gives_one_line_naming_key(key, value, message):
    with pytest.raises(DragomanError) as error:
        load_config(None, {key: value})
    assert str(error.value).startswith(message) and "\n" not in str(error.value)


@pytest.mark.parametrize("recipe", ["darija-transformer", "tatoeba-gru"])
def test_reference_recipe_keeps_values_of_release_0_1(recipe):
    """These recipes reproduce published systems, so a changed default must not affect them."""
    expected = {}
    for name in ("params.yaml", f"recipes/{recipe}.yaml"):
        expected |= flatten_params(parse_yaml(run_command("git", "show", f"8cad726:{name}"), name))
    if recipe == "darija-transformer":
        expected["score.tokenize"] = "13a"  # what `auto` selected for this corpus in 0.1
    actual = flatten_params(load_raw_params(recipe))
    assert {key: actual[key] for key in expected} == expected | {"recipe": recipe}


def test_only_enabled_architecture_needs_its_module():
    values = load_raw_params()
    values["models"]["deleted"], values["deleted"] = False, {"width": 1}
    assert "deleted" not in validate_params(values).architectures
    values["models"]["deleted"] = True
    with pytest.raises(DragomanError, match="unknown architecture 'deleted'"):
        validate_params(values)


def test_misspelled_key_in_file_gets_suggestion():
    values = load_raw_params()
    values["decode"]["beams"] = values["decode"].pop("beam")
    with pytest.raises(DragomanError, match=r"decode.beams: unknown setting \(did you mean beam\?"):
        validate_params(values)


def test_migration_adds_missing_keys_and_keeps_values_and_comments():
    text = (REPOSITORY_ROOT / "tests/stored/format-1/params.yaml").read_text(encoding="utf-8")
    migrated = migrate_params_text(text)
    assert [line for line in text.splitlines() if line not in migrated.splitlines()] == []
    config = validate_params(parse_yaml(migrated, "migrated"))
    assert (config.start_from, config.train.softmax_share, config.train.backwards) == (None, 1, 0)
    assert not config.architectures["transformer"].embedding_dropout
    assert migrate_params_text(migrated) == migrated


def test_format_override_round_trips_through_dvc(tmp_path):
    rng = random.Random(0)
    texts = ["".join(rng.choices("\\'\"a ,:=[]{}$é", k=6)) for _ in range(200)]
    value = [{"a": texts, "b": ["no", "1", "${x}", 1e-9, 3, None, True]}]
    (tmp_path / "params.yaml").write_text("key: 1\n")
    apply_overrides(tmp_path / "params.yaml", [f"key={format_override(value)}"])
    assert read_yaml(tmp_path / "params.yaml") == {"key": value}


def test_dvc_rewrites_params_from_recipe_to_recipe(tmp_path):
    """DVC corrupts the file if a comment follows a list that it replaces."""
    path = shutil.copy(DEFAULT_PARAMS_PATH, tmp_path / "params.yaml")
    for recipe in [*RECIPES, None]:
        expected = load_raw_params(recipe)
        values = flatten_params(expected)
        apply_overrides(path, [f"{key}={format_override(values[key])}" for key in values])
        assert read_yaml(path) == expected


def test_sample_equals_grammar_output():
    grammar = runpy.run_path(str(SAMPLE_PATH.with_name("grammar.py")))
    assert grammar["generate_corpus"]() == SAMPLE_PATH.read_text(encoding="utf-8")
