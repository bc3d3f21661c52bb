"""The `convert` stage: a pretrained model's training input, and its output before fine-tuning."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd

from dragoman.corpus.sentence_hashes import HASHES_FILENAME
from dragoman.models.model_directory import INFERENCE_DIRECTORY, ModelDirectory
from dragoman.models.pretrained import PretrainedConfig
from dragoman.models.pretrained.conversion import convert_base_model
from dragoman.pipeline.base_files import BASE_DIRECTORY
from dragoman.pipeline.held_out_sets import load_held_out_sets
from dragoman.pipeline.model_stages import (
    BASE_OUTPUTS_PATH,
    CONVERTED_DIRECTORY,
    list_model_outputs,
)
from dragoman.pipeline.runner import (
    CACHE_DIRECTORY,
    SPLIT_DIRECTORY,
    TOKENS_DIRECTORY,
    get_param,
    run_stage,
)
from dragoman.runtime.cpu import acquire_cpu_locks, get_default_thread_count
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_json
from dragoman.text.normalization import Normalizer
from dragoman.text.token_arrays import INITIAL_MODEL_DIRECTORY
from dragoman.training.prepare_data import encode_corpus
from dragoman.translation.export import export_model
from dragoman.translation.held_out import DecodeConfig, translate_held_out_sentences
from dragoman.translation.manifest import EXPORT_DIRECTORY, save_manifest
from dragoman.translation.translator import Translator

BASELINE_NAME = "before fine-tuning"


def run_convert_stage(model_name: str) -> None:
    run_stage(lambda: _convert_model(model_name), list_model_outputs("convert", model_name))


def _convert_model(model_name: str) -> None:
    config = PretrainedConfig.parse(get_param(model_name), model_name)
    model_path = CONVERTED_DIRECTORY / INITIAL_MODEL_DIRECTORY
    shutil.rmtree(CONVERTED_DIRECTORY, ignore_errors=True)
    if (parent_path := TOKENS_DIRECTORY / INITIAL_MODEL_DIRECTORY).exists():
        if (architecture := ModelDirectory.open(parent_path).config.architecture) != model_name:
            raise DragomanError(
                f"models.{model_name}: set it to false, since the model in start_from has the "
                f"architecture {architecture}"
            )
        shutil.copytree(TOKENS_DIRECTORY, CONVERTED_DIRECTORY, copy_function=shutil.copyfile)
    else:
        train, validation = (
            pd.read_parquet(SPLIT_DIRECTORY / f"{name}.parquet") for name in ("train", "validation")
        )
        normalizer = Normalizer.parse(get_param("normalise"), "normalise")
        print(convert_base_model(BASE_DIRECTORY, model_name, config, train, normalizer, model_path))
        encode_corpus(train, validation, normalizer, CONVERTED_DIRECTORY)
        shutil.copyfile(TOKENS_DIRECTORY / HASHES_FILENAME, CONVERTED_DIRECTORY / HASHES_FILENAME)
    _write_base_outputs(ModelDirectory.open(model_path))


def copy_for_inference(directory: ModelDirectory, path: Path, config: DecodeConfig) -> None:
    """Copy a model that has not been decoded, and export it. It translates text as it is."""
    copy = ModelDirectory(
        shutil.copytree(directory.path, path, dirs_exist_ok=True), directory.config
    )
    if config.export:
        export_model(copy, path / INFERENCE_DIRECTORY / EXPORT_DIRECTORY)
    save_manifest(copy, config.search.model_copy(update={"protect_text": False}))


def _write_base_outputs(directory: ModelDirectory) -> None:
    """Translate the held-out sets, and store the output like that of `score.baselines`."""
    config = DecodeConfig.parse(get_param("decode"), "decode")
    sets, row_counts = load_held_out_sets(config)
    device = get_param("machine.device")
    thread_count = get_param("machine.threads") or get_default_thread_count()
    # Outside `CONVERTED_DIRECTORY`, so that changing `decode` does not retrain the model.
    with (
        tempfile.TemporaryDirectory(dir=CONVERTED_DIRECTORY.parent) as temporary_directory,
        acquire_cpu_locks(thread_count, CACHE_DIRECTORY / "cores"),
    ):
        copy_for_inference(directory, Path(temporary_directory), config)
        translator = Translator.load(
            temporary_directory, device="cpu" if config.export else device, threads=thread_count
        )
        entries = []
        for set_name, sentences in sets.items():
            lines = [""] * row_counts[set_name]
            hypotheses = translate_held_out_sentences(translator, sentences)
            for sentence, hypothesis in zip(sentences, hypotheses, strict=True):
                lines[sentence["row_index"]] = hypothesis
            path = str(BASE_OUTPUTS_PATH)
            entries.append({"name": BASELINE_NAME, "path": path, "set": set_name, "lines": lines})
    write_json(BASE_OUTPUTS_PATH, entries)
