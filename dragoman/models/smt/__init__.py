"""Phrase-based statistical machine translation (Koehn et al., 2003), on words."""

from pydantic import Field

from dragoman.models.architecture import StatisticalArchitecture, TextCorpus, Weights
from dragoman.models.engine import Engine
from dragoman.models.smt.engine import PhraseEngine
from dragoman.models.smt.model import PhraseModel
from dragoman.text.tokenizer import Tokenizer


class SmtConfig(StatisticalArchitecture):
    title = "Phrase-based"
    card_note = (
        "This model quotes its training text: its vocabulary, phrase table and language model "
        "contain the corpus's words and short phrases. A short sentence can be stored whole, and "
        "overlapping phrases can reveal a longer one. Share it only where you may share those."
    )

    # The upper bounds limit the length of the text that a model directory quotes.
    max_phrase_words: int = Field(ge=1, le=5)
    ngram_order: int = Field(ge=2, le=5)
    monolingual: list[str] = Field(default_factory=list)  # paths of files in `corpus.folder`

    def fit(self, corpus: TextCorpus) -> Weights:
        from dragoman.models.smt.training import train_model  # imports SciPy

        return train_model(corpus, self.max_phrase_words, self.ngram_order).to_arrays()

    def build_engine(self, weights: Weights, tokenizer: Tokenizer) -> Engine:
        return PhraseEngine(PhraseModel.from_arrays(weights), tokenizer)


ARCHITECTURE = SmtConfig
