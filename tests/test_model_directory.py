import shutil

import pytest
import safetensors.numpy
from support import REPOSITORY_ROOT, replace_text

from dragoman import DragomanError, Translator
from dragoman.migrations.chain import FORMAT_VERSION
from dragoman.models import transformer
from dragoman.models.model_directory import ModelDirectory
from dragoman.models.storage import save_model
from dragoman.runtime.files import read_json, write_json
from dragoman.translation.export import export_model
from dragoman.translation.manifest import DEFAULT_SEARCH_CONFIG, save_manifest

FORMAT_1_DIRECTORY = REPOSITORY_ROOT / "tests" / "stored" / "format-1"
CONFIG, MANIFEST = "config.json", "inference/manifest.json"


@pytest.fixture
def format_1_path(tmp_path):
    return shutil.copytree(FORMAT_1_DIRECTORY / "transformer", tmp_path / "format 1")


@pytest.fixture
def model_path(tmp_path):
    """The stored Transformer, saved and exported in the current format."""
    stored, path = ModelDirectory.open(FORMAT_1_DIRECTORY / "transformer"), tmp_path / "modèle"
    config = stored.config
    save_model(
        path,
        safetensors.numpy.load_file(stored.path / "model.safetensors"),
        config.architecture,
        config.settings,
        config.vocabulary_sizes,
        stored.path / "tokenizer",
        config.text,
    )
    directory = ModelDirectory.open(path)
    export_model(directory, path / "inference" / "ctranslate2")
    save_manifest(directory, DEFAULT_SEARCH_CONFIG)
    return path


def set_json_value(path, dotted_key, value):
    values = parent = read_json(path)
    *parent_keys, key = dotted_key.split(".")
    for parent_key in parent_keys:
        parent = parent[parent_key]
    parent[key] = value
    write_json(path, values)


@pytest.fixture
def edit_model_code(monkeypatch):
    def forward(self, x):
        return self.output(self.expand(x).tanh())

    return lambda: monkeypatch.setattr(transformer.FeedForward, "forward", forward)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda path: (path / "model.safetensors").write_bytes(b"x"), "safetensors is corrupt"),
        (lambda path: (path / "inference/ctranslate2/model.bin").write_bytes(b"x"), "bin is corr"),
        (lambda path: shutil.rmtree(path / "tokenizer"), "is missing"),
        (
            lambda path: replace_text(path / "tokenizer/tokenizer.json", "Ġthe", "Ġthy"),
            "another training",
        ),
        (lambda path: set_json_value(path / CONFIG, "format_version", FORMAT_VERSION + 1), "upgr"),
        (lambda path: replace_text(path / CONFIG, "{", "["), "config.json is corrupt"),
        (
            lambda path: replace_text(path / CONFIG, '"checksum"', '"other"'),
            "config.json is corrupt",
        ),
        (lambda path: (path / CONFIG).unlink(), "not a model directory"),
    ],
)
def test_load_rejects_corrupt_file(model_path, corrupt, message):
    corrupt(model_path)
    with pytest.raises(DragomanError, match=message):
        Translator.load(model_path)


@pytest.mark.parametrize(
    ("filename", "key", "value"),
    [
        (CONFIG, "settings.heads", 2),
        (CONFIG, "text.length_ratio", 1.1978),
        (CONFIG, "format_version", 1),
        (MANIFEST, "search.beam", 1),
        (MANIFEST, "weights", "0" * 64),
    ],
)
def test_load_rejects_changed_value(model_path, filename, key, value):
    set_json_value(model_path / filename, key, value)
    with pytest.raises(DragomanError, match=f"{filename} is corrupt"):
        Translator.load(model_path)


def test_load_accepts_reformatted_json(model_path):
    expected = Translator.load(model_path).translate(["I am tired."])
    for path in (model_path / CONFIG, model_path / MANIFEST):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert Translator.load(model_path).translate(["I am tired."]) == expected


@pytest.mark.parametrize(
    ("filename", "key", "value"),
    [
        (CONFIG, "settings.heads", 2),
        (CONFIG, "vocabulary_sizes", [501]),
        (CONFIG, "text.tags", ["formal"]),
        (CONFIG, "text.normalise.lowercase", True),
        (CONFIG, "text.length_ratio", 0.1977),
        (CONFIG, "text.longest_source", 3),
        (CONFIG, "text.longest_source", 93),
        (MANIFEST, "shortlist", list(range(499))),
    ],
)
def test_load_rejects_format_1_value_that_contradicts_other_files(
    format_1_path, filename, key, value
):
    set_json_value(format_1_path / filename, key, value)
    with pytest.raises(DragomanError, match=f"{filename} is corrupt: .*{key}"):
        Translator.load(format_1_path, engine="torch")


def test_load_rejects_other_model_code(model_path, edit_model_code):
    edit_model_code()
    with pytest.raises(DragomanError, match=r"probe_outputs.*python -m dragoman translate"):
        Translator.load(model_path, engine="torch")


def test_load_accepts_refactored_model_code(model_path, monkeypatch):
    expected = Translator.load(model_path, engine="torch").translate(["I am tired."])
    monkeypatch.setattr(
        transformer.FeedForward,
        "forward",
        lambda self, x: self.output((self.expand(self.norm(x)) * 3).clamp(min=0) / 3),
    )
    assert Translator.load(model_path, engine="torch").translate(["I am tired."]) == expected


def test_export_rejects_model_code_that_it_does_not_implement(format_1_path, edit_model_code):
    edit_model_code()
    with pytest.raises(DragomanError, match=r"decode\.export"):
        export_model(ModelDirectory.open(format_1_path), format_1_path / "export")


def test_export_of_previous_weights_is_ignored(model_path):
    assert Translator.load(model_path).engine_name == "export"
    for name in (CONFIG, "model.safetensors"):
        shutil.copy(FORMAT_1_DIRECTORY / "gru" / name, model_path)
    assert Translator.load(model_path).engine_name == "torch"
