"""The commands of docs/production.md, on the sample."""

import json

import pytest
from doc_pages import read_shell_blocks, run_shell_blocks
from support import (
    SAMPLE_PATH,
    TINY_OVERRIDES,
    find_free_port,
    get_mlflow_runs,
    run_command,
    start_server,
)

from dragoman import Translator
from dragoman.runtime.files import read_lines, write_lines


@pytest.mark.slow
@pytest.mark.manual_page
def test_appended_rows_reach_the_served_alias(tmp_path):
    rows, project = read_lines(SAMPLE_PATH), tmp_path / "my-model"
    write_lines(tmp_path / "pairs.tsv", rows[:400])
    write_lines(tmp_path / "new-rows.tsv", rows[400:1200])
    overrides = TINY_OVERRIDES | {"clean.max_pairs": "null", "decode.protect_text": "false"}
    overrides |= {"models.gru": "false", "models.smt": "false", "models.transformer": "true"}
    assignments = [f"--set={key}={value}" for key, value in overrides.items()]
    run_command("dragoman", "init", project, "--corpus", "pairs.tsv", *assignments, cwd=tmp_path)
    run_command("dvc", "repro", "split", cwd=project)

    *training_blocks, serve_block, request_block = read_shell_blocks("production.md")
    output = "".join(run_shell_blocks([block], project) for block in training_blocks)
    assert "transformer, validation: workspace is better than HEAD" in output
    client, _ = get_mlflow_runs(project)
    version = client.get_model_version_by_alias("my-model", "production")
    commit = run_command("git", "rev-parse", "HEAD", cwd=project).strip()
    assert (int(version.version), version.tags["mlflow.source.git.commit"]) == (2, commit)

    port = find_free_port()
    with start_server("bash", "-c", serve_block.replace("5001", str(port)), port=port, cwd=project):
        response = run_shell_blocks(
            [request_block], project, {"5001": str(port)}, include_stderr=False
        )
    expected = Translator.load(project).translate(["We like the garden."])
    assert json.loads(response) == {"predictions": expected}

    run_command("git", "tag", "--message=First release", "transformer@v1.0.0", cwd=project)
    run_command("dvc", "artifacts", "get", project, "transformer", "--out", "copy", cwd=tmp_path)
    assert Translator.load(tmp_path / "copy").translate(["We like the garden."]) == expected
