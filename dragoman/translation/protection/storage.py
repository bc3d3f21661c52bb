"""The profile's files in `inference/`, and the minimal profile of a model that has none."""

import regex

from dragoman.corpus.alignment import Lexicon, train_lexicon
from dragoman.models.model_directory import (
    INFERENCE_DIRECTORY,
    ModelDirectory,
    load_versioned_json,
    save_versioned_json,
)
from dragoman.text.tokenizer import Tokenizer
from dragoman.text.unicode_scripts import compute_script_fractions
from dragoman.translation.manifest import PROFILE_DIRECTORY, Manifest
from dragoman.translation.protection.profile import Conventions, StandIn, TargetProfile, TextProfile

PROFILE_FILENAME, LEXICON_FILENAME = "profile.json", "lexicon.safetensors"
DEFAULT_NUMBERS = ("50", "20", "15", "30", "12", "40", "25", "100")
VOCABULARY_NAME_COUNT = 6
VOCABULARY_NAME_PATTERN = regex.compile(r"\p{Lu}\p{Ll}{2,}")


def save_profile(directory: ModelDirectory, profile: TextProfile, lexicon: Lexicon) -> None:
    path = directory.path / INFERENCE_DIRECTORY / PROFILE_DIRECTORY
    save_versioned_json(path / PROFILE_FILENAME, profile)
    lexicon.save(path / LEXICON_FILENAME)


def load_conventions(
    directory: ModelDirectory, manifest: Manifest, tokenizer: Tokenizer
) -> Conventions:
    """Load the profile that `manifest` has verified, or build the default one."""
    if not manifest.profile_checksums:
        profile = _build_default_profile(tokenizer, directory.config.text.tags, manifest.shortlist)
        return Conventions(profile, train_lexicon([], []), tokenizer)
    path = directory.path / INFERENCE_DIRECTORY / PROFILE_DIRECTORY / PROFILE_FILENAME
    profile = TextProfile.parse(load_versioned_json(path, {}), f"{path} is corrupt: profile")
    return Conventions(profile, Lexicon.load(path.with_name(LEXICON_FILENAME)), tokenizer)


def _build_default_profile(
    tokenizer: Tokenizer, tags: list[str], shortlist: list[int] | None
) -> TextProfile:
    """Return a profile with only what the vocabulary shows.

    A capitalized token without a lowercase counterpart, which the model can generate, is probably
    a name that the corpus copies. Token ids are in descending frequency.
    """
    token_ids = range(tokenizer.source.get_vocab_size())
    texts = tokenizer.source.decode_batch([[token_id] for token_id in token_ids])
    vocabulary = set(texts)
    names = [
        texts[token_id]
        for token_id in (shortlist or token_ids if tokenizer.shared else ())
        if VOCABULARY_NAME_PATTERN.fullmatch(texts[token_id])
        and texts[token_id].lower() not in vocabulary
    ]
    # A name with the same prefix may be its translation, as "Marie" is of "Mary".
    stand_ins = {
        "number": [StandIn(source=number, targets=[number]) for number in DEFAULT_NUMBERS],
        "name": [
            StandIn(source=name, targets=sorted({n for n in names if n[:3] == name[:3]}))
            for name in names[:VOCABULARY_NAME_COUNT]
        ],
    }
    target = TargetProfile(copies_names=False, marks={}, stand_ins=stand_ins)
    return TextProfile(
        targets=dict.fromkeys(tags, target),
        scripts=list(compute_script_fractions(text for text in texts if "<" not in text)),
    )
