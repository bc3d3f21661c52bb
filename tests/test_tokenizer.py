import random

import numpy as np
import pytest
from support import SAMPLE_PATH, load_kept_pairs
from tokenizers import ByteLevelBPETokenizer

from dragoman.text.token_arrays import TokenArray
from dragoman.text.tokenizer import EOS_ID, SPECIAL_TOKENS, UNK_ID, Tokenizer, TokenizerConfig
from dragoman.training.prepare_data import add_word_cache

SPECIAL_TOKEN_TEXTS = ["</s>", "<pad>", "<tag formal>", *SPECIAL_TOKENS]


def train_tokenizer(output_directory, kind, sources, targets, size=600):
    config = TokenizerConfig(kind=kind, size=size, min_count=2)
    Tokenizer.train(sources, targets, ["formal"], config).save(output_directory)
    return Tokenizer.load(output_directory)


@pytest.mark.parametrize("kind", ["bpe", "gpt2-bpe"])
def test_any_text_round_trips_without_special_token_ids(tmp_path, kind):
    sources, targets = zip(*load_kept_pairs(SAMPLE_PATH), strict=True)
    tokenizer, rng = (
        train_tokenizer(tmp_path, kind, [*sources, *SPECIAL_TOKEN_TEXTS * 500], targets),
        random.Random(0),
    )
    alphabet = [*SPECIAL_TOKEN_TEXTS, *" \t\n\u200c☃é水😀", *map(chr, range(0x700))]
    texts = ["", " ", " a  b ", *SPECIAL_TOKEN_TEXTS]
    texts += ["".join(rng.choices(alphabet, [40] * 15 + [1] * 0x700, k=12)) for _ in range(300)]
    for text, ids in zip(texts, tokenizer.encode_targets(texts), strict=True):
        assert tokenizer.decode(ids) == text
        assert ids[-1] == EOS_ID and all(token_id > len(SPECIAL_TOKENS) for token_id in ids[:-1])


@pytest.mark.parametrize("kind", ["bpe", "gpt2-bpe", "words"])
def test_cached_word_encoding_equals_sentence_encoding(tmp_path, kind):
    rng, alphabet = random.Random(0), "aab  s'’.,!1é水\u200c\u0301"
    texts = [" ".join(f"x{''.join(rng.choices(alphabet, k=15))}".split()) for _ in range(300)]
    tokenizer = train_tokenizer(tmp_path, kind, texts, texts)
    encode_cached = add_word_cache(lambda text, tag: tokenizer.encode_sources([text], [tag])[0])
    tags = rng.choices(["", "formal"], k=len(texts))
    assert list(map(encode_cached, texts, tags)) == tokenizer.encode_sources(texts, tags)


def test_vocab_and_merges_load_as_standard_tokenizer(tmp_path):
    tokenizer = train_tokenizer(
        tmp_path, "gpt2-bpe", *zip(*load_kept_pairs(SAMPLE_PATH), strict=True)
    )
    standard = ByteLevelBPETokenizer(str(tmp_path / "vocab.json"), str(tmp_path / "merges.txt"))
    text = "L'éléphant n'aime pas les 3 chats."
    assert tokenizer.encode_targets([text]) == [[*standard.encode(text).ids, EOS_ID]]


def test_word_vocabulary_maps_rare_words_to_unk(tmp_path):
    tokenizer = train_tokenizer(
        tmp_path, "words", ["a b a </s>", "b c a </s>"], ["x y, y,"], size=7
    )
    assert tokenizer.encode_sources(["a b c </s>"], ["formal"]) == [
        [4, 5, 6, UNK_ID, UNK_ID, EOS_ID]
    ]
    assert tokenizer.decode(tokenizer.encode_targets(["y, x a"])[0]) == "y, ⁇ ⁇"


def test_token_array_is_memory_mapped_and_indexes_sentences(tmp_path):
    TokenArray.from_chunks([[[1, 2], [3]], [[4, 5, 6]]]).save(tmp_path / "side")
    array = TokenArray.load(tmp_path / "side")
    indices, lengths = array.get_token_indices(np.array([2, 0]))
    assert isinstance(array.ids, np.memmap)
    assert (array.ids[indices].tolist(), lengths.tolist()) == ([4, 5, 6, 1, 2], [3, 2])
