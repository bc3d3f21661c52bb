"""Files stored by a release must load in every later one. Never regenerate tests/stored.

The expected translations are the output of the release that stored the models. For the export
they are sentences with a clear best hypothesis, because int8 results depend on the processor.
"""

import pytest
from support import REPOSITORY_ROOT

from dragoman import Translator
from dragoman.migrations.params import migrate_params
from dragoman.pipeline.config import validate_params
from dragoman.runtime.files import read_json
from dragoman.runtime.yaml_files import read_yaml

pytestmark = pytest.mark.parametrize(
    "stored_directory",
    sorted((REPOSITORY_ROOT / "tests" / "stored").iterdir()),
    ids=lambda path: path.name,
)


@pytest.mark.parametrize(
    ("model_name", "engine", "expected_filename"),
    [
        ("gru", "torch", "translations.json"),
        ("transformer", "torch", "translations.json"),
        ("transformer", "export", "export_translations.json"),
    ],
)
def test_translations_equal_those_of_storing_release(
    stored_directory, model_name, engine, expected_filename
):
    expected = read_json(stored_directory / expected_filename)[model_name]
    translator = Translator.load(stored_directory / model_name, engine=engine, device="cpu")
    assert translator.translate(list(expected)) == list(expected.values())


def test_params_are_valid_after_migration(stored_directory):
    values = migrate_params(read_yaml(stored_directory / "params.yaml"), "params.yaml")
    assert validate_params(values).recipe == "sample"
