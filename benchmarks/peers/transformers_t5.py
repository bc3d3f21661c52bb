"""T5 with `transformers` as its documentation shows it, for benchmarks/pretrained.py.

`train MODEL THREADS SOURCES TARGETS`, or `translate MODEL THREADS BEAM < SOURCES`
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.measure import record_result
from dragoman.runtime.files import read_lines

PREFIX = "translate English to French: "
TRAIN_BATCH_SIZE, LEARNING_RATE = 16, 2e-5  # those of its translation guide
WARMUP_STEP_COUNT, TIMED_STEP_COUNT = 2, 15
TRANSLATION_BATCH_SIZE = 32


def measure_training(model: Any, tokenizer: Any, source_path: str, target_path: str) -> None:
    examples = [
        dict(tokenizer(PREFIX + source, text_target=target))
        for source, target in zip(
            *map(read_lines, map(Path, (source_path, target_path))), strict=True
        )
    ]
    steps: list[tuple[float, int]] = []  # the start time and the target token count

    class TimedTrainer(transformers.Seq2SeqTrainer):
        def training_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            steps.append((time.perf_counter(), int((inputs["labels"] >= 0).sum())))
            return super().training_step(model, inputs, *args, **kwargs)

    with tempfile.TemporaryDirectory() as output_directory:
        arguments = transformers.Seq2SeqTrainingArguments(
            output_directory,
            per_device_train_batch_size=TRAIN_BATCH_SIZE,
            learning_rate=LEARNING_RATE,
            max_steps=WARMUP_STEP_COUNT + TIMED_STEP_COUNT + 1,
            save_strategy="no",
            report_to="none",
        )
        collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
        TimedTrainer(model, arguments, collator, examples).train()
    token_count = sum(count for _, count in steps[WARMUP_STEP_COUNT:-1])
    rate = token_count / (steps[-1][0] - steps[WARMUP_STEP_COUNT][0])
    record_result("pretrained", "training: Seq2SeqTrainer", tokens_per_second=rate)


def translate_input(model: Any, tokenizer: Any, beam_size: str) -> None:
    lines = [PREFIX + line.strip() for line in sys.stdin]
    for start in range(0, len(lines), TRANSLATION_BATCH_SIZE):
        batch = lines[start : start + TRANSLATION_BATCH_SIZE]
        inputs = tokenizer(batch, return_tensors="pt", padding=True)
        max_length = 2 * inputs["input_ids"].shape[1] + 10
        ids = model.generate(**inputs, num_beams=int(beam_size), max_new_tokens=max_length)
        print(*tokenizer.batch_decode(ids, skip_special_tokens=True), sep="\n")


if __name__ == "__main__":
    command, model_directory, thread_count, *command_arguments = sys.argv[1:]
    torch.set_num_threads(int(thread_count))
    commands: dict[str, Any] = {"train": measure_training, "translate": translate_input}
    commands[command](
        transformers.AutoModelForSeq2SeqLM.from_pretrained(model_directory),
        transformers.AutoTokenizer.from_pretrained(model_directory),
        *command_arguments,
    )
