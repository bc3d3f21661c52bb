"""A synthetic task and a small trainer, shared by the tests of training."""

import random
from dataclasses import dataclass

import numpy as np
import torch
from support import TINY_OVERRIDES, load_config

from dragoman.text.token_arrays import TokenArray, TokenPairs
from dragoman.text.tokenizer import EOS_ID
from dragoman.training.augmentation import Augmentation
from dragoman.training.distributed import DistributedContext
from dragoman.training.loop import Trainer

VOCABULARY_SIZE = 20
MERGE_TABLE = np.array([(-1, -1)] * 18 + [(4, 5), (18, 6)])
AUGMENTATION_OVERRIDES = {"train.split_tokens": 0.2, "train.backwards": 0.3}


def build_reversal_task(pair_count, seed=0):
    rng = random.Random(seed)
    sources = [
        rng.choices(range(4, VOCABULARY_SIZE), k=rng.randint(1, 9)) for _ in range(pair_count)
    ]
    return TokenPairs(
        TokenArray.from_chunks([[[*ids, EOS_ID] for ids in sources]]),
        TokenArray.from_chunks([[[*ids[::-1], EOS_ID] for ids in sources]]),
    )


def build_trainer(name="transformer", overrides=None, modify_model=None):
    defaults = {"train.epochs": 2, "train.checkpoint_seconds": 1e-9, "machine.precision": "float32"}
    config = load_config(None, TINY_OVERRIDES | defaults | (overrides or {}))
    torch.manual_seed(0)
    architecture = config.architectures[name]
    model = architecture.build([VOCABULARY_SIZE])
    if modify_model:
        modify_model(model)
    return Trainer(
        model,
        architecture,
        Augmentation(config.train.backwards, config.train.split_tokens, MERGE_TABLE),
        build_reversal_task(200),
        build_reversal_task(30, seed=1),
        config.train,
        config.optimiser,
        DistributedContext.initialize(config.machine),
    )


def split_sentences(token_array):
    return [ids.tolist() for ids in np.split(token_array.ids, token_array.offsets[1:-1])]


def compute_loss_and_gradient(trainer, batch):
    loss, gradients = trainer.train_step.compute_gradients(batch, 1e-3)
    return loss.item(), torch.cat([gradient.flatten() for gradient in gradients])


@dataclass
class InterruptCallback:
    step: int

    def on_step_end(self, step, total_steps):
        if step == self.step:
            raise KeyboardInterrupt

    def on_metrics(self, step, metrics):
        pass
