"""`dragoman compare` on a real DVC repository whose stages copy stored results."""

import json
import shutil
from contextlib import chdir

import pytest
from dvc.repo import Repo
from evaluation_support import RESULTS_DIRECTORY, build_result, corrupt_words, read_columns
from markdown_it import MarkdownIt
from toy_project import (
    build_toy_result,
    commit_all,
    create_toy_project,
    initialize_repository,
    reproduce,
    run_cli,
    run_git,
)

from dragoman.evaluation.results import EvaluationResult
from dragoman.evaluation.significance import compare_systems
from dragoman.project.compare import compare_results, compare_revisions
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_json, write_text

DVC_YAML = """\
stages:
  check:
    cmd: mkdir -p data/fingerprints && cp code/main.py data/fingerprints/download
    deps: [code, requirements.txt]
    outs: [data/fingerprints]
  download:
    cmd: cp -r ${corpus.folder} data/raw
    params: [corpus]
    deps: [data/fingerprints/download, "${corpus.folder}"]
    outs: [data/raw]
  score:
    foreach: [alpha, beta]
    do:
      cmd: mkdir -p data/scores/${item} && cp data/raw/results.json data/scores/${item}
      params: ["${item}"]
      deps: [data/raw]
      outs: ["data/scores/${item}"]
"""
PARAMS_YAML = "corpus: {folder: corpora}\nalpha: {epochs: 1}\nbeta: {epochs: 1}\n"
SOURCES, TARGETS = read_columns(row_count=40)


def add_corpus(project, error_rate):
    result = build_result(SOURCES, TARGETS, corrupt_words(TARGETS, error_rate, seed=0))
    write_json(project / "corpora" / "results.json", result.model_dump())
    with Repo() as repo:
        repo.add("corpora/results.json")


@pytest.fixture(scope="module")
def project_template(tmp_path_factory):
    project = tmp_path_factory.mktemp("compare")
    files = {"dvc.yaml": DVC_YAML, "params.yaml": PARAMS_YAML, ".gitignore": "/data\n*.private\n"}
    for name, text in (files | {"code/main.py": "", "requirements.txt": ""}).items():
        write_text(project / name, text)
    with chdir(project):
        initialize_repository()
        for tag, error_rate in (("bad", 0.6), ("good", 0.1)):
            add_corpus(project, error_rate)
            reproduce()
            commit_all(tag)
    return project


@pytest.fixture
def toy_project(project_template, tmp_path, monkeypatch):
    project = shutil.copytree(project_template, tmp_path / "project")
    monkeypatch.chdir(project)
    return project


def test_compare_pairs_models_by_name(toy_project, monkeypatch):
    monkeypatch.chdir(toy_project / "code")
    output = run_cli("compare", "bad", "workspace").stdout
    for model in ("alpha", "beta"):
        assert f"{model}, test: workspace is better than bad on BLEU, chrF and chrF++" in output
    assert "length ratio" in output
    output = run_cli("compare", "good:alpha", "good:beta").stdout
    assert "alpha and beta, test: No significant difference" in output


@pytest.mark.parametrize(
    ("arguments", "exit_status"),
    [
        ("good bad --fail-if-worse", 3),
        ("good bad", 0),
        ("bad good --fail-if-worse", 0),
        ("good good --fail-if-worse", 0),
        ("good bad --json --markdown", 2),
    ],
)
def test_exit_status_of_runs_without_validation_scores(toy_project, arguments, exit_status):
    assert run_cli("compare", *arguments.split()).exit_code == exit_status


def commit_results(project, tag, alpha, beta=None):
    """Commit a run of a project of `create_toy_project`. A model without a result is disabled."""
    for model, result in (("alpha", alpha), ("beta", beta)):
        path = project / "corpora" / "1" / model / "results.json"
        path.unlink(missing_ok=True)
        if result:
            write_json(path, result.model_dump())
    reproduce()
    commit_all(tag)


def test_gate_decides_on_validation_only(tmp_path, monkeypatch):
    monkeypatch.chdir(project := create_toy_project(tmp_path))
    commit_results(project, "a", build_toy_result(0.1, test_error_rate=0.6))
    commit_results(project, "b|c", build_toy_result(0.6, test_error_rate=0.1))
    assert run_cli("compare", "b|c", "a", "--fail-if-worse").exit_code == 0

    invocation = run_cli("compare", "a", "b|c", "--fail-if-worse", "--json")
    assert invocation.exit_code == 3 and "(alpha, validation)" in invocation.stderr
    report = json.loads(invocation.stdout)
    verdicts = [(item["set"], item["is_regression"]) for item in report["comparisons"]]
    assert report["is_regression"] and verdicts == [("validation", True), ("test", False)]
    expected = build_toy_result(0.6).metrics["validation"]["chrf_pp"]
    assert round(report["comparisons"][0]["systems"][1]["chrf_pp"]["score"], 2) == expected

    markdown = run_cli("compare", "a", "b|c", "--markdown").stdout
    assert markdown.startswith("**alpha, validation: regression.** a is better than b\\|c")
    html = MarkdownIt("js-default").render(markdown)
    assert html.count("<td>b|c</td>") == html.count("<table>") == 2


def test_gate_detects_the_removal_of_the_best_model(tmp_path, monkeypatch):
    monkeypatch.chdir(project := create_toy_project(tmp_path))
    commit_results(project, "both", build_toy_result(0.6), build_toy_result(0.1))
    commit_results(project, "one", build_toy_result(0.6))
    assert run_cli("compare", "both", "one", "--fail-if-worse").exit_code == 3
    assert run_cli("compare", "both", "one:alpha", "--fail-if-worse").exit_code == 0


def test_compare_uses_the_shared_set_of_a_run_without_validation(tmp_path, monkeypatch):
    monkeypatch.chdir(project := create_toy_project(tmp_path))
    commit_results(project, "old", build_result(SOURCES, TARGETS, TARGETS))
    commit_results(project, "new", build_toy_result(0.1))
    (comparison,) = compare_revisions("old", "new")
    assert comparison.set_name == "test" and comparison.is_regression
    assert any("set validation is not compared" in caveat for caveat in comparison.caveats)


def test_fresh_clone_reads_scores_from_the_remote_and_fails_if_some_are_missing(
    toy_project, tmp_path, monkeypatch
):
    with Repo() as repo, repo.config.edit() as config:
        config["remote"]["team"] = {"url": str(tmp_path / "remote")}
        config["core"]["remote"] = "team"
    commit_all("remote")
    with Repo() as repo:
        repo.push()
    add_corpus(toy_project, 0.7)
    reproduce()
    commit_all("worse")
    run_git("clone", ".", str(tmp_path / "clone"))
    monkeypatch.chdir(tmp_path / "clone")
    assert run_cli("compare", "remote", "remote", "--fail-if-worse").exit_code == 0
    with pytest.raises(DragomanError, match="cannot read the scores of worse"):
        compare_revisions("remote", "worse")


@pytest.mark.parametrize(
    ("spec", "message"),
    [("missing", "cannot read the scores of missing"), ("bad:gamma", "one of alpha, beta")],
)
def test_compare_rejects_unknown_revision_or_model(toy_project, spec, message):
    with pytest.raises(DragomanError, match=message):
        compare_revisions("good", spec)


def assert_stale(stale_input):
    """Check the workspace, and then a commit of it."""
    with pytest.raises(DragomanError, match=f"workspace are stale: .* from {stale_input};"):
        compare_revisions("good", "workspace")
    commit_all("edited")
    with pytest.raises(DragomanError, match=f"edited are stale: .* from {stale_input};"):
        compare_revisions("good", "edited")


@pytest.mark.parametrize(
    ("filename", "text", "stale_input"),
    [
        ("params.yaml", PARAMS_YAML.replace("1", "2"), "alpha.epochs"),
        ("code/main.py", "edited", "code"),
        ("requirements.txt", "edited", "requirements.txt"),
        ("dvc.yaml", DVC_YAML.replace("cp -r", "cp -R"), "the command of stage download"),
    ],
)
def test_compare_rejects_stale_lock(toy_project, filename, text, stale_input):
    write_text(toy_project / filename, text)
    assert_stale(stale_input)


def test_compare_rejects_stale_corpus(toy_project):
    add_corpus(toy_project, 0.3)
    assert_stale("corpora")


def test_compare_rejects_partial_rerun(toy_project):
    write_text(toy_project / "code" / "main.py", "edited")
    reproduce("check")
    assert_stale("data/fingerprints/download")


def test_compare_rejects_workspace_without_dvc_checkout(toy_project):
    run_git("checkout", "bad")
    with pytest.raises(DragomanError, match=r"stale: .* data/scores/alpha"):
        compare_revisions("good", "workspace")


def test_compare_accepts_untracked_corpus_and_other_stale_model(toy_project):
    write_text(toy_project / "corpora" / "second.private", "text")
    reproduce()
    write_text(toy_project / "params.yaml", PARAMS_YAML.replace("beta: {epochs: 1}", "beta: 2"))
    commit_all("edited")
    assert "edited:alpha is better than bad" in run_cli("compare", "bad", "edited:alpha").stdout


def test_workspace_without_corpus_files_is_not_stale(toy_project):
    for path in (toy_project / "corpora").glob("results.json*"):
        path.unlink()
    assert compare_revisions("bad", "workspace")


def test_compare_results_uses_export_of_format_1():
    old = EvaluationResult.load(RESULTS_DIRECTORY / "format-1")
    sentences = [sentence | {"output": ""} for sentence in old.sentences]
    comparison = compare_results({"old": old.model_copy(update={"sentences": sentences})})
    assert round(comparison.estimates["old"]["chrF"].score, 2) == old.metrics["export"]["chrf"]


def test_compare_results_ignores_sentence_order_and_kind_of_space():
    hypotheses = corrupt_words(TARGETS, 0.3, seed=0)
    no_break_targets = [target.replace(" ", "\xa0") for target in TARGETS]
    results = {
        "a": build_result(SOURCES, TARGETS, hypotheses),
        "b": build_result(SOURCES[::-1], no_break_targets[::-1], hypotheses[::-1]),
    }
    estimates = compare_results(results).estimates
    assert [estimate.p_value for estimate in estimates["b"].values()] == [1, 1, 1]
    as_in_report = compare_systems({"a": hypotheses}, [[target] for target in TARGETS], "13a")
    assert estimates["a"] == as_in_report.estimates["a"]


def test_compare_results_rejects_different_test_set_or_tokenizer():
    result = build_result(SOURCES, TARGETS, TARGETS)
    with pytest.raises(DragomanError, match="test sets differ"):
        compare_results({"a": result, "b": build_result(SOURCES, TARGETS[::-1], TARGETS)})
    other = build_result(SOURCES, TARGETS, TARGETS, params={"score": {"tokenize": "char"}})
    with pytest.raises(DragomanError, match=r"score\.tokenize: 13a, char"):
        compare_results({"a": result, "b": other})
