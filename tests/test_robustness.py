"""The robustness scores, with translators whose behavior is known."""

import re
from types import SimpleNamespace

import pytest
from evaluation_support import (
    CORPUS_SUMMARY,
    build_result,
    corrupt_words,
    read_columns,
    render_card,
)

from dragoman.evaluation.report import write_report
from dragoman.evaluation.robustness import PERTURBATIONS, is_span_preserved
from dragoman.translation.robustness import (
    MIN_SAMPLE_SIZE,
    SPAN_TEMPLATES,
    build_cases,
    translate_robustness_sample,
)

SOURCES, _ = read_columns(row_count=300)


def build_sentences(sources, tags=("",)):
    return [
        {"source": source, "tag": tags[index % len(tags)], "references": [source]}
        for index, source in enumerate(sources)
    ]


def evaluate_translator(translate_line, sources=SOURCES, targets=None):
    """Score `translate_line` on a corpus whose targets default to its sources."""
    translator = SimpleNamespace(
        preprocessing=SimpleNamespace(tags=[""]),
        translate=lambda lines, **_: list(map(translate_line, lines)),
    )
    sample = translate_robustness_sample(translator, build_sentences(sources))
    hypotheses = list(map(translate_line, sources))
    return build_result(sources, targets or sources, hypotheses, robustness=sample)


def list_sources(sources, name):
    return [case["source"] for case in build_cases(build_sentences(sources))["perturbations"][name]]


@pytest.mark.parametrize(
    "source, name, expected",
    [
        ("Is Tom here ?!", "no_final_punctuation", "Is Tom here"),
        ("彼は来た。", "no_final_punctuation", "彼は来た"),
        ("Is Tom here?", "lowercase", "is tom here?"),
        ("I don't.", "uppercase_word", "I DON'T."),
        ("I don't see %s in a.txt, Tom.", "title_case", "I Don't See %s In a.txt, Tom."),
    ],
)
def test_perturbation_changes_only_its_feature(source, name, expected):
    assert list_sources([source], name) == [expected]


def test_joined_sentences_keep_names_and_use_the_corpus_comma():
    assert list_sources(["Tom saw Tom."] * 3 + ["Why?"], "joined_sentences") == [
        "Tom saw Tom, Tom saw Tom, Tom saw Tom."
    ]
    assert list_sources(["We ran."] * 3, "joined_sentences") == ["We ran, we ran, we ran."]
    assert list_sources(["是，好。"] * 3, "joined_sentences") == ["是，好，是，好，是，好。"]


def test_joined_sentences_share_one_tag():
    sentences = build_sentences(SOURCES, tags=("formal", "informal"))
    cases = build_cases(sentences)["perturbations"]["joined_sentences"]
    tag_sets = {frozenset(sentences[index]["tag"] for index in case["indices"]) for case in cases}
    assert tag_sets == {frozenset(["formal"]), frozenset(["informal"])}


def test_sample_is_deterministic_and_smaller_for_long_sentences():
    assert build_cases(build_sentences(SOURCES)) == build_cases(build_sentences(SOURCES))
    assert len(list_sources(["Word " * 200] * 300, "emoji")) == MIN_SAMPLE_SIZE


def test_translator_that_follows_every_form_retains_exactly_its_clean_bleu():
    """The references differ from the output, so that copied emoji and markers could raise BLEU."""
    result = evaluate_translator(str, targets=corrupt_words(SOURCES, 0.2, seed=0))
    assert result.metrics["robustness"] == {
        "spans_preserved": 1,
        "bleu_retained": dict.fromkeys(PERTURBATIONS, 1),
    }
    assert list(result.robustness["spans"]) == list(SPAN_TEMPLATES)
    rows = result.robustness["perturbations"].values()
    assert {row["form_followed"] for row in rows} == {1, None}
    assert all(30 < row["clean_bleu"] < 80 for row in rows)


def test_fault_lowers_only_its_own_scores():
    result = evaluate_translator(lambda line: "No." if line.islower() else line.replace("%", ""))
    retained = result.metrics["robustness"]["bleu_retained"]
    assert retained == dict.fromkeys(PERTURBATIONS, 1) | {"lowercase": 0}
    assert result.robustness["perturbations"]["lowercase"]["form_followed"] == 0
    spans = result.robustness["spans"]
    assert [kind for kind, row in spans.items() if row["preserved"] < row["count"]] == [
        "placeholder"
    ]


def test_dropped_marker_lowers_form_followed_but_not_bleu():
    result = evaluate_translator(lambda line: re.sub(r"^[\W\d]+", "", line))
    row = result.robustness["perturbations"]["list_marker"]
    assert (row["bleu_retained"], row["form_followed"]) == (1, 0)


def test_inapplicable_perturbations_and_undefined_ratios_are_omitted(tmp_path):
    caseless = evaluate_translator(str, [f"هذا هو البيت رقم {index}" for index in range(30)])
    retained = caseless.metrics["robustness"]["bleu_retained"]
    assert list(retained) == ["emoji", "list_marker", "joined_sentences"]

    short_phrases = evaluate_translator(str, ["Open file"] * 30)
    row = short_phrases.robustness["perturbations"]["lowercase"]
    assert (row["bleu_retained"], row["chrf_retained"]) == (None, 1)
    assert "lowercase" not in short_phrases.metrics["robustness"]["bleu_retained"]

    tiny = evaluate_translator(str, SOURCES[:1])
    assert tiny.metrics["robustness"] == {"spans_preserved": 1, "bleu_retained": {}}
    wordless = evaluate_translator(str, ["42"])
    assert wordless.metrics["robustness"] == {"bleu_retained": {}}
    for result in (caseless, short_phrases, tiny, wordless):
        write_report([result], CORPUS_SUMMARY, tmp_path)
        page = (tmp_path / "index.html").read_text(encoding="utf-8")
        assert ("Robustness" in page) == ("Robustness" in render_card(result))
        assert ("Robustness" in page) == (result is not wordless)


@pytest.mark.parametrize(
    "span, output, expected",
    [
        ("4,317", "Il a 4\u202f317 ans.", True),
        ("4,317", "Il a 4317.", True),
        ("4317", "Il a 4 317 ans.", True),
        ("2.5", "Prenez 2,5 mg.", True),
        ("2.5", "Prenez 25 mg.", False),
        ("231", "Elle a 2310 livres.", False),
        ("231", "Elle a 1,231 livres.", False),
        ("231", "231 et 231", False),
        ("%s", "%sを開く", True),
        ("%s", "Ouvrir % s", False),
        ("B17", "Porte B17e", False),
        ("{name}", "Merci {nom}", False),
        ("<b>…</b>", "Le <b>« mot »</b>.", True),
        ("<b>…</b>", "Le </b>mot<b>.", False),
        ("<b>…</b>", "Le <b></b> mot.", False),
        ("<b>…</b>", "Le <b>mot</b></b>.", False),
    ],
)
def test_span_is_preserved_only_if_unchanged_and_once(span, output, expected):
    source = f"See {span.replace('…', 'this')} now."
    assert is_span_preserved(span, source, output) == expected


def test_summary_and_card_show_robustness_without_corpus_text(tmp_path):
    sources = [f"Secret {source}" for source in SOURCES]
    result = evaluate_translator(lambda line: re.sub("</?b>", "", line), sources)
    write_report([result], CORPUS_SUMMARY, tmp_path)
    summary, card = (tmp_path / "summary.html").read_text(encoding="utf-8"), render_card(result)
    preserved = result.metrics["robustness"]["spans_preserved"]
    assert 0.9 <= preserved < 1
    assert f"{preserved:.1%} were preserved" in card and "| Title Case | 100.0% |" in card
    assert f"<td>{preserved:.1%}</td>" in summary
    assert "<td>tag</td>" in summary and "<td>url</td>" not in summary
    assert "secret" not in (summary + card).lower()
