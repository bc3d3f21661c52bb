"""Fine-tuning a pretrained model: adapters, resuming, `init` and the pipeline."""

import json
import shutil
import sys
import tomllib
from dataclasses import replace

import pandas as pd
import pytest
import test_dag
import torch
from pretrained_support import PAIRS, convert_model, load_pretrained_config, save_base_model
from support import (
    CPU,
    REPOSITORY_ROOT,
    get_mlflow_runs,
    parse_executed_stages,
    replace_text,
    run_command,
)

from dragoman.models.interface import PackedBatch
from dragoman.models.pretrained.adapters import add_adapters, merge_adapters
from dragoman.models.pretrained.base_model import EXTRA_REQUIREMENTS
from dragoman.models.storage import load_model
from dragoman.project.base_model import find_base_model
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_checksums, read_json
from dragoman.runtime.yaml_files import read_yaml
from dragoman.training.checkpoint import load_checkpoint
from dragoman.training.distributed import DistributedContext
from dragoman.training.job import TrainingJob
from dragoman.training.prepare_data import encode_corpus
from dragoman.translation.translator import Translator


class Interruption:
    def on_step_end(self, step, total_steps):
        if step == total_steps // 2:
            raise KeyboardInterrupt

    def on_metrics(self, step, metrics):
        pass


def create_job(directory, family, pairs, overrides):
    save_base_model(family, directory)
    convert_model(directory / "base", directory / "tokens/initial_model", pairs)
    config = load_pretrained_config(dropout=0.1, scale=0.3)
    encode_corpus(pairs, pairs[:20], config.normalise, directory / "tokens")
    settings = config.architectures["pretrained"].model_dump()
    train_config = config.train.model_copy(update=overrides)
    job = TrainingJob("pretrained", settings, train_config, config.optimiser, directory / "tokens")
    return job, DistributedContext.initialize(config.machine)


@pytest.mark.parametrize("family", ["gated t5", "nllb"])
def test_merging_the_adapters_keeps_the_function(family, tmp_path):
    save_base_model(family, tmp_path)
    model = load_model(convert_model(tmp_path / "base", tmp_path / "model")[0], CPU)
    source, target = (PackedBatch.from_lists(ids, CPU) for ids in ([[4, 400, 2]], [[1, 6, 380]]))
    names, initial_logits = list(model.state_dict()), model.compute_logits(model(source, target))

    add_adapters(model, rank=2, scale=0.3)
    torch.testing.assert_close(model.compute_logits(model(source, target)), initial_logits)
    for parameter in model.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.3)
    adapted_logits = model.compute_logits(model(source, target))
    merge_adapters(model)
    assert list(model.state_dict()) == names
    assert not torch.allclose(adapted_logits, initial_logits, atol=0.1)
    merged_logits = model.compute_logits(model(source, target))
    torch.testing.assert_close(merged_logits, adapted_logits, atol=1e-3, rtol=1e-3)


def test_resumed_run_is_identical_and_checkpoints_only_the_adapters(tmp_path):
    job, context = create_job(tmp_path, "t5", PAIRS[:100], {"checkpoint_seconds": 1e-9})
    job.run(context, tmp_path / "a.pt", tmp_path / "a", [])
    with pytest.raises(KeyboardInterrupt):
        job.run(context, tmp_path / "b.pt", tmp_path / "b", [Interruption()])
    saved_names = load_checkpoint(tmp_path / "b.pt")["state_dicts"][0]
    assert saved_names and all(".up." in n or ".down." in n or "updates" in n for n in saved_names)
    job.run(context, tmp_path / "b.pt", tmp_path / "b", [])
    assert compute_checksums(tmp_path / "a") == compute_checksums(tmp_path / "b")


def test_model_learns_to_write_added_characters_for_each_tag(tmp_path):
    rows = [("I see.", "سلام", "arabic"), ("I see.", "{ß}", "symbols")] * 10
    pairs = pd.DataFrame(rows, columns=["source", "target", "tag"])
    job, context = create_job(tmp_path, "m2m_100", pairs, {"epochs": 80, "keep": "last"})
    # At a width of 16, an embedding has to move much further than in a real model.
    job = replace(
        job, optimizer_config=job.optimizer_config.model_copy(update={"learning_rate": 0.2})
    )
    job.run(context, tmp_path / "checkpoint.pt", tmp_path / "model", [])
    translator = Translator.load(tmp_path / "model")
    for source, target, tag in rows[:2]:
        (best,) = translator.create_search(tag=tag).translate_segments([source], 1)[source]
        assert best.text == target
    assert translator.get_attention("I see.").source_tokens == ["[arabic]", "I", "see.", "∎"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "bert"}, "supported families are Marian, M2M-100, NLLB and T5"),
        ({"model_type": "t5", "d_model": 2**16, "d_ff": 2**20}, "GB of memory"),
    ],
)
def test_unusable_model_is_refused_by_its_config_alone(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(DragomanError, match=message):
        find_base_model(tmp_path)


def test_missing_extra_is_one_line_with_the_install_command(tmp_path, monkeypatch):
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    assert list(EXTRA_REQUIREMENTS) == project["optional-dependencies"]["pretrained"]
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(DragomanError, match=r"^[^\n]*pip install [^\n]*transformers[^\n]*$"):
        find_base_model(tmp_path)


@pytest.mark.slow
def test_pipeline_fine_tunes_a_local_model(tmp_path, monkeypatch):
    save_base_model("nllb", tmp_path)
    corpus_path, project = tmp_path / "pairs.csv", tmp_path / "project"
    PAIRS[["source", "target"]].to_csv(corpus_path, header=["English", "French"], index=False)
    options = ["--set=models.smt=false", "--set=machine.threads=1", "--set=decode.beam=2"]
    output = run_command(
        "dragoman",
        "init",
        project,
        "--corpus",
        corpus_path,
        "--start-from",
        tmp_path / "base",
        *options,
    )
    assert "source code eng_Latn, target code fra_Latn" in output and "will take about" in output
    assert "transformers>=" in (project / "requirements.txt").read_text()
    environment = {"PYTHONPATH": REPOSITORY_ROOT / "tests/trace", "TRACE_DIRECTORY": tmp_path}
    run_command("dvc", "repro", cwd=project, env=environment)

    for stage_name in ("convert", "train-pretrained", "decode-pretrained"):
        test_dag.test_stage_declares_exactly_the_params_and_data_that_it_reads(project, stage_name)
        test_dag.test_fingerprint_covers_the_code_that_the_stage_loads(
            project, stage_name, monkeypatch
        )
        packages = test_dag.load_stage_and_trace(project, stage_name)[1]["packages"]
        assert ("transformers" in packages) == (stage_name == "convert")
    report = (project / "data/report/index.html").read_text()
    assert "before fine-tuning" in report and "pretraining data may contain the test set" in report
    assert "chrf_pp" in read_json(project / "metrics/baselines.json")["before fine-tuning"]
    model_path = project / "data/models/pretrained"
    assert "**cc-by-nc-4.0**" in (model_path / "README.md").read_text()
    assert len(get_mlflow_runs(project)[1]) == 1

    glossary_path = tmp_path / "glossary.tsv"
    glossary_path.write_text("en\tfr\nhorse\tdestrier\n")
    translator = Translator.load(project, glossary=glossary_path)
    (translation,) = translator.translate(["The horse sees {name} at 10:45 🙂"])
    assert translator.engine_name == "export"
    (target_profile,) = translator.conventions.profile.targets.values()
    assert not target_profile.copies_names  # masking would keep "Germany" from being translated
    assert all(span in translation.lower() for span in ("destrier", "{name}", "10:45", "🙂"))

    replace_text(project / "params.yaml", "beam: 2", "beam: 1")
    output = run_command("dvc", "repro", "train-pretrained", cwd=project)
    assert parse_executed_stages(output) == ["check", "convert"]

    # The fine-tuned model is a parent like any other; here it trains in two processes.
    child = tmp_path / "child"
    shutil.rmtree(tmp_path / "base")
    options += ["--set=machine.processes=2", "--set=machine.device=cpu", "--set=train.epochs=1"]
    run_command(
        "dragoman", "init", child, "--corpus", corpus_path, "--start-from", model_path, *options
    )
    assert read_yaml(child / "params.yaml")["start_from"] == "pretrained"
    run_command("dvc", "repro", "train-pretrained", cwd=child)
    child_translator = Translator.load(child / "data/models/pretrained")
    assert child_translator.directory.weights_checksum != translator.directory.weights_checksum
