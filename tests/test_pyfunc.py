"""The MLflow pyfunc model: inputs, params, errors and isolation of its source code."""

import ast
import json
import multiprocessing
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions

import grimp
import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY_ROOT, run_command

import dragoman
from dragoman.models.model_directory import ModelDirectory
from dragoman.runtime.files import write_text
from dragoman.tracking.logged_model import save_pyfunc_model
from dragoman.tracking.store import Experiment
from dragoman.translation.manifest import (
    DEFAULT_SEARCH_CONFIG,
    PROFILE_DIRECTORY,
    load_manifest,
    save_manifest,
)

STORED_MODEL = REPOSITORY_ROOT / "tests/stored/format-1/transformer"
LINES = ["The queen likes this door.", "", "We do not hide the red cars."]


def load_pyfunc_model(path):
    import mlflow  # slow, so not imported during test collection

    return mlflow.pyfunc.load_model(str(path))


def post_request(model, body, content_type="application/json"):
    """Call the scoring server's request handler, and return the predictions."""
    from mlflow.pyfunc.scoring_server import invocations

    data = body if isinstance(body, str) else json.dumps(body)
    response = invocations(data, content_type, model, model.metadata.get_input_schema())
    return json.loads(response.response)["predictions"]


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("pyfunc") / "model"
    save_pyfunc_model(ModelDirectory.open(STORED_MODEL), path)
    return path


@pytest.fixture(scope="module")
def model(model_path):
    return load_pyfunc_model(model_path)


@pytest.fixture(scope="module")
def translator():
    return dragoman.Translator.load(STORED_MODEL)


@pytest.mark.parametrize(
    "model_input",
    [
        LINES,
        np.array(LINES),
        [[line] for line in LINES],
        pd.Series([LINES[0], None, LINES[2]]),
        pd.DataFrame({"english": LINES}),
        pd.DataFrame({"id": ["a1", "a2", "a3"], "text": LINES}),
        {"id": [1, 2, 3], "source": LINES},
    ],
)
def test_predict_translates_the_source_column(model, translator, model_input):
    assert model.predict(model_input) == translator.translate(LINES)


def test_predict_accepts_one_string_and_no_rows(model, translator):
    assert model.predict(LINES[0]) == translator.translate(LINES[:1])
    assert model.predict([]) == []


def test_rest_formats_translate_the_source_column(model, translator):
    table, expected = pd.DataFrame({"id": [1, 2, 3], "text": LINES}), translator.translate(LINES)
    for body in (
        {"inputs": LINES},
        {"instances": LINES},
        {"inputs": [LINES[0], None, LINES[2]]},
        {"inputs": table.to_dict("list")},
        {"inputs": table.to_dict("records")},
        {"instances": table.to_dict("records")},
        {"dataframe_records": table.to_dict("records")},
        {"dataframe_split": table.to_dict("split")},
    ):
        assert post_request(model, body) == expected, body
    assert post_request(model, table.to_csv(index=False), "text/csv") == expected


def test_n_best_param_returns_scored_translations(model, translator):
    (prediction,) = post_request(model, {"inputs": LINES[:1], "params": {"n_best": 2, "beam": 5}})
    (record,) = translator.translate_records(LINES[:1], 2, beam=5)
    expected = record.translations
    assert len(expected) == 2
    assert prediction == {
        "source": LINES[0],
        "translations": [{"text": text, "score": pytest.approx(score)} for text, score in expected],
        "origin": "model",
        "confidence": pytest.approx(record.confidence),
        "flags": record.flags,
    }


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"inputs": [2024]}, "input row 0 has type int"),
        ({"dataframe_split": {"data": [["a"], [7]]}}, "input row 1 has type int"),
        ({"dataframe_records": [{"id": "a1", "english": "b"}]}, "columns ['id', 'english']"),
        ({"inputs": LINES, "params": {"tag": "formal"}}, "unknown tag 'formal'"),
        ({"inputs": LINES, "params": {"beam": 0}}, "beam: "),
        ({"inputs": LINES, "params": {"n_best": -1}}, "n-best: "),
    ],
)
def test_invalid_request_is_status_400_with_its_cause(model, translator, body, message):
    from mlflow.exceptions import MlflowException

    with pytest.raises(MlflowException) as error:
        post_request(model, body)
    assert message in error.value.message and error.value.get_http_status_code() == 400
    assert model.predict(LINES) == translator.translate(LINES)


def test_threads_and_forked_processes_get_their_own_responses(model, translator):
    def check_prediction(line):
        assert model.predict([line]) == expected[line]

    expected = {line: translator.translate([line]) for line in LINES}
    child = multiprocessing.get_context("fork").Process(target=check_prediction, args=LINES[:1])
    child.start()
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(check_prediction, LINES * 10))
    child.join()
    assert child.exitcode == 0
    check_prediction(LINES[2])


def test_each_model_runs_its_own_source_code(model, model_path, translator, tmp_path):
    edited_path = shutil.copytree(model_path, tmp_path / "edited")
    with (edited_path / "artifacts/source/dragoman/translation/translator.py").open("a") as file:
        file.write("Translator.translate = lambda self, lines, **options: ['edited'] * len(lines)")
    search_path = list(sys.path)
    assert load_pyfunc_model(edited_path).predict(LINES) == ["edited"] * 3
    assert model.predict(LINES) == translator.translate(LINES) != ["edited"] * 3
    assert sys.path == search_path and sys.modules["dragoman"] is dragoman


def test_text_profile_is_packaged(tmp_path):
    directory = ModelDirectory.open(shutil.copytree(STORED_MODEL, tmp_path / "original"))
    write_text(directory.path / "inference" / PROFILE_DIRECTORY / "words.json", "[]")
    save_manifest(directory, DEFAULT_SEARCH_CONFIG)
    save_pyfunc_model(directory, tmp_path / "packaged")
    manifest = load_manifest(ModelDirectory.open(tmp_path / "packaged/artifacts/model"))
    assert list(manifest.profile_checksums) == [f"{PROFILE_DIRECTORY}/words.json"]


def test_corrupt_model_fails_at_load_time(model_path, tmp_path):
    corrupt_path = shutil.copytree(model_path, tmp_path / "corrupt")
    (corrupt_path / "artifacts/model/model.safetensors").write_bytes(b"corrupt")
    with pytest.raises(Exception, match=r"model\.safetensors is corrupt"):
        load_pyfunc_model(corrupt_path)


def test_requirements_list_every_imported_distribution(model_path):
    graph = grimp.build_graph(
        "dragoman",
        include_external_packages=True,
        exclude_type_checking_imports=True,
        cache_dir=None,
    )
    # It imports the corpus readers, for the glossary or memory that a logged model never has.
    graph.remove_module("dragoman.translation.entries")
    # The architectures are imported by name, which static analysis does not follow.
    entry_points = graph.find_children("dragoman.models")
    entry_points |= {"dragoman.tracking.pyfunc", "dragoman.tracking.pyfunc_worker"}
    modules = set().union(*map(graph.find_upstream_modules, entry_points))
    packages = {name.split(".")[0] for name in modules} - {"dragoman", *sys.stdlib_module_names}
    required = set(re.findall("(.+)==", (model_path / "requirements.txt").read_text()))
    distributions = packages_distributions()
    assert {name for name in packages if required.isdisjoint(distributions[name])} == set()


@pytest.mark.slow
def test_model_logged_by_release_0_1_loads_after_rename_beside_new_model(model_path, tmp_path):
    run_command("git", "archive", f"--output={tmp_path / 'release.tar'}", "8cad726", "dragoman")
    shutil.unpack_archive(tmp_path / "release.tar", tmp_path / "project")
    logging_script = f"""
import pathlib
from dragoman.tracking import rows
experiment = rows.Experiment.open("dragoman", pathlib.Path.cwd())
run_id = experiment.client.create_run(experiment.id).info.run_id
rows._log_model(experiment, run_id, pathlib.Path({str(STORED_MODEL)!r}))
print(run_id)
"""
    run_id = run_command(sys.executable, "-c", logging_script, cwd=tmp_path / "project").split()[-1]
    project = (tmp_path / "project").rename(tmp_path / "renamed")
    environment = {"MLFLOW_TRACKING_URI": Experiment.open("dragoman", project).client.tracking_uri}

    old_uri, new_uri = f"runs:/{run_id}/model", str(model_path)
    # The old model runs its own search, unless the current package has been imported already.
    script = (
        f"import dragoman as d; print(d.Translator.load({str(STORED_MODEL)!r}).translate({LINES}))"
    )
    old_output = ast.literal_eval(run_command(sys.executable, "-c", script, cwd=project))
    new_output = dragoman.Translator.load(STORED_MODEL).translate(LINES)
    for imports, model_uris, expected in (
        ("mlflow", [old_uri, new_uri], [old_output, new_output]),
        ("mlflow", [new_uri, old_uri], [new_output, old_output]),
        ("mlflow, dragoman", [old_uri, new_uri], [new_output, new_output]),
    ):
        script = f"""
import {imports}
models = [mlflow.pyfunc.load_model(uri) for uri in {model_uris}]
assert [model.predict({LINES}) for model in models] == {expected}
"""
        run_command(sys.executable, "-c", script, cwd=tmp_path, env=environment)
