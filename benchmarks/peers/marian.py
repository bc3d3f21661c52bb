"""Marian, through the command that the `pymarian` wheel installs."""

import re
from pathlib import Path
from typing import Any, ClassVar

from benchmarks.corpora import HeldOutSet
from benchmarks.measure import measure_command
from benchmarks.peers.peer import BEAM_SIZE, LOG_INTERVAL_STEPS, MAX_OUTPUT_TOKENS, Peer
from dragoman.runtime.cpu import get_default_thread_count
from dragoman.runtime.files import read_lines, write_json

# Marian uses the first two. The others make its vocabulary as large as the other systems'.
SPECIAL_TOKENS = ("</s>", "<unk>", "<s>", "<pad>")
MAX_TRAINING_TOKENS = 1000  # Marian skips longer sentences
# It has no cosine schedule, so the learning rate decays in stages over the second half of the run.
DECAY_FACTOR, DECAY_COUNT = 0.75, 10


class Marian(Peer):
    name = "Marian"
    requirements: ClassVar = ["pymarian==1.12.42"]
    precisions = ("float32",)

    def prepare_training_command(self) -> list[str | Path]:
        config, text_directory = self.config, self.corpus.text_directory
        tokens = [*SPECIAL_TOKENS, *read_lines(text_directory / "vocabulary")]
        token_ids = {token: index for index, token in enumerate(tokens)}
        write_json(self.run_directory / "vocabulary.yml", token_ids)
        model = {
            "type": "transformer",
            "enc-depth": config.encoder_layers,
            "dec-depth": config.decoder_layers,
            "dim-emb": config.width,
            "transformer-heads": config.heads,
            "transformer-dim-ffn": config.feed_forward,
            "transformer-ffn-activation": "swish" if config.gated else "relu",
            "tied-embeddings-all": True,
            # Pre-norm, as in the other systems.
            "transformer-preprocess": "n",
            "transformer-postprocess": "da",
            "transformer-postprocess-top": "n",
            "transformer-depth-scaling": config.depth_scaling,
            "transformer-dropout": config.dropout,
        }
        training = {
            "model": str(self.run_directory / "model.npz"),
            "train-sets": [str(text_directory / f"train.{side}") for side in ("source", "target")],
            "seed": config.seed,
            "after": f"{config.steps}u",
            "save-freq": f"{config.checkpoint_interval or config.steps}u",
            "disp-freq": f"{LOG_INTERVAL_STEPS}u",
            "max-length": MAX_TRAINING_TOKENS,
            "mini-batch-words": config.batch_tokens,  # of the sources
            "mini-batch-round-up": False,
            "maxi-batch": 500,  # times 64 sentences: the size of Eole's bucket
            "shuffle-in-ram": True,
            "data-threads": 1,
            "sync-sgd": True,
            "cost-type": "ce-mean-words",
            "label-smoothing": 0.1,
            "optimizer-params": [0.9, 0.98, 1e-9],
            "clip-norm": 0,  # as in Marian's Transformer presets
            "learn-rate": config.learning_rate,
            "lr-warmup": f"{config.steps // 10}u",
            "lr-decay": DECAY_FACTOR,
            "lr-decay-strategy": "batches",
            "lr-decay-start": [config.steps // 2],
            "lr-decay-freq": max(1, config.steps // 2 // DECAY_COUNT),
            "lr-report": True,
        }
        return self._prepare_command("train", model | training)

    def list_checkpoints(self) -> dict[int, Path]:
        paths = self.run_directory.glob("model.iter*.npz")
        return {int(path.stem.removeprefix("model.iter")): path for path in paths}

    def translate(self, set_name: HeldOutSet, beam_size: int = BEAM_SIZE) -> list[str]:
        options = {
            "models": [str(self.checkpoint or self.run_directory / "model.npz")],
            "input": [str(self.corpus.text_directory / f"{set_name}.source")],
            "output": str(self.run_directory / "output"),
            "beam-size": beam_size,
            "normalize": 1.0,
            "max-length": MAX_OUTPUT_TOKENS,
            "max-length-crop": True,
            "mini-batch": 32,
            "maxi-batch": 100,
            "maxi-batch-sort": "src",
            "quiet-translation": True,
        }
        command = self._prepare_command("decode", options)
        measure_command(*command, log_path=self.run_directory / "decode.log")
        return self.corpus.read_hypotheses(self.run_directory / "output")

    def read_throughputs(self) -> list[float]:
        log = (self.run_directory / "train.log").read_text()
        return [float(throughput) for throughput in re.findall(r"([\d.]+) words/s", log)]

    def _prepare_command(self, mode: str, options: dict[str, Any]) -> list[str | Path]:
        shared_options = {
            "vocabs": [str(self.run_directory / "vocabulary.yml")] * 2,
            "cpu-threads": get_default_thread_count(),
        }
        write_json(path := self.run_directory / f"{mode}.yml", options | shared_options)
        return [self.get_executable("pymarian"), mode, "--config", path]
