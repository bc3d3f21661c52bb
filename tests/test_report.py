"""The model card, and the report in a real browser without a network."""

import pytest
from evaluation_support import (
    CORPUS_SUMMARY,
    CURVE,
    DATA_METRICS,
    PARAMS,
    RESULTS_DIRECTORY,
    build_multi_set_result,
    build_result,
    corrupt_words,
    read_columns,
    render_card,
)
from playwright.sync_api import sync_playwright
from support import find_program

from dragoman.evaluation.caveats import list_caveats
from dragoman.evaluation.report import CorpusSummary, write_report
from dragoman.runtime.files import read_json

MARKUP = '<b id="injected">=1+1</b><script>document.title = "x"</script>'
ARABIC = "Ali شاف المش فالدار"
SOURCES, TARGETS = read_columns(row_count=30)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(
            executable_path=find_program("chromium", "google-chrome"), args=flags
        )


def open_page(browser, path, width, image_count=2):
    """Open `path`, and check that it loads nothing else and fits the viewport."""
    page = browser.new_context(offline=True, viewport={"width": width, "height": 800}).new_page()
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(path.as_uri())
    assert requested_urls == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    are_loaded = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
    assert are_loaded == [True] * image_count
    return page


@pytest.mark.parametrize("width", [1280, 360])
def test_pipeline_report_shows_metrics(browser, completed_project, width):
    page = open_page(browser, completed_project / "data" / "report" / "index.html", width)
    verdict = page.inner_text("#verdict")
    assert "copy the source" in verdict and "bs:1000|ar:10000" in verdict
    assert "word-for-word dictionary" in verdict and "wins on validation" in page.inner_text("h1")
    metrics = read_json(completed_project / "metrics" / "gru.json")
    for set_name, expected in (("test", metrics), ("validation", metrics["validation"])):
        cell = page.inner_text(f"[data-set={set_name}] tr:has(bdi:text-is('GRU')) td:nth-child(2)")
        assert float(cell.split()[0]) == pytest.approx(expected["chrf_pp"], abs=0.06)
    assert page.locator(".heatmap").count() == 6


def test_report_escapes_corpus_text_and_sets_direction(browser, tmp_path):
    attention = [{"source": ARABIC.split(), "target": [MARKUP], "weights": [[0.1, 0.2, 0.3, 0.4]]}]
    result = build_result([MARKUP], [ARABIC], [ARABIC], tag=MARKUP, attention=attention)
    pair = {"file": MARKUP, "line": 3, "source": MARKUP, "target": ARABIC}
    suspect_pairs = {"estimated_count": 1, "listed_count": 1, "examples": [pair]}
    write_report([result], CorpusSummary(DATA_METRICS, [MARKUP], suspect_pairs), tmp_path)

    page = open_page(browser, tmp_path / "index.html", 360, image_count=1)
    assert page.locator("#injected, script").count() == 0
    assert page.inner_text("#data .warning") == MARKUP
    assert page.locator(".suspect dd").all_inner_texts() == [MARKUP, ARABIC]
    assert page.locator(".text[dir=ltr]").first.inner_text() == MARKUP
    assert page.locator(".text[dir=rtl]").first.inner_text() == ARABIC
    offsets = [word.bounding_box()["x"] for word in page.locator(".heatmap thead bdi").all()]
    assert offsets == sorted(offsets, reverse=True) and len(set(offsets)) == 4
    assert "±" not in page.inner_text("#verdict table")
    assert "The test set is small (sentences: 1," in page.inner_text("#verdict")


def test_report_shows_any_architectures(browser, tmp_path):
    """Eleven systems with one title; only one has a curve and attention."""
    attention = [{"source": ["a"], "target": ["b"], "weights": [[1.0]]}]
    results = [
        build_result(
            SOURCES,
            TARGETS,
            corrupt_words(TARGETS, 0.5 if index else 0, seed=index),
            model=f"model{index}",
            title="Toy",
            **({"curve": CURVE, "attention": attention} if index == 3 else {}),
        )
        for index in range(11)
    ]
    _, conclusion = write_report(results, CORPUS_SUMMARY, tmp_path)
    assert conclusion.verdict.startswith("Toy (model0) is better than Toy (model")
    page = open_page(browser, tmp_path / "index.html", 360)
    assert page.locator("#verdict tr").count() == 1 + 11 + 1
    assert page.locator("figure:has(.heatmap) figcaption").all_inner_texts() == ["Toy (model3)"]


@pytest.mark.parametrize("width", [1280, 360])
def test_report_shows_each_set_with_its_baselines(browser, tmp_path, width):
    results = [
        build_multi_set_result(model, {"validation": rate, "news": 0.3, "bible": 0.5}, 0.4)
        for model, rate in (("weak", 0.6), ("strong", 0.1))
    ]
    external_outputs = {MARKUP: {"news": [row["references"][0] for row in results[0].sentences]}}
    write_report(results, CORPUS_SUMMARY, tmp_path, external_outputs)

    page = open_page(browser, tmp_path / "index.html", width, image_count=1)
    assert page.inner_text("h1").startswith("Strong wins on validation, with chrF++ ")
    assert "Weak loses to the word-for-word dictionary on validation" in page.inner_text("#verdict")
    built_in = ["word-for-word dictionary", "copy the source"]
    for set_name, external in (("validation", []), ("news", [MARKUP]), ("bible", [])):
        names = page.locator(f"[data-set={set_name}] td:first-child").all_inner_texts()
        assert names == ["Strong", "Weak", *external, *built_in]
    assert page.locator("#rare-words table").count() == 3
    assert page.locator("#wins details[open] .winner bdi").all_inner_texts() == ["Strong"] * 3
    assert page.locator("#injected").count() == 0


def test_card_shows_each_set_and_the_architecture_note():
    error_rates = {"validation": 0.1, "news": 0.3, "bible": 0.5}
    result = build_multi_set_result("toy", error_rates, card_note="It quotes short phrases.")
    sections = dict(section.split("\n", 1) for section in render_card(result).split("\n## "))
    assert "It quotes short phrases." in sections["Training data"]
    for set_name, label in (("validation", "all"), ("news", "set news"), ("bible", "set bible")):
        row = "| {} | 40 | {bleu} | {chrf} | {chrf_pp} | {length_ratio:.2f} |"
        heading = f"Scores on the {'validation' if label == 'all' else 'test'} set"
        assert row.format(label, **result.get_set_metrics(set_name)) in sections[heading]


def test_summary_and_card_contain_scores_but_no_corpus_text(tmp_path):
    source, target = "secret one two three four", "secret un deux trois quatre"
    result = build_result(
        [source, "secret"],
        [target, "secret"],
        [target, "a wrong secret translation"],
        training_sources=["secret one two three five"],
        attention=[{"source": ["secret"], "target": ["secret"], "weights": [[1.0]]}],
    )
    pair = {"file": "corpus.tsv", "line": 3, "source": "secret", "target": "secret"}
    suspect_pairs = {"estimated_count": 1, "listed_count": 1, "examples": [pair]}
    write_report([result], CorpusSummary(DATA_METRICS, ["line 3: secret"], suspect_pairs), tmp_path)
    report, summary = (
        (tmp_path / name).read_text(encoding="utf-8") for name in ("index.html", "summary.html")
    )
    card = render_card(result)
    assert source in report and target in report and "line 3: secret" in report
    assert "secret" not in summary + card
    for page in (report, summary):
        assert "one word from a training source</bdi></td><td>1</td>\n    <td>100.0" in page
    assert "| one word from a training source | 1 | 100.0 |" in card
    assert "| the rest | 1 |" in card


def test_report_and_card_explain_zero_bleu_of_short_phrases(tmp_path):
    sources, targets = read_columns(RESULTS_DIRECTORY / "short-phrases.tsv")
    result = build_result(sources, targets, targets)
    assert (result.metrics["bleu"], result.metrics["exact_match"]) == (0, 1)
    write_report([result], CORPUS_SUMMARY, tmp_path)
    for text in ((tmp_path / "index.html").read_text(encoding="utf-8"), render_card(result)):
        assert "BLEU is 0 because it counts 4-grams and no translation has four words" in text

    targets[0] = "un chat noir et blanc"
    assert "only 1 of 400 translations" in list_caveats(build_result(sources, targets, targets))[0]


def test_large_test_set_has_no_caveats():
    sources, targets = read_columns(row_count=200)
    assert list_caveats(build_result(sources, targets, targets)) == []


def test_card_names_languages_weights_and_training_files():
    parts = [
        {"path": "private/train.tsv", "credit": "<b>Ada</b>"},
        {"path": "https://example.org/held.tsv?token=secret", "use": "test"},
    ]
    params = {"corpus": PARAMS["corpus"] | {"parts": parts}}
    result = build_result(SOURCES, TARGETS, TARGETS, params=params)
    card = render_card(result, ["en", "fr"])
    sections = dict(section.split("\n", 1) for section in card.split("\n## "))
    assert "Source language: en. Target language: fr." in card
    assert "- train.tsv: \\<b\\>Ada" in sections["Training data"]
    assert "held.tsv" not in sections["Training data"]
    assert "- held.tsv (test)" in sections["Held-out data"]
    assert result.hashes["weights"] in sections["Scores on the test set"]
    assert "secret" not in card and "private" not in card
