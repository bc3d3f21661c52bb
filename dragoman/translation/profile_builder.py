"""Adding the text profile to a model's `inference/` directory."""

from functools import partial

import pandas as pd

from dragoman.corpus.alignment import train_lexicon
from dragoman.models.model_directory import ModelDirectory
from dragoman.translation.manifest import save_manifest
from dragoman.translation.pretrained_profile import relax_profile
from dragoman.translation.protection.profile_training import (
    MAX_SAMPLE_CHARACTERS,
    learn_profile,
    sample_pairs,
)
from dragoman.translation.protection.stand_in_training import StandInTrainer
from dragoman.translation.protection.storage import save_profile
from dragoman.translation.translator import Translator

MAX_SAMPLE_PAIRS = 1_000_000
MAX_PROBED_TAGS = 4  # a less frequent tag gets the stand-ins of the most frequent one


def write_text_profile(
    directory: ModelDirectory, translator: Translator, train_pairs: pd.DataFrame
) -> None:
    """Learn the profile from `train_pairs`, probe `translator`, and update the manifest."""
    if len(train_pairs) > MAX_SAMPLE_PAIRS:
        train_pairs = train_pairs.sample(MAX_SAMPLE_PAIRS, random_state=0)
    sources, targets, tags = (train_pairs[name].tolist() for name in ("source", "target", "tag"))
    lexicon = train_lexicon(sources, targets)
    pairs = sample_pairs(list(zip(sources, targets, tags, strict=True)), MAX_SAMPLE_CHARACTERS)
    profile = learn_profile(pairs)

    trainer = StandInTrainer(pairs, profile, lexicon)
    model_tags = translator.preprocessing.tags
    stand_ins = {
        tag: trainer.probe_stand_ins(
            partial(translator.create_search(beam=1, tag=tag).translate_segments, n=1)
        )
        for tag in model_tags[:MAX_PROBED_TAGS]
    }
    target_profiles = {
        tag: target.model_copy(update={"stand_ins": stand_ins.get(tag, stand_ins[model_tags[0]])})
        for tag, target in profile.targets.items()
    }
    profile = profile.model_copy(update={"targets": target_profiles})
    save_profile(directory, relax_profile(profile) if directory.is_pretrained else profile, lexicon)
    manifest = translator.manifest
    save_manifest(directory, manifest.search, manifest.shortlist, manifest.multi_sentence_training)
