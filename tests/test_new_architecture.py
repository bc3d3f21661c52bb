"""Adding an architecture takes its module, its params section and its entry in dvc.yaml."""

import re

import pytest
from support import append_text, get_mlflow_runs, parse_executed_stages, replace_text, run_command

from dragoman.runtime.files import read_json, read_lines

NEURAL_MODULE = '''
import torch
from torch import nn
from torch.nn.functional import embedding

from dragoman.models.architecture import SpecialIds
from dragoman.models.interface import Embeddings, Model, NeuralArchitecture
from dragoman.text.tokenizer import UNK_ID


class BigramConfig(NeuralArchitecture):
    title = "Conditional bigram"
    special_ids = SpecialIds(bos=UNK_ID)

    width: int

    def build(self, vocabulary_sizes):
        return Bigram(self.width, vocabulary_sizes)


class Bigram(Model):
    """Predicts a token from the previous token and the sum of the source embeddings."""

    def __init__(self, width, vocabulary_sizes):
        super().__init__()
        self.embeddings = Embeddings(vocabulary_sizes, width, False, width)
        self.hidden = nn.Linear(2 * width, width)
        self.output_bias = None
        for table in self.embeddings.tables:
            nn.init.normal_(table, std=0.3)

    def encode(self, source):
        return (source.pad(embedding(source.tokens, self.embeddings.source)).sum(1),)

    def forward(self, source, target):
        assert (target.tokens[0] == UNK_ID).all(), "training must use this architecture's BOS"
        context = self.encode(source)[0][:, None].expand(-1, target.token_mask.shape[1], -1)
        return self.decode_step(target.tokens, (target.unpad(context),))[0]

    def decode_step(self, tokens, state):
        assert (tokens != SpecialIds().bos).all(), "nothing may use the default BOS"
        inputs = torch.cat([embedding(tokens, self.embeddings.target), state[0]], dim=1)
        return torch.tanh(self.hidden(inputs)), state

    def get_attention_weights(self, source, target):
        weights = source.token_mask / source.token_mask.sum(1, keepdim=True)
        return weights[:, None].expand(-1, target.token_mask.shape[1], -1)


ARCHITECTURE = BigramConfig
'''
STATISTICAL_MODULE = '''
import numpy as np

from dragoman.models.architecture import StatisticalArchitecture
from dragoman.models.engine import Hypothesis


class ConstantConfig(StatisticalArchitecture):
    """Translates everything as one training target."""

    title = "Constant output"

    index: int

    def fit(self, corpus):
        return {"text": np.frombuffer(corpus.train[self.index].target.encode(), np.uint8)}

    def build_engine(self, weights, tokenizer):
        return ConstantEngine(tokenizer.target.encode(weights["text"].tobytes().decode()).ids)


class ConstantEngine:
    def __init__(self, ids):
        self.ids = ids

    def search(self, batches, beam_size, length_penalty, n_best):
        return [[Hypothesis(self.ids, 0.0)] for batch in batches for _ in batch.sources]


ARCHITECTURE = ConstantConfig
'''


def add_architecture(project, name, module_source, params, similar_name):
    (project / "dragoman" / "models" / f"{name}.py").write_text(module_source)
    replace_text(project / "params.yaml", "  gru: true\n", f"  gru: true\n  {name}: true\n")
    append_text(project / "params.yaml", f"\n{name}: {params}\n")
    pipeline = (project / "dvc.yaml").read_text(encoding="utf-8")
    entry = re.search(rf"  train-{similar_name}:\n(    .*\n)+", pipeline)[0]
    replace_text(project / "dvc.yaml", entry, entry + entry.replace(similar_name, name))


@pytest.mark.slow
def test_new_architectures_are_trained_scored_and_reported(project_with_code):
    project = project_with_code
    add_architecture(project, "bigram", NEURAL_MODULE, "{width: 32, dropout: 0.0}", "gru")
    add_architecture(project, "constant", STATISTICAL_MODULE, "{index: 3}", "smt")

    output = run_command("dvc", "repro", cwd=project)

    new_stages = {
        step + name for step in ("train-", "decode@", "score@") for name in ("bigram", "constant")
    }
    assert set(parse_executed_stages(output)) == {"check", *new_stages, "report"}
    assert "WARNING" not in output
    assert "up to date" in run_command("dvc", "status", cwd=project)
    report = (project / "data/report/index.html").read_text(encoding="utf-8")
    assert "Conditional bigram" in report and "Constant output" in report
    _, runs = get_mlflow_runs(project)
    logged_scores = {entry.data.params["model"]: entry.data.metrics["chrf"] for entry in runs}
    assert logged_scores == {
        name: read_json(project / "metrics" / f"{name}.json")["chrf"]
        for name in ("bigram", "constant")
    }
    assert min(logged_scores.values()) > 5

    (expected,) = set(read_lines(project / "data/translations/constant/output.txt"))
    command = ("python", "-m", "dragoman", "translate", "data/models/constant")
    output = run_command(*command, cwd=project, input="I am tired.\n", include_stderr=False)
    assert output == f"{expected}\n"
