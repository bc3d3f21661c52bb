"""Local corpora stay out of git, survive DVC's checkouts, and reach experiments and clones."""

import shutil

import pytest
from support import (
    REPOSITORY_ROOT,
    commit_all,
    create_test_project,
    parse_executed_stages,
    run_command,
    truncate_pipeline,
)

from dragoman.corpus.sentence_hashes import SentenceHashes
from dragoman.project.corpus_directory import add_corpus_files, migrate_corpus_directory
from dragoman.runtime.files import compute_checksums, compute_sha256

pytestmark = pytest.mark.slow

ORIGINAL_ROWS = "private one\tprivé un\n"
APPENDED_ROWS = ORIGINAL_ROWS + "private two\tprivé deux\n"


def write_corpus(project, text, name="pairs.tsv"):
    (project / "corpora" / name).write_text(text, encoding="utf-8")


def read_corpus(project, name="pairs.tsv"):
    return (project / "corpora" / name).read_text(encoding="utf-8")


def read_downloaded_corpus(project):
    (path,) = (project / "data" / "raw").glob("*/*")
    return path.read_text(encoding="utf-8")


def list_corpus_files_in_git(project):
    """Search every ref, which includes DVC's experiments and stashes."""
    objects = run_command(
        "git", "rev-list", "--all", "--reflog", "--objects", cwd=project
    ).splitlines()
    return {line.partition(" ")[2] for line in objects if ".tsv" in line} - {"sample/en-fr.tsv"}


@pytest.fixture
def corpus_project(build_cached, tmp_path):
    """A project with a local corpus, whose pipeline ends after `download`."""

    def build(project):
        overrides = {"corpus.folder": "corpora", "corpus.parts": "[{path: pairs.tsv}]"}
        write_corpus(create_test_project(project, overrides), ORIGINAL_ROWS)
        truncate_pipeline(project, "normalise")
        commit_all(project)
        run_command("dvc", "repro", cwd=project)
        commit_all(project)
        return project

    return shutil.copytree(build_cached("local-corpus", build), tmp_path / "project")


def test_experiment_does_not_commit_another_corpus_directory(corpus_project):
    project = corpus_project
    (project / "texts").mkdir()
    shutil.copy(project / "corpora" / "pairs.tsv", project / "texts")
    run_command("dvc", "exp", "run", "--set-param=corpus.folder=texts", cwd=project)
    assert list_corpus_files_in_git(project) == set()


def test_experiments_see_uncommitted_corpora_and_keep_them_out_of_git(corpus_project):
    project = corpus_project
    write_corpus(project, APPENDED_ROWS)
    run_command("dvc", "exp", "run", "--temp", "--name=edited", cwd=project)
    write_corpus(project, "private three\tprivé trois\n", "second.tsv")
    second_part = "--set-param=corpus.parts=[{path:second.tsv}]"
    run_command("dvc", "exp", "run", "--queue", "--name=queued", second_part, cwd=project)
    run_command("dvc", "exp", "run", "--run-all", cwd=project)

    run_command("dvc", "exp", "apply", "queued", cwd=project)
    assert read_downloaded_corpus(project) == read_corpus(project, "second.tsv")
    assert "up to date" in run_command("dvc", "status", cwd=project)
    run_command("dvc", "exp", "apply", "edited", cwd=project)
    assert read_downloaded_corpus(project) == APPENDED_ROWS

    run_command("dvc", "exp", "run", "--name=workspace", second_part, cwd=project)
    commit_all(project)
    assert list_corpus_files_in_git(project) == set()


def test_appended_rows_survive_checkouts_and_rerun_the_pipeline(corpus_project):
    project = corpus_project
    run_command("dvc", "exp", "save", "--name=before", cwd=project)
    write_corpus(project, APPENDED_ROWS)
    run_command("dvc", "exp", "apply", "before", cwd=project)
    run_command("dvc", "checkout", "--force", cwd=project)
    assert read_corpus(project) == APPENDED_ROWS

    project = project.rename(project.with_name("renamed"))
    assert parse_executed_stages(run_command("dvc", "repro", cwd=project)) == ["check", "download"]
    assert read_downloaded_corpus(project) == APPENDED_ROWS


def test_clone_reads_the_most_recently_pulled_corpus(corpus_project, tmp_path):
    project, clone = corpus_project, tmp_path / "clone"
    write_corpus(project, "not in corpus.parts\n", "unused.tsv")
    run_command("dvc", "remote", "add", "--default", "team", tmp_path / "remote", cwd=project)
    commit_all(project)
    run_command("git", "clone", project, clone)
    for rows in (ORIGINAL_ROWS, APPENDED_ROWS):
        write_corpus(project, rows)
        run_command("dvc", "repro", cwd=project)
        commit_all(project)
        run_command("dvc", "push", cwd=project)
        run_command("git", "checkout", "dvc.lock", cwd=clone)
        run_command("git", "pull", cwd=clone)
        run_command("dvc", "pull", cwd=clone)
        assert "using the copy in" in run_command("dvc", "repro", cwd=clone)
        assert read_downloaded_corpus(clone) == rows
    uploads = [path.read_bytes() for path in (tmp_path / "remote").rglob("*") if path.is_file()]
    assert b"not in corpus.parts\n" not in uploads


def test_snapshot_replaces_a_missing_parent_model_and_monolingual_file(tmp_path):
    shutil.copytree(REPOSITORY_ROOT / "stages", tmp_path / "stages")
    model_path = shutil.copytree(
        REPOSITORY_ROOT / "tests/stored/format-1/gru", tmp_path / "corpora/parent"
    )
    hashes_name = f"{compute_sha256(model_path / 'model.safetensors')}.hashes"
    SentenceHashes().save(tmp_path / "corpora" / hashes_name)
    write_corpus(tmp_path, ORIGINAL_ROWS)
    (tmp_path / "corpora/news.fr").write_text("Il pleut.\n")
    (tmp_path / "params.yaml").write_text(
        "{models: {pretrained: false}, pretrained: {base: null, revision: null},"
        "start_from: parent, score: {baselines: []}, smt: {monolingual: [news.fr]},"
        " corpus: {folder: corpora, reverse: false, parts: [{path: pairs.tsv}]}}"
    )
    run_command("python", "-m", "stages.download", cwd=tmp_path)
    expected = compute_checksums(tmp_path / "data")
    assert {f"snapshot/{hashes_name}", "monolingual/0/news.fr"} < set(expected)

    for name in ("corpora", "data/raw", "data/parent", "data/monolingual"):
        shutil.rmtree(tmp_path / name)
    assert "has no pairs.tsv, parent, news.fr" in run_command(
        "python", "-m", "stages.download", cwd=tmp_path
    )
    assert compute_checksums(tmp_path / "data") == expected


def test_user_stage_writes_into_corpora_under_temp(corpus_project):
    project = corpus_project
    write_corpus(project, APPENDED_ROWS, "input.tsv")
    run_command("dvc", "add", "corpora/input.tsv", cwd=project)
    stage = "stage add -n generate -d corpora/input.tsv -o corpora/generated.tsv"
    run_command("dvc", *stage.split(), "cp corpora/input.tsv corpora/generated.tsv", cwd=project)
    commit_all(project)
    generated_part = "--set-param=corpus.parts=[{path:generated.tsv}]"
    run_command("dvc", "exp", "run", "--temp", "--name=generated", generated_part, cwd=project)
    run_command("dvc", "exp", "apply", "generated", cwd=project)
    assert read_downloaded_corpus(project) == APPENDED_ROWS
    assert list_corpus_files_in_git(project) == {"corpora/input.tsv.dvc"}


def test_migration_removes_pointers_and_keeps_every_file(tmp_path):
    project = tmp_path / "project"
    (project / "corpora" / "model").mkdir(parents=True)
    names = ["unchanged.tsv", "edited.tsv", "deleted.tsv", "input.tsv", "model/config.json"]
    for name in names:
        write_corpus(project, name, name)
    run_command("git", "init", cwd=project)
    run_command("dvc", "init", cwd=project)
    run_command("dvc", "add", *(name.split("/")[0] for name in names), cwd=project / "corpora")
    run_command("dvc", "stage", "add", "-n", "user", "-d", "corpora/input.tsv", "true", cwd=project)
    write_corpus(project, APPENDED_ROWS, "edited.tsv")
    (project / "corpora" / "deleted.tsv").unlink()

    migrate_corpus_directory(project)
    run_command(
        "dvc", "checkout", "--force", cwd=project
    )  # deletes former outputs that are unmodified
    run_command("git", "add", "--all", cwd=project)

    expected = {name: name for name in names} | {"edited.tsv": APPENDED_ROWS}
    assert {name: read_corpus(project, name) for name in names} == expected
    tracked = run_command("git", "ls-files", "corpora", cwd=project).split()
    assert tracked == ["corpora/.gitignore", "corpora/input.tsv.dvc"]


def test_add_corpus_files_copies_files_and_directories_that_git_ignores(tmp_path):
    (tmp_path / "model" / "tokenizer").mkdir(parents=True)
    (tmp_path / "pairs.tsv").write_text(ORIGINAL_ROWS, encoding="utf-8")
    shutil.copyfile(tmp_path / "pairs.tsv", tmp_path / "model" / "tokenizer" / "vocab.json")
    run_command("git", "init", project := tmp_path / "project")
    add_corpus_files(project, {name: tmp_path / name for name in ("pairs.tsv", "model")})
    run_command("git", "add", "--all", cwd=project)
    assert read_corpus(project) == read_corpus(project, "model/tokenizer/vocab.json")
    assert run_command("git", "ls-files", cwd=project).split() == ["corpora/.gitignore"]
