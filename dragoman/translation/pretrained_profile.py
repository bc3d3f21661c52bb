"""The text profile of a pretrained model, which knows much more than its fine-tuning corpus."""

from dragoman.text.spans import NUMERIC_KINDS
from dragoman.translation.protection.profile import TextProfile

COPIED_KINDS = NUMERIC_KINDS | {"code", "url"}
MIN_SENTENCE_WORD_LIMIT = 60


def relax_profile(profile: TextProfile) -> TextProfile:
    """Let the model read names, numbers and long sentences as they are.

    It translates a name that the corpus lacks, such as "Germany", which masking would copy. A
    number, code or URL is still masked if the first translation loses it.
    """
    word_limit = max(MIN_SENTENCE_WORD_LIMIT, profile.max_word_count or 0)
    return profile.model_copy(
        update={
            "targets": {
                tag: target.model_copy(update={"copies_names": False})
                for tag, target in profile.targets.items()
            },
            "frequent_kinds": sorted({*profile.frequent_kinds, *COPIED_KINDS}),
            "usual_word_count": word_limit,
            "max_word_count": word_limit,
        }
    )
