"""Generator of the sample corpus: English-French pairs from a seeded, model-written grammar.

`python sample/grammar.py > sample/en-fr.tsv` regenerates the file. The French has gender and
number agreement, elision, bipartite negation, and reordering of adjectives and clitic pronouns.
"""

import random
import re
import sys
from typing import NamedTuple

PAIR_COUNT = 4000


class Phrase(NamedTuple):
    english: str
    french: str
    is_feminine: bool = False
    is_plural: bool = False
    person: int = 3


def parse_lexicon(text: str) -> list[list[str]]:
    return [entry.split() for entry in text.split(",")]


ANIMATE_NOUNS = parse_lexicon(
    "cat chat m, dog chien m, neighbour voisin m, student étudiant m, baker boulanger m,"
    "sailor marin m, elephant éléphant m, fox renard m, girl fille f, queen reine f,"
    "goat chèvre f, nurse infirmière f, bee abeille f, aunt tante f, singer chanteuse f"
)
INANIMATE_NOUNS = parse_lexicon(
    "book livre m, tree arbre m, garden jardin m, bridge pont m, plane avion m, basket panier m,"
    "umbrella parapluie m, house maison f, car voiture f, apple pomme f, school école f,"
    "door porte f, letter lettre f, star étoile f, lamp lampe f, ladder échelle f"
)
ATTRIBUTIVE_ADJECTIVES = parse_lexicon(
    "small petit petite before, big grand grande before, pretty joli jolie before,"
    "black noir noire after, white blanc blanche after, green vert verte after,"
    "red rouge rouge after, heavy lourd lourde after, strange étrange étrange after,"
    "Italian italien italienne after, famous célèbre célèbre after"
)
PREDICATIVE_ADJECTIVES = parse_lexicon(
    "tired fatigué fatiguée, ready prêt prête, calm calme calme, proud fier fière,"
    "strong fort forte, worried inquiet inquiète, polite poli polie, slow lent lente"
)
# The English verb, its third person, and the stem of a regular French verb in -er.
VERBS = parse_lexicon(
    "like likes aim, watch watches regard, find finds trouv, draw draws dessin,"
    "admire admires admir, touch touches touch, forget forgets oubli, push pushes pouss,"
    "hide hides cach, hate hates détest, show shows montr, avoid avoids évit"
)
SUBJECT_PRONOUNS = (
    Phrase("I", "je", person=1),
    Phrase("he", "il"),
    Phrase("she", "elle", is_feminine=True),
    Phrase("we", "nous", is_plural=True, person=1),
    Phrase("you", "vous", is_plural=True, person=2),
    Phrase("they", "ils", is_plural=True),
)
OBJECT_PRONOUNS = parse_lexicon("me me, him le, her la, us nous, them les")
# English, then French for a masculine, a feminine and a plural noun.
DETERMINERS = parse_lexicon(
    "the le la les, the le la les, a un une des, my mon ma mes, this ce cette ces"
)
TIME_ADVERBIALS = (("today", "aujourd'hui"), ("tonight", "ce soir"), ("on Mondays", "le lundi"))
VOWELS = "aeéiou"
NEGATIONS = (None, None, None, ("not", "pas"), ("not", "pas"), ("never", "jamais"))
# Indexed by person and number: first to third singular, then first to third plural.
ENGLISH_COPULAS = ("am", "are", "is", "are", "are", "are")
FRENCH_COPULAS = ("suis", "es", "est", "sommes", "êtes", "sont")
FRENCH_VERB_SUFFIXES = ("e", "es", "e", "ons", "ez", "ent")


def sample_noun_phrase(rng: random.Random, nouns: list[list[str]]) -> Phrase:
    english, french, gender = rng.choice(nouns)
    is_feminine, is_plural = gender == "f", rng.random() < 0.3
    if is_plural:
        english, french = english + ("es" if english.endswith("x") else "s"), f"{french}s"
    is_prenominal = False
    if rng.random() < 0.5:
        english_adjective, *forms, position = rng.choice(ATTRIBUTIVE_ADJECTIVES)
        adjective, is_prenominal = forms[is_feminine] + "s" * is_plural, position == "before"
        english = f"{english_adjective} {english}"
        french = f"{adjective} {french}" if is_prenominal else f"{french} {adjective}"
    article, *forms = rng.choice(DETERMINERS)
    determiner = forms[2 if is_plural else is_feminine]
    if is_plural:
        article = {"a": "some", "this": "these"}.get(article, article)
        determiner = "de" if determiner == "des" and is_prenominal else determiner
    elif french[0] in VOWELS:
        determiner = {"ma": "mon", "ce": "cet"}.get(determiner, determiner)
    if article == "a" and english[0].lower() in VOWELS:
        article = "an"
    return Phrase(f"{article} {english}", f"{determiner} {french}", is_feminine, is_plural)


def sample_clause(rng: random.Random) -> tuple[str, str]:
    is_pronoun = rng.random() < 0.45
    subject = rng.choice(SUBJECT_PRONOUNS) if is_pronoun else sample_noun_phrase(rng, ANIMATE_NOUNS)
    form_index, clause_type = subject.person - 1 + 3 * subject.is_plural, rng.random()
    negation = rng.choice(NEGATIONS)
    english_negator, french_negator = negation or ("", "")
    french_prefix = f"{subject.french} {'ne' if negation else ''}"

    if clause_type < 0.2:  # copular clause
        english_adjective, *forms = rng.choice(PREDICATIVE_ADJECTIVES)
        adjective = forms[subject.is_feminine] + "s" * subject.is_plural
        english_predicate = f"{ENGLISH_COPULAS[form_index]} {english_negator} {english_adjective}"
        return (
            f"{subject.english} {english_predicate}",
            f"{french_prefix} {FRENCH_COPULAS[form_index]} {french_negator} {adjective}",
        )

    infinitive, third_person, stem = rng.choice(VERBS)
    english_verb = third_person if form_index == 2 else infinitive
    french_verb = f"{stem}{FRENCH_VERB_SUFFIXES[form_index]} {french_negator}"
    if english_negator == "never":
        english_verb = f"never {english_verb}"
    elif negation:
        english_verb = f"{'does' if form_index == 2 else 'do'} not {infinitive}"
    if clause_type < 0.4:  # pronominal object
        # A first-person object of a first-person subject would have to be reflexive.
        excluded = ("me", "us") if subject.person == 1 else ()
        pronoun, clitic = rng.choice([pair for pair in OBJECT_PRONOUNS if pair[0] not in excluded])
        return (
            f"{subject.english} {english_verb} {pronoun}",
            f"{french_prefix} {clitic} {french_verb}",
        )
    english_object, french_object, *_ = sample_noun_phrase(rng, ANIMATE_NOUNS + INANIMATE_NOUNS)
    if negation:
        french_object = re.sub(r"^(un|une|des) ", "de ", french_object)
    return (
        f"{subject.english} {english_verb} {english_object}",
        f"{french_prefix} {french_verb} {french_object}",
    )


def sample_pair(rng: random.Random) -> tuple[str, str]:
    english, french = sample_clause(rng)
    if rng.random() < 0.2 and "never" not in english:
        english_adverbial, french_adverbial = rng.choice(TIME_ADVERBIALS)
        english, french = f"{english} {english_adverbial}", f"{french} {french_adverbial}"
    english, french = (" ".join(text.split()) for text in (english, french))
    french = re.sub(rf"\b([jnmld])e (?=[{VOWELS}ê])|\b(l)a (?=[{VOWELS}])", r"\1\2'", french)
    return f"{english[0].upper()}{english[1:]}.", f"{french[0].upper()}{french[1:]}."


def generate_corpus() -> str:
    rng, pairs = random.Random(1), dict[str, str]()
    while len(pairs) < PAIR_COUNT:
        pairs.setdefault(*sample_pair(rng))
    rows = [("english", "french"), *pairs.items()]
    return "".join(f"{english}\t{french}\n" for english, french in rows)


if __name__ == "__main__":
    sys.stdout.buffer.write(generate_corpus().encode())
