"""Protected spans, casing and punctuation, with toy engines and with the trained models."""

import random
import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from support import REPOSITORY_ROOT, load_raw_params

from dragoman import DragomanError, Translator
from dragoman.migrations.params import migrate_params
from dragoman.models.engine import Hypothesis
from dragoman.models.model_directory import ModelDirectory, PreprocessingConfig
from dragoman.models.storage import load_architecture, save_model
from dragoman.runtime.files import compute_checksums
from dragoman.text.spans import find_list_marker, join_tokens, tokenize_line
from dragoman.text.tokenizer import Tokenizer, TokenizerConfig
from dragoman.translation.glossary import Glossary
from dragoman.translation.manifest import load_manifest
from dragoman.translation.profile_builder import write_text_profile
from dragoman.translation.protection.profile_training import learn_profile
from dragoman.translation.translation_memory import TranslationMemory

STORED_MODELS = REPOSITORY_ROOT / "tests" / "stored" / "format-1"
NOUNS = {"dog": "chien", "cat": "chat", "book": "livre", "garden": "jardin", "train": "convoi"}
ADJECTIVES = {"red": "rouge", "calm": "calme", "strange": "bizarre"}
NAMES, NUMBERS = ["Tom", "Mary", "Boston", "Kyoto", "Alice"], ["20", "50", "300", "45"]
DICTIONARY = (
    NOUNS
    | ADJECTIVES
    | {f"{source}s": f"{target}s" for source, target in NOUNS.items()}
    | {"the": "le", "we": "nous", "they": "ils", "like": "aimons", "see": "voyons", "does": "que"}
    | {word.lower(): word for word in NAMES + NUMBERS}
)
SPANS = [
    *["7,316", "8.25", "19:05", "$64", "XK-9981", "read_me.txt", "https://example.org/A?b=c"],
    *[
        "k.osei@example.org",
        "%s",
        "%(count)d",
        "%i/%x",
        "{name}",
        "{{Total}}",
        "👩‍🔧",
        "🇸🇳",
        "©",
        "→",
    ],
    *["თბილისი", "<br/>", "`ls -l`"],
]


def translate_by_dictionary(source):
    """Adjectives follow their noun. An unknown word is garbled, and a missing ending loops."""
    text = re.sub(rf"({'|'.join(ADJECTIVES)}) (\w+)", r"\2 \1", source)
    is_conventional = source[0].isupper() or source[0].isdigit()
    words = [
        DICTIONARY.get(word.lower(), "euh") if word[1:] == word[1:].lower() else "euh"
        for word in re.findall(r"\w+", text)
    ]
    ending = {".": ".", "?": " ?"}.get(source[-1])
    output = " ".join(words if ending and is_conventional else words * 2) + (ending or ".")
    return output[0].upper() + output[1:]


def build_corpus():
    rng, sources = random.Random(0), []
    for _ in range(150):
        noun, adjective, name = (rng.choice(list(words)) for words in (NOUNS, ADJECTIVES, NAMES))
        subject = f"{rng.choice(['We', 'They'])} {rng.choice(['like', 'see'])}"
        sources += [
            f"{subject} the {adjective} {noun}.",
            f"{subject} the {noun}.",
            f"{subject} {name}.",
            f"{subject} {rng.choice(NUMBERS)} {noun}s.",
            f"Does {name} {rng.choice(['like', 'see'])} the {noun}?",
        ]
    targets = list(map(translate_by_dictionary, sources))
    return pd.DataFrame({"source": sources, "target": targets, "tag": ""})


class ToyEngine:
    def __init__(self, tokenizer, translate):
        self.tokenizer, self.translate, self.sources = tokenizer, translate, []

    def search(self, batches, beam_size, length_penalty, n_best):
        sources = [self.tokenizer.decode(ids) for batch in batches for ids in batch.sources]
        self.sources += sources
        return [
            [
                Hypothesis(self.tokenizer.target.encode(self.translate(text, rank)).ids, -rank / 10)
                for rank in range(min(n_best, 3))
            ]
            for text in sources
        ]


def translate_faithfully(source, rank):
    return "Donc " * rank + translate_by_dictionary(source)


def translate_destructively(source, rank):
    """Drop, repeat and shuffle words, and generate quotation marks."""
    rng = random.Random(f"{source}{rank}")
    words = [*translate_by_dictionary(source).split(), '"', "euh"]
    return " ".join(rng.choices(words, k=rng.randint(1, len(words) + 2)))


def create_translator(path, translate):
    directory, tokenizer = ModelDirectory.open(path), Tokenizer.load(path / "tokenizer")
    engine = ToyEngine(tokenizer, translate)
    return Translator(directory, load_manifest(directory), tokenizer, engine, "statistical")


@pytest.fixture(scope="module")
def toy_model_path(tmp_path_factory):
    """A model directory with a tokenizer and a profile. A toy engine replaces its weights."""
    path, corpus = tmp_path_factory.mktemp("toy"), build_corpus()
    config = TokenizerConfig(kind="bpe", size=500, min_count=1)
    sides = corpus["source"].tolist(), corpus["target"].tolist()
    Tokenizer.train(*sides, [], config).save(path / "tokenizer")
    preprocessing = PreprocessingConfig(
        normalise=load_raw_params("sample")["normalise"],
        tags=[""],
        longest_source=40,
        length_ratio=1.0,
    )
    stored = ModelDirectory.open(STORED_MODELS / "transformer").config
    architecture = load_architecture(ModelDirectory.open(STORED_MODELS / "transformer"))
    weights = architecture.build([500]).state_dict()
    model_path = path / "model"
    arguments = ("transformer", stored.settings, [500], path / "tokenizer", preprocessing)
    save_model(model_path, weights, *arguments)
    translator = create_translator(model_path, translate_faithfully)
    write_text_profile(ModelDirectory.open(model_path), translator, corpus)
    return model_path


@pytest.fixture
def translator(toy_model_path):
    return create_translator(toy_model_path, translate_faithfully)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("We see 7,316 dogs.", "Nous voyons 7,316 chiens."),
        ("Oluwaseun see Xiomara.", "Oluwaseun voyons Xiomara."),
        ("We like {name}.", "Nous aimons {name}."),
        ("We see the <b>red</b> dog.", "Nous voyons le chien <b>rouge</b>."),
        ("We see the <b>red</b> <i>dog</i>.", "Nous voyons le <i>chien</i> <b>rouge</b>."),
        (
            "<p>We see Tom.</p><p>We see Mary.</p>",
            "<p>Nous voyons Tom.</p><p>Nous voyons Mary.</p>",
        ),
        ("We like “the garden”.", "Nous aimons “le jardin”."),
        ("We like Tom (the cat).", "Nous aimons Tom (le chat)."),
        ("🎉 We like the dog. 👍🏽", "🎉 Nous aimons le chien. 👍🏽"),
        ("\t2) We like the dog", "\t2) Nous aimons le chien"),
        ("does tom see the cat", "que tom voyons le chat"),
        ("We Like The Dog.", "Nous aimons le chien."),
        ("WE SEE www.example.org...", "NOUS VOYONS www.example.org..."),
        ("We see the RED dog.", "Nous voyons le chien ROUGE."),
        ('"Does Tom see the cat?" we see Mary.', '"Que Tom voyons le chat ?" nous voyons Mary.'),
        ('We see "Does Tom?" they see.', 'Nous voyons "Que Tom ?" ils voyons.'),
        ('We like "Red cat".', 'Nous aimons "Chat rouge".'),
        ("We see Mrs. Okafor.", "Nous voyons Mrs. Okafor."),
        ("We see the cal. dog.", "Nous voyons le chien calme."),
        ("We see %pB.", "Nous voyons %pB."),
        ("We see %dms.", "Nous voyons %dms."),
        ("The <g1>red </g1><g2>dog</g2>.", "Le <g2>chien</g2> <g1>rouge </g1>."),
        ("garden", "jardin"),
        ("Dog/Cat", "Chien/Chat"),
        ("<b>Garden:</b> we see Tom.", "<b>Jardin:</b> nous voyons Tom."),
        ("We see Tom 🙂 They see Mary", "Nous voyons Tom 🙂 Ils voyons Mary"),
        ("  * * *  12:30 ", "  * * *  12:30 "),
        (
            "We see the cat, they like Tom, we see the garden.",
            "Nous voyons le chat, ils aimons Tom, nous voyons le jardin.",
        ),
    ],
)
def test_translation_follows_form_of_input(translator, line, expected):
    assert translator.translate([line]) == [expected]


def test_engine_receives_text_in_conventions_of_corpus(translator):
    translator.translate(["does tom see the cat", "- WE LIKE THE DOG 🙂", "We like the dog."])
    assert sorted(translator.engine.sources) == ["Does Tom see the cat?", "We like the dog."]


@pytest.mark.parametrize("line", ["we don't see tom", "We Don't See Tom.", "We DON'T see Tom."])
def test_truecasing_keeps_clitic_lowercase(translator, line):
    translator.conventions.profile.cased_forms["t"] = "T"  # as in "T-shirt"
    translator.conventions.lexicon.source.word_ids.update(don=0, t=0)
    translator.translate([line])
    assert translator.engine.sources == ["We don't see Tom."]


def build_random_lines(count):
    """Return lines with distinct spans and one pair of nested tags, and the spans of each."""
    rng = random.Random(1)
    for _ in range(count):
        words = rng.choices(
            ["we", "like", "the", "dog", "cat", "Tom", "zorp,"], k=rng.randint(1, 20)
        )
        spans = rng.sample(SPANS, rng.randint(1, 8))
        for span in spans:
            words.insert(rng.randint(0, len(words)), span)
        start, middle, end = sorted(rng.choices(range(len(words)), k=3))
        words[middle] = f"<i>{words[middle]}</i>"
        words[start] = f"<b>{words[start]}"
        words[end] += "</b>"
        line = " ".join(words) + rng.choice(["", ".", "?", "..."])
        yield line, [*spans, "<b>", "</b>", "<i>", "</i>"]


def assert_spans_are_preserved(translator, line_count):
    lines, span_lists = zip(*build_random_lines(line_count), strict=True)
    n_best_lists = translator.n_best(lines, 3)
    for line, spans, translations in zip(lines, span_lists, n_best_lists, strict=True):
        for text, _ in translations:
            assert [text.count(span) for span in spans] == [1] * len(spans), (line, text)
            tags = "".join(re.findall("</?[bi]>", text))
            assert ElementTree.fromstring(tags).find("i") is not None, (line, text)
    assert [translator.n_best([line], 3)[0] for line in lines[:5]] == [
        [(text, pytest.approx(score, abs=1e-3)) for text, score in translations]
        for translations in n_best_lists[:5]
    ]


def test_spans_survive_destructive_engine(toy_model_path):
    assert_spans_are_preserved(create_translator(toy_model_path, translate_destructively), 300)


@pytest.mark.parametrize(
    ("model_name", "engine"),
    [("gru", "torch"), ("transformer", "torch"), ("transformer", "export")],
)
def test_spans_survive_trained_model_without_profile(model_name, engine):
    translator = Translator.load(STORED_MODELS / model_name, engine=engine, device="cpu")
    assert_spans_are_preserved(translator, 10)


def test_omitted_span_is_repaired_and_flagged(toy_model_path):
    translator = create_translator(toy_model_path, lambda source, rank: "Nous voyons chiens.")
    (record,) = translator.translate_records(["We see 981 dogs."])
    assert (record.translations[0].text, record.flags) == ("Nous voyons 981 chiens.", ["repaired"])


def test_hypothesis_without_omission_is_selected(toy_model_path):
    def translate_with_omission(source, rank):
        return translate_by_dictionary(source if rank else source.replace("strange ", ""))

    translator = create_translator(toy_model_path, translate_with_omission)
    masked, unmasked = translator.translate_records(
        ["We see %d strange dogs.", "We see the strange dog."]
    )
    assert (masked.translations[0].text, masked.flags) == ("Nous voyons %d chiens bizarre.", [])
    assert unmasked.flags == ["omission"]


def test_hypothesis_without_unseen_word_is_selected(toy_model_path):
    def translate_with_garbled_word(source, rank):
        return "Blurp " * (not rank) + translate_by_dictionary(source)

    translator = create_translator(toy_model_path, translate_with_garbled_word)
    assert translator.translate(["We see 981 dogs."]) == ["Nous voyons 981 chiens."]


@pytest.mark.parametrize("article", ["le ", "l'"])
def test_elision_agrees_with_span_instead_of_stand_in(toy_model_path, article):
    def translate_with_article(source, rank):
        return translate_by_dictionary(source).replace("voyons ", f"voyons {article}")

    translator = create_translator(toy_model_path, translate_with_article)
    translator.conventions.profile.targets[""].elisions["le"] = "aeiou"
    assert translator.translate(["We see Okafor.", "We see Kavitha.", "We see {user}."]) == [
        "Nous voyons l'Okafor.",
        "Nous voyons le Kavitha.",
        "Nous voyons le {user}.",
    ]


def test_elisions_are_learned_and_contractions_are_not():
    targets = [
        f"de b{index} d’a{index} d’e{index} des a{index} its b{index} it’s" for index in range(30)
    ]
    profile = learn_profile([("We see.", target, "") for target in targets]).targets[""]
    assert (profile.elisions, profile.apostrophe) == ({"de": "ae"}, "’")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("we see the DOG.", "we see the dog."),
        ("we see tom.", "we see Tom."),
        ("We See The Dog.", "we see the dog."),
    ],
)
def test_truecasing_in_corpus_of_lowercase_messages_with_keywords(translator, line, expected):
    translator.conventions.profile.case_styles.append("lower")
    translator.conventions.profile.frequent_kinds.append("uppercase_word")
    translator.translate([line])
    assert translator.engine.sources == [expected]


def test_span_is_inserted_if_every_stand_in_displaces_its_noun(toy_model_path):
    def translate_without_noun(source, rank):
        return translate_by_dictionary(re.sub(r"strange garden (?=\w)", "", source))

    translator = create_translator(toy_model_path, translate_without_noun)
    assert translator.translate(["We see the strange garden B12."]) == [
        "Nous voyons le jardin bizarre B12."
    ]


def test_repeated_stand_in_of_term_is_deleted(toy_model_path):
    def translate_with_repetition(source, rank):
        return (
            f"{translate_by_dictionary(source)[:-1]} {translate_by_dictionary(source).split()[0]}."
        )

    translator = create_translator(toy_model_path, translate_with_repetition)
    translator.glossary = Glossary([("invoice", "facture")])
    assert translator.translate(["INVOICE SEE THE DOG"]) == ["FACTURE VOYONS LE CHIEN"]


def test_truecasing_without_profile_treats_span_as_initial(toy_model_path, tmp_path):
    path = shutil.copytree(
        toy_model_path, tmp_path / "m", ignore=shutil.ignore_patterns("inference")
    )
    translator = create_translator(path, translate_faithfully)
    translator.translate(["%s SEE THE DOG."])
    assert all(source.endswith("see the dog.") for source in translator.engine.sources)


def write_toy_profile(toy_model_path, path, corpus, translate):
    shutil.copytree(toy_model_path, path, ignore=shutil.ignore_patterns("inference"))
    write_text_profile(ModelDirectory.open(path), create_translator(path, translate), corpus)
    return create_translator(path, translate)


def test_quantities_get_separators_of_targets(toy_model_path, tmp_path):
    pairs = [("We see 1,500 dogs.", "Nous voyons 1 500 chiens."), ("See 2.5%.", "Voyons 2,5 %.")]
    numbers = pd.DataFrame(3 * pairs, columns=["source", "target"]).assign(tag="")
    corpus = pd.concat([build_corpus(), numbers])
    translator = write_toy_profile(toy_model_path, tmp_path / "model", corpus, translate_faithfully)
    conversions = {"2,740": "2 740", "$1,234,567.80": "$1 234 567,80", "8.25%": "8,25%"}
    conversions |= {text: text for text in ("3.11", "1.2.3", "1,2", "10.0.0.1", "1,2345")}
    assert translator.translate([f"We see {text}." for text in conversions]) == [
        f"Nous voyons {text}." for text in conversions.values()
    ]


@pytest.mark.parametrize(("unpunctuated_count", "ending"), [(0, ""), (100, ""), (700, ".")])
def test_ending_is_added_only_if_most_targets_add_one(
    toy_model_path, tmp_path, unpunctuated_count, ending
):
    """The sources of another tag make final punctuation optional, as in the Darija corpus."""
    corpus, other = build_corpus(), build_corpus().assign(tag="latin")
    other[["source", "target"]] = other[["source", "target"]].map(lambda text: text.rstrip(".? "))
    corpus.loc[corpus.index < unpunctuated_count, "source"] = corpus["source"].str.rstrip(".?")
    translator = write_toy_profile(
        toy_model_path,
        tmp_path / "model",
        pd.concat([corpus, other]),
        lambda source, rank: translate_by_dictionary(source.rstrip(".") + "."),
    )
    assert translator.translate(["We see the dog", "We see %s"]) == [
        f"Nous voyons le chien{ending}",
        "Nous voyons %s" + ending,
    ]


def test_line_with_thousands_of_spans(translator):
    spans = [f"{{key{index}}}" for index in range(2000)]
    (text,) = translator.translate([" see ".join(spans)])
    assert re.findall(r"\{\w+\}", text) == spans


def test_glossary_term_and_memory_sentence(translator):
    translator.glossary = Glossary([("garden", "parc"), ("flux valve", "vanne de flux")])
    translator.memory = TranslationMemory([("We see Tom.", "Voilà Tom.")], translator._normalizer)
    lines = ["We see the red garden.", "We like the flux valve.", "- We see Tom."]
    assert [(r.translations[0].text, r.origin) for r in translator.translate_records(lines)] == [
        ("Nous voyons le parc rouge.", "model"),
        ("Nous aimons le vanne de flux.", "model"),
        ("- Voilà Tom.", "memory"),
    ]


def test_profile_is_reproducible_and_checksummed(toy_model_path, tmp_path):
    path = shutil.copytree(toy_model_path, tmp_path / "model")
    shutil.rmtree(path / "inference")
    translator = create_translator(path, translate_faithfully)
    write_text_profile(ModelDirectory.open(path), translator, build_corpus())
    assert compute_checksums(path) == compute_checksums(toy_model_path)
    (path / "inference" / "profile" / "lexicon.safetensors").write_bytes(b"")
    with pytest.raises(DragomanError, match="checksum does not match"):
        Translator.load(path)


def test_profile_has_only_conventions_of_its_corpus():
    pairs = [(f"we like 3afak{'.' * (index % 2)}", "nous aimons", "") for index in range(40)]
    profile = learn_profile(pairs)
    assert (profile.endings, profile.case_styles) == ([], ["lower"])
    assert profile.translated_kinds == ["code"]  # digits are letters in this orthography

    pairs = [(f"We like {name}.", name, "latin") for name in NAMES]
    pairs += [(f"We like {name}.", "توم", "arabic") for name in NAMES]
    targets = learn_profile(pairs).targets
    assert (targets["latin"].copies_names, targets["arabic"].copies_names) == (True, False)


def test_tokens_concatenate_to_any_line():
    rng, alphabet = (
        random.Random(0),
        [*"aZ1 .,:-/\\'\"“<>{}[]()%$&*_`@#\u200d\u0301中😀", "http://"],
    )
    for _ in range(2000):
        line = "".join(rng.choices(alphabet, k=rng.randint(0, 12)))
        assert join_tokens(tokenize_line(line)) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [("> 1. Go", "> 1. "), ("b) Go", "b) "), ("-5 is cold", ""), ("2.5 mg", ""), ("J. Doe", "")],
)
def test_find_list_marker(line, expected):
    assert find_list_marker(line) == expected


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [(None, True), ("darija", True), ("tatoeba-gru", False), ("darija-transformer", False)],
)
def test_only_reference_recipes_are_unprotected(recipe, expected):
    assert load_raw_params(recipe)["decode"]["protect_text"] is expected
    migrated = migrate_params({"recipe": recipe, "decode": {}}, "params.yaml")
    assert migrated["decode"]["protect_text"] is expected


@pytest.mark.parametrize("hypothesis", ["Nous voyons 6.8.8.8 chiens.", "Nous 1,6.8 voyons."])
def test_number_is_not_restored_inside_longer_number(toy_model_path, hypothesis):
    translator = create_translator(toy_model_path, lambda source, rank: hypothesis)
    (translation,) = translator.translate(["We see 6.8 dogs."])
    assert re.findall(r"\d+(?:[.,]\d+)*", translation) == ["6.8"]


@pytest.mark.parametrize("amount", ["1 250,50 $", "1\u202f250,50\u00a0$", "$ 1.250,50"])
def test_reformatted_amount_is_replaced_whole(toy_model_path, amount):
    translator = create_translator(toy_model_path, lambda source, rank: f"Nous voyons {amount}.")
    translator.conventions.profile.frequent_kinds.append("quantity")
    assert translator.translate(["We see $1,250.50."]) == ["Nous voyons $1,250.50."]
