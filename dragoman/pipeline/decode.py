"""The decode stage: prepare one model for inference and translate the held-out sets."""

import time
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from dragoman.models.architecture import Architecture
from dragoman.models.interface import NeuralArchitecture
from dragoman.models.model_directory import (
    INFERENCE_DIRECTORY,
    TOKENIZER_DIRECTORY,
    ModelDirectory,
)
from dragoman.models.storage import load_architecture
from dragoman.pipeline.held_out_sets import load_held_out_sets
from dragoman.pipeline.model_stages import list_model_outputs
from dragoman.pipeline.run_metadata import discard_checkpoint, update_run_metadata
from dragoman.pipeline.runner import (
    CACHE_DIRECTORY,
    MODELS_DIRECTORY,
    SPLIT_DIRECTORY,
    TOKENS_DIRECTORY,
    TRANSLATIONS_DIRECTORY,
    get_param,
    run_stage,
)
from dragoman.runtime.cpu import acquire_cpu_locks, get_default_thread_count
from dragoman.runtime.files import write_json, write_lines
from dragoman.text.segmentation import split_sentences
from dragoman.text.token_arrays import INITIAL_MODEL_DIRECTORY, TokenPairs
from dragoman.text.tokenizer import Tokenizer
from dragoman.translation.attention_maps import compute_attention_maps
from dragoman.translation.dictionary import add_dictionary_baseline
from dragoman.translation.held_out import (
    DecodeConfig,
    format_reference_lines,
    translate_held_out_sentences,
)
from dragoman.translation.length_tuning import write_tuned_length_penalty
from dragoman.translation.manifest import EXPORT_DIRECTORY, save_manifest
from dragoman.translation.profile_builder import write_text_profile
from dragoman.translation.robustness import translate_robustness_sample
from dragoman.translation.shortlist import build_shortlist
from dragoman.translation.translator import Translator

SENTENCE_COUNT_SAMPLE_SIZE = 1000


def run_decode_stage(model_name: str) -> None:
    run_stage(lambda: _decode_model(model_name), list_model_outputs("decode", model_name))


def _decode_model(model_name: str) -> None:
    model_path, output_directory = (
        MODELS_DIRECTORY / model_name,
        TRANSLATIONS_DIRECTORY / model_name,
    )
    # These scores belong to the previous decode config. The score stage writes new ones.
    for path in list_model_outputs("score", model_name):
        if path.parent == model_path:
            path.unlink(missing_ok=True)
    config = DecodeConfig.parse(get_param("decode"), "decode")
    thread_count = get_param("machine.threads") or get_default_thread_count()
    torch.set_num_threads(thread_count)
    directory = ModelDirectory.open(model_path)
    architecture = load_architecture(directory)
    discard_checkpoint(model_path)
    is_exported = config.export and architecture.supports_export
    _write_inference_directory(directory, architecture, config, is_exported)

    sets, row_counts = load_held_out_sets(config)
    all_sentences = list(chain.from_iterable(sets.values()))
    sentences = all_sentences[len(sets["validation"]) :] or sets["validation"]
    # Score the engine that `dragoman translate` selects by default, also after training on a GPU.
    device = get_param("machine.device")
    load_translator = partial(
        Translator.load, model_path, device="cpu" if is_exported else device, threads=thread_count
    )
    with acquire_cpu_locks(thread_count, CACHE_DIRECTORY / "cores"):
        train_pairs = pd.read_parquet(SPLIT_DIRECTORY / "train.parquet")
        add_dictionary_baseline(all_sentences, train_pairs, output_directory)
        if config.protect_text:
            write_text_profile(directory, load_translator(), train_pairs)
        if config.length_penalty == "auto":
            penalty = write_tuned_length_penalty(directory, load_translator(), sets["validation"])
            print(f"{model_name}: length penalty {penalty}, selected on the validation set")
        translator = load_translator()
        start_time = time.monotonic()
        hypotheses = translate_held_out_sentences(translator, all_sentences)
        update_run_metadata(model_path, decode_seconds=time.monotonic() - start_time)
        robustness = translate_robustness_sample(translator, sentences)
    for sentence, hypothesis in zip(all_sentences, hypotheses, strict=True):
        sentence["output"] = hypothesis

    attention_translator = (
        Translator.load(model_path, device="cpu", engine="torch") if is_exported else translator
    )
    translations = {
        "set": config.set,
        # For the score stage, which as a result is not rerun for a disabled model.
        "params": get_param("decode"),
        "engine": translator.engine_name,
        "title": architecture.title,
        "card_note": architecture.card_note,
        "sentences": sentences,
        "validation_sentences": sets["validation"],
        "row_counts": row_counts,
        "attention": compute_attention_maps(attention_translator, sentences),
        "robustness": robustness,
    }
    write_json(output_directory / "translations.json", translations)
    _write_text_files(output_directory, sentences)
    for set_name, set_sentences in sets.items():
        _write_text_files(output_directory / set_name, set_sentences)


def _write_text_files(directory: Path, sentences: list[dict[str, Any]]) -> None:
    write_lines(directory / "sources.txt", (sentence["source"] for sentence in sentences))
    write_lines(directory / "output.txt", (sentence["output"] for sentence in sentences))
    write_lines(directory / "references.txt", format_reference_lines(sentences))


def _write_inference_directory(
    directory: ModelDirectory, architecture: Architecture, config: DecodeConfig, is_exported: bool
) -> None:
    train = TokenPairs.load(TOKENS_DIRECTORY / "train")
    tokenizer = Tokenizer.load(TOKENS_DIRECTORY / TOKENIZER_DIRECTORY)
    # A fine-tuned model has also learned to generate tokens of its parent's training targets.
    is_fine_tuned = (
        architecture.is_pretrained or (TOKENS_DIRECTORY / INITIAL_MODEL_DIRECTORY).exists()
    )
    shortlist = None
    if isinstance(architecture, NeuralArchitecture) and not is_fine_tuned:
        target_ids = pd.unique(train.target.ids).tolist()
        shortlist = build_shortlist([*target_ids, *architecture.special_ids], tokenizer)
    if is_exported:
        from dragoman.translation.export import export_model  # imports ctranslate2

        export_directory = directory.path / INFERENCE_DIRECTORY / EXPORT_DIRECTORY
        export_model(directory, export_directory, shortlist=shortlist)
    save_manifest(directory, config.search, shortlist, _has_multi_sentence_rows(train, tokenizer))


def _has_multi_sentence_rows(train: TokenPairs, tokenizer: Tokenizer) -> bool:
    """Return whether most of an evenly spaced sample of the sources have several sentences."""
    source, stride = train.source, max(1, len(train) // SENTENCE_COUNT_SAMPLE_SIZE)
    id_lists = [
        source.ids[source.offsets[index] : source.offsets[index + 1] - 1].tolist()  # without EOS
        for index in range(0, len(train), stride)
    ]
    texts = tokenizer.source.decode_batch(id_lists)
    return sum(len(split_sentences(text)) > 1 for text in texts) > len(texts) / 2
