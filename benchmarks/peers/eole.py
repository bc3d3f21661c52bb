"""Eole, with the features that training does not need disabled."""

import re
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import safetensors.torch

from benchmarks.corpora import HeldOutSet
from benchmarks.measure import measure_command
from benchmarks.peers.peer import BEAM_SIZE, LOG_INTERVAL_STEPS, MAX_OUTPUT_TOKENS, Peer
from dragoman.models.model_directory import WEIGHTS_FILENAME
from dragoman.runtime.files import read_lines, write_json, write_lines
from dragoman.text.tokenizer import BOS_ID, EOS_ID, PAD_ID, UNK_ID

MAX_BUCKET_SIZE = 32_768  # the pairs that are sorted by length together
# Regular expressions that map Dragoman's weight names to Eole's, applied in order.
WEIGHT_NAME_SUBSTITUTIONS = {
    "embeddings.tables.0": "src_emb.embeddings.weight",
    "output_bias": "generator.bias",
    "coder_norm": "coder.layer_norm",
    r"coder\.(\d)": r"coder.transformer_layers.\1",
    "cross_attention.norm": "precontext_layernorm",
    "attention.norm": "input_layernorm",
    "feed_forward.norm": "post_attention_layernorm",
    "feed_forward.expand": "mlp.gate_up_proj",
    "feed_forward.gated": "mlp.up_proj",
    "feed_forward.output": "mlp.down_proj",
    "cross_attention": "context_attn",
    r"\.attention": ".self_attn",
    r"\.query": ".linear_query",
    r"\.(key|value)": r".linear_\1s",
    r"\.output": ".final_linear",
}


class Eole(Peer):
    name = "Eole"
    requirements: ClassVar = [
        "eole==0.6.4",
        "aiohttp",  # an undeclared dependency
        f"torch=={version('torch').partition('+')[0]}",
    ]
    precisions = ("float32", "bfloat16")

    def prepare_training_command(self) -> list[str | Path]:
        config, text_directory = self.config, self.corpus.text_directory
        pair_count = len(read_lines(text_directory / "train.target"))
        model = {
            "architecture": "transformer",
            "hidden_size": config.width,
            "heads": config.heads,
            "transformer_ff": config.feed_forward,
            "mlp_activation_fn": "gated-silu" if config.gated else "relu",
            "encoder": {"layers": config.encoder_layers},
            "decoder": {"layers": config.decoder_layers},
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "add_qkvbias": True,
            "add_final_linear_bias": True,
            "add_ffnbias": True,
            "embeddings": {
                "word_vec_size": config.width,
                "position_encoding_type": "SinusoidalInterleaved",
            },
        }
        training = {
            "model_path": str(self.run_directory / "model"),
            "train_steps": config.steps,
            "save_checkpoint_steps": config.checkpoint_interval or config.steps,
            "batch_type": "tokens",
            "batch_size": config.batch_tokens,
            "normalization": "tokens",
            # Eole discards the repeats in a bucket, and never reshuffles one of a whole epoch.
            "bucket_size": min(MAX_BUCKET_SIZE, pair_count * 9 // 10),
            "num_workers": 2 if config.gpu else 0,  # on a CPU they would compete with training
            "gpu_ranks": [0] if config.gpu else [],
            "optim": "adamw",
            "use_amp": True,  # also selects torch.optim.AdamW
            "compute_dtype": "bf16" if config.bfloat16 else "fp32",
            "adam_beta2": 0.98,
            "weight_decay": 0.01,
            "learning_rate": config.learning_rate,
            "decay_method": "cosine",
            "warmup_steps": config.steps // 10,
            "max_grad_norm": 1.0,
            "label_smoothing": 0.1,
            "dropout": [config.dropout],
            "attention_dropout": [0.0],
            "param_init_method": "normal",
            "param_init": config.deviation,
            "log_attention_entropy": False,
        }
        pairs = {
            "path_src": self._write_sources_with_eos("train"),
            "path_tgt": str(text_directory / "train.target"),
        }
        toolkit_config = {
            "seed": config.seed,
            "src_vocab": str(text_directory / "vocabulary"),
            "share_vocab": True,
            "src_vocab_size": 1_000_000,
            "vocab_size_multiple": 1,
            "report_every": LOG_INTERVAL_STEPS,
            "data": {"train": pairs},
            "model": model,
            "training": training,
        }
        write_json(self.run_directory / "config.yaml", toolkit_config)
        # A machine without access to a package index can provide Eole on PATH.
        executable = shutil.which("eole") or self.get_executable("eole")
        return [executable, "train", "-config", self.run_directory / "config.yaml"]

    def translate(self, set_name: HeldOutSet, beam_size: int = BEAM_SIZE) -> list[str]:
        toolkit_config = {
            "model_path": str(self.checkpoint or self.run_directory / "model"),
            "src": self._write_sources_with_eos(set_name),
            "output": str(self.run_directory / "output"),
            "beam_size": beam_size,
            "batch_type": "sents",
            "batch_size": 128,
            "max_length": MAX_OUTPUT_TOKENS,
            "report_time": True,
        }
        write_json(self.run_directory / "predict.yaml", toolkit_config)
        command = (
            self.get_executable("eole"),
            "predict",
            "-config",
            self.run_directory / "predict.yaml",
        )
        measure_command(*command, log_path=self.run_directory / "predict.log")
        return self.corpus.read_hypotheses(self.run_directory / "output")

    def list_checkpoints(self) -> dict[int, Path]:
        paths = (self.run_directory / "model").glob("step_*")
        return {int(path.name.removeprefix("step_")): path for path in paths}

    def import_weights(self, model: Path) -> None:
        """Replace the trained weights by those of a Dragoman model of the same architecture."""
        path = self.run_directory / "model/model.00.safetensors"
        weights = safetensors.torch.load(path.read_bytes())
        for name, value in safetensors.torch.load_file(model / WEIGHTS_FILENAME).items():
            if name in ("embeddings.tables.0", "output_bias"):
                value[:4] = value[[UNK_ID, PAD_ID, BOS_ID, EOS_ID]]
            for pattern, replacement in WEIGHT_NAME_SUBSTITUTIONS.items():
                name = re.sub(pattern, replacement, name)
            weights[name].copy_(value)
        safetensors.torch.save_file(weights, path)

    def read_search_seconds(self) -> float:
        """Return the duration of the last translation without model loading, from Eole's log."""
        log = (self.run_directory / "predict.log").read_text()
        token_count, throughput = (
            float(re.findall(rf"{name}: ([\d.]+)", log)[-1])
            for name in ("pred_words_total", "Tokens per second")
        )
        return token_count / throughput

    def _write_sources_with_eos(self, set_name: str) -> str:
        """Append EOS to each source, as the other systems do, and return the new path."""
        lines = read_lines(self.corpus.text_directory / f"{set_name}.source")
        write_lines(
            path := self.run_directory / f"{set_name}.source", (f"{line} </s>" for line in lines)
        )
        return str(path)

    def read_throughputs(self) -> list[float]:
        log = (self.run_directory / "train.log").read_text()
        return [float(throughput) for throughput in re.findall(r"/ *(\d+) tok/s", log)]
