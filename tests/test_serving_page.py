"""The page of `dragoman serve`, in a real browser."""

import http.server
import threading

import pytest
from playwright.sync_api import expect
from serving_support import FORMAT_1_DIRECTORY, SOURCES, copy_model, serve_models
from test_report import ARABIC, MARKUP, browser  # noqa: F401

from dragoman.runtime.files import write_text
from dragoman.serving.page import STATIC_DIRECTORY
from dragoman.serving.served_models import load_models
from dragoman.translation.quality import FLAGS

expect.set_options(timeout=60_000)
TEXT = " ".join(SOURCES[:2])


@pytest.fixture(scope="module")
def models(trained_models_directory, tmp_path_factory):
    """A model with tags, scores and markup in its name and card, and one with none of these."""
    directory = tmp_path_factory.mktemp("page")
    scores = {"languages": ["en", "fr"], "bleu": 45.04, "chrf_pp": 61.5, "sentences": 4629}
    scored = copy_model(trained_models_directory / "transformer", directory / '<i a="b">', **scores)
    write_text(scored / "README.md", f"## Limitations\n\n{MARKUP} [a](/b) ![c](/d)\n")
    bare = copy_model(FORMAT_1_DIRECTORY / "gru", directory / "gru")
    for name in ("README.md", "scores.json"):
        (bare / name).unlink()
    write_text(directory / "memory.tsv", f"source\ttarget\nAli saw the cat.\t{ARABIC}\n")
    return load_models([scored, bare], translation_memory=directory / "memory.tsv")


@pytest.fixture(scope="module")
def url(models):
    with serve_models(models) as (url, _):
        yield url


@pytest.fixture
def page(browser, url):  # noqa: F811
    """The page. After the test, assert that it had no script error and used no other server."""
    with browser.new_context() as context:
        page, requested_urls, errors = context.new_page(), [], []
        page.on("request", lambda request: requested_urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda log: "Security Policy" in log.text and errors.append(log.text))
        page.goto(url)
        yield page
    assert not errors
    assert all(other.removeprefix("blob:").startswith(url) for other in requested_urls)


def expect_translations(page, models, text, tag=None):
    for model, output in zip(models, page.locator(".translation").all(), strict=True):
        model_tag = tag if tag in model.translator.tags else None
        expect(output).to_have_text(model.translator.translate([text], tag=model_tag)[0])


def test_keyboard_translates_and_shows_alternatives(page, models):
    page.keyboard.type(TEXT)
    expect_translations(page, models, TEXT)
    first, second = (panel.bounding_box() for panel in page.locator(".model").all())
    assert first["y"] == second["y"] and first["x"] < second["x"]

    for key in ("Tab", "Tab", "Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    details = page.locator(".details").first
    expect(details).to_contain_text(SOURCES[1])
    _, *alternatives = models[0].translator.n_best([SOURCES[1]], 4)[0]
    expect(details.locator(".alternatives li")).to_have_text([text for text, _ in alternatives])
    page.keyboard.press("Escape")
    expect(details).to_be_hidden()

    page.select_option("#tag", "loud")
    expect_translations(page, models, TEXT, "loud")
    expect(page.locator(".status").last).to_contain_text("does not have the selected tag")


def test_only_uncertain_sentence_is_marked_and_explained(page, models):
    unsure, flagged = "Go.", "Incomprehensibilities notwithstanding, counterrevolutionaries won."
    records = models[1].translator.translate_records([unsure, flagged])
    assert records[0].confidence < 0.4 and [bool(record.flags) for record in records] == [0, 1]
    page.fill("#source", f"Ali saw the cat. {unsure}\n{flagged}")
    panel = page.locator(".model").last
    expect(panel.locator(".sentence")).to_have_class(["sentence", *["sentence uncertain"] * 2])
    panel.locator(".uncertain").first.click()
    expect(panel.locator(".reasons")).to_have_text("The model is unsure of its choice of words.")
    panel.locator(".uncertain").last.click()
    expect(panel.locator(".reasons li")).to_have_count(len(records[1].flags))
    expect(panel.locator(".reasons")).to_contain_text("The translation ")
    panel.locator(".sentence").first.click()
    expect(panel.locator(".details")).to_contain_text("from the translation memory")


def test_script_explains_every_flag():
    script = (STATIC_DIRECTORY / "page.js").read_text("utf-8")
    assert [flag for flag in FLAGS if f"  {flag}: " not in script] == []


def test_text_is_escaped_and_fits_phone_in_both_directions(page):
    page.set_viewport_size({"width": 320, "height": 640})
    page.fill("#source", f"Ali saw the cat.\n{MARKUP}\nhttps://example.org/{'a' * 200}")
    lines = page.locator(".translation").first.locator("p")
    expect(lines.first).to_have_text(ARABIC)
    assert [line.get_attribute("dir") for line in lines.all()] == ["rtl", "ltr", "ltr"]
    expect(lines.nth(1)).to_contain_text('<b id="injected">')
    lines.nth(1).locator(".sentence").first.click()
    expect(page.locator(".details").first).to_contain_text('<b id="injected">')
    expect(page.locator("#name-1")).to_have_text('<i a="b">')
    assert page.locator("#injected, i, body script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.fill("#source", ARABIC)
    expect(page.locator("#source")).to_have_attribute("dir", "rtl")


def test_card_opens_with_one_click(page):
    page.locator(".open-card").first.click()
    dialog = page.locator("dialog[open]")
    for text in ("English → French", "chrF++61.5", "BLEU45.0", "4,629", "Limitations", MARKUP):
        expect(dialog).to_contain_text(text)
    assert dialog.locator("a, img").count() == 0
    page.keyboard.press("Escape")
    page.locator(".open-card").last.click()
    for text in ("Languages not recorded", "no model card and no scores", "at most 23 tokens"):
        expect(dialog).to_contain_text(text)


def test_dropped_file_is_translated_and_downloaded(page, models):
    create_transfer = """([name, text]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], name));
        return transfer;
    }"""
    transfer = page.evaluate_handle(create_transfer, ["<i>é.md", f"# {SOURCES[0]}\n"])
    page.dispatch_event("#source", "drop", {"dataTransfer": transfer})
    page.get_by_role("button", name="Translate with this model").click()
    for index, (model, suffix) in enumerate(zip(models, ("fr", "translated"), strict=True)):
        with page.expect_download() as download:
            page.locator(".model").nth(index).locator(".download").click()
        assert download.value.suggested_filename.endswith(f"é.{suffix}.md")
        (expected,) = model.translator.translate(SOURCES[:1])
        assert download.value.path().read_text("utf-8") == f"# {expected}\n"
    assert page.locator("i").count() == 0

    with page.expect_file_chooser() as chooser:
        page.press("#choose-file", "Enter")
    chooser.value.set_files({"name": "a.pdf", "mimeType": "a/b", "buffer": b"%PDF-1.7\n\0\xff"})
    expect(page.locator(".file-result .error")).to_contain_text("a.pdf")


def test_page_on_other_origin_cannot_post_form_but_can_link(browser, url, tmp_path):  # noqa: F811
    write_text(
        tmp_path / "index.html",
        f'<a href="{url}">link</a><form method="post" action="{url}/translate">'
        '<input name="q" value="Hi"><input name="model" value="gru"><button>send</button></form>',
    )

    def create_handler(*arguments):
        return http.server.SimpleHTTPRequestHandler(*arguments, directory=tmp_path)

    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), create_handler) as other_server,
        browser.new_context() as context,
    ):
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        page = context.new_page()
        for selector, status in (("button", 403), ("a", 200)):
            page.goto(f"http://127.0.0.1:{other_server.server_port}")
            with page.expect_response(lambda response: response.url.startswith(url)) as response:
                page.click(selector)
            assert response.value.status == status
        other_server.shutdown()
