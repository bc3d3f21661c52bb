"""`dragoman serve` and LibreTranslate's API, over real sockets on loopback."""

import http.client
import json
import random
import re
import signal
import tempfile
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
import requests
from libretranslatepy import LibreTranslateAPI
from serving_support import FORMAT_1_DIRECTORY, SOURCES, copy_model, serve_models
from support import read_until, run_command, start_process, wait_until

from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_json, write_text
from dragoman.serving import downloads
from dragoman.serving.middleware import MAX_BODY_BYTES
from dragoman.serving.served_models import Scores, ServedModel, load_models, select_model
from dragoman.serving.texts import MAX_LINES

LANGUAGES = {"source": "en", "target": "fr"}
LINE = SOURCES[0]
BOOK = "\n".join(f"{first} {second}" for first in SOURCES[:20] for second in SOURCES)


@pytest.fixture(scope="module")
def models(trained_models_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("served")
    return load_models(
        [
            copy_model(trained_models_directory / name, directory / name, languages=["en", "fr"])
            for name in ("transformer", "gru")
        ]
    )


@pytest.fixture(scope="module")
def server(models):
    with serve_models(models, ["MT.example"]) as url_and_scheduler:
        yield url_and_scheduler


@pytest.fixture
def url(server):
    return server[0]


@pytest.fixture
def translator(models):
    return models[0].translator


def post_text(url, q, **parameters):
    response = requests.post(f"{url}/translate", json={"q": q, **LANGUAGES, **parameters})
    assert response.ok, response.text
    return response.json()


def post_file(url, name, content):
    return requests.post(f"{url}/translate_file", data=LANGUAGES, files={"file": (name, content)})


def open_connection(url):
    return closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60))


def test_libretranslate_client_translates_and_lists_languages(url, translator):
    client = LibreTranslateAPI(url, api_key="ignored")
    assert [client.translate(LINE, "en", "fr")] == translator.translate([LINE])
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["fr"]},
        {"code": "fr", "name": "French", "targets": []},
    ]
    with pytest.raises(urllib.error.HTTPError) as error:
        client.translate(LINE, "fr", "en")
    assert json.load(error.value) == {"error": "fr to en is not supported; available: en to fr"}


def test_model_with_unknown_languages_accepts_any_codes():
    models = load_models([FORMAT_1_DIRECTORY / "transformer"] * 2)
    assert [model.name for model in models] == ["transformer", "transformer-2"]
    with serve_models(models) as (url, _):
        client = LibreTranslateAPI(url)
        assert client.languages() == [
            {"code": "und", "name": "Unknown language", "targets": ["und"]}
        ]
        for codes in (("und", "und"), ("auto", "wo"), ("en", "fr")):
            assert [client.translate(LINE, *codes)] == models[0].translator.translate([LINE])
        assert post_file(url, "a.txt", LINE).json()["filename"] == "a.translated.txt"


def test_select_model_prefers_closest_languages():
    pairs = [(None, None), ("en", "fr"), ("en", "fr-ca"), ("de", "fr"), ("en", None)]
    models = [ServedModel(str(pair), None, Scores(languages=pair), None) for pair in pairs]
    for codes, expected in {
        ("en", "fr"): ("en", "fr"),
        ("EN-us", "fr-BE"): ("en", "fr"),
        ("auto", "fr_CA"): ("en", "fr-ca"),
        ("en", "wo"): ("en", None),
        ("es", "wo"): (None, None),
    }.items():
        assert select_model(models, None, *codes).scores.languages == expected
    with pytest.raises(DragomanError, match="does not detect languages; set source to de or en"):
        select_model(models, None, "auto", "fr")


def test_body_encodings_give_equal_results(url, translator):
    fields = {"q": "We like the garden, 5 € + 東京.", "tag": "loud", **LANGUAGES}
    unescaped_form = "&".join(f"{key}={value}" for key, value in fields.items()).replace("+", "%2B")
    json_header = {"content-type": "application/json; charset=utf-8"}
    (expected,) = translator.translate([fields["q"]], tag="loud")
    for options in (
        {"json": fields | {"format": None, "api_key": ""}},
        {"data": json.dumps(fields).encode("utf-8-sig"), "headers": json_header},
        {"data": fields},
        {"data": unescaped_form.encode()},  # as `curl -d` sends it
        {"files": {key: (None, value) for key, value in fields.items()}},
    ):
        assert requests.post(f"{url}/translate", **options).json() == {"translatedText": expected}


def test_list_alternatives_and_auto_source(url, translator):
    lines = [*SOURCES[:2], ""]
    n_best_lists = [[text for text, _ in n_best] for n_best in translator.n_best(lines, 3)]
    language = {"confidence": 0, "language": "en"}
    assert len(n_best_lists[0]) == 3
    assert post_text(url, lines, source="auto", alternatives=2) == {
        "translatedText": [texts[0] for texts in n_best_lists],
        "alternatives": [texts[1:] for texts in n_best_lists],
        "detectedLanguage": [language] * 3,
    }
    assert post_text(url, LINE, source="auto", alternatives="2") == {
        "translatedText": n_best_lists[0][0],
        "alternatives": n_best_lists[0][1:],
        "detectedLanguage": language,
    }


def test_random_texts_keep_line_breaks_and_match_translator(url, translator):
    rng = random.Random(0)
    fragments = [*SOURCES[:9], "", "  ", "- ", '"', "<b>", "12:30", "مرحبا", "\u2028", "\0"]
    for _ in range(15):
        lines = [" ".join(rng.choices(fragments, k=rng.randint(1, 4))) for _ in range(4)]
        line_break, expected = rng.choice(["\n", "\r\n", "\r"]), translator.translate(lines)
        text = line_break.join(lines)
        assert post_text(url, text)["translatedText"] == line_break.join(expected)
        page_result = requests.post(f"{url}/sentences", json={"q": text, **LANGUAGES}).json()
        assert [line["text"] for line in page_result["lines"]] == expected


def test_html_format_preserves_markup(url, translator):
    (expected,) = translator.translate([LINE])
    template = '<p class="é">{}</p><script>The cat.</script>'
    result = post_text(url, [template.format(LINE)], format="html", alternatives=1)
    assert result == {"translatedText": [template.format(expected)], "alternatives": [[]]}
    declared = post_text(url, '<meta charset="latin1"><p class="é">', format="html")
    assert 'class="é"' in declared["translatedText"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"q": None}, "missing parameter q in the JSON body"),
        ({"target": None}, "missing parameter target"),
        ({"q": ["a", 1]}, "parameter q must be a string or a list of strings"),
        ({"q": "\ud800"}, "the JSON body is invalid"),
        ({"q": "a" * 1_000_001}, "a line exceeds the limit of 1,000,000 characters"),
        ({"format": "pdf"}, "parameter format should be 'text' or 'html'"),
        ({"alternatives": 11}, "parameter alternatives should be less than or equal to 10"),
        ({"model": "lstm"}, "unknown model 'lstm': the server has transformer, gru"),
        ({"tag": "quiet"}, "unknown tag 'quiet': this model has plain, loud"),
    ],
)
def test_invalid_parameter_error_names_cause(url, changes, message):
    response = requests.post(f"{url}/translate", json={"q": LINE, **LANGUAGES, **changes})
    assert response.status_code == 400 and response.json()["error"].startswith(message)


@pytest.mark.parametrize(
    ("path", "content_type", "body", "status", "message"),
    [
        ("translate", "application/json", b"[1]", 400, "the JSON body must be an object"),
        ("translate", "application/json", b"[" * 10**5, 400, "the JSON body is invalid"),
        ("translate", "", b"q=caf%E9", 400, "the form body is not UTF-8"),
        ("translate", "multipart/form-data", b"q", 400, "the form body is invalid"),
        ("translate_file", "", b"file=a.txt", 400, "parameter file must be one file"),
        ("translate", "", b"model=gru&q=" + b"\n" * MAX_LINES, 413, "parameter q exceeds"),
        ("languages", "", b"", 405, "POST /languages: Method Not Allowed"),
        ("docs", "", b"", 404, "POST /docs: Not Found"),
    ],
    ids=range(8),
)
def test_invalid_request_error_names_cause(url, path, content_type, body, status, message):
    response = requests.post(f"{url}/{path}", body, headers={"content-type": content_type})
    assert response.status_code == status and response.json()["error"].startswith(message)


def test_file_download_equals_translate_file(url, translator, tmp_path):
    path = tmp_path / "café.srt"
    write_text(path, f"1\n00:00:01,000 --> 00:00:02,000\n{LINE}\n\n")
    translator.translate_file(path, tmp_path / "expected.srt")
    file_url = post_file(url, f"../{path.name}", path.read_bytes()).json()["translatedFileUrl"]
    assert re.fullmatch(rf"{url}/download_file/[\w-]{{43}}", file_url)
    download = requests.get(file_url)
    assert download.content == (tmp_path / "expected.srt").read_bytes() != path.read_bytes()
    disposition = download.headers["content-disposition"]
    assert disposition == "attachment; filename*=UTF-8''caf%C3%A9.fr.srt"

    refusal = post_file(url, "paper.pdf", b"%PDF-1.7\n\0\xff")
    assert refusal.status_code == 400 and "paper.pdf" in refusal.json()["error"]
    refusal = post_file(url, "notes.txt", "café".encode("cp1252"))
    assert refusal.json()["error"].endswith("line 1 is not utf-8; save the file as UTF-8")
    assert post_file(url, "notes.txt", "\n" * MAX_LINES).status_code == 413


def test_large_file_is_translated_without_temporary_file(url, translator, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    template = f"<!--{'x' * 2_000_000}--><p>{{}}</p>"
    result = post_file(url, "a.html", template.format(LINE)).json()
    expected = template.format(*translator.translate([LINE]))
    assert requests.get(result["translatedFileUrl"]).text == expected
    assert post_file(url, "a.xlf", template).json()["error"].startswith("a.xlf: ")


def test_disconnection_kills_parser_process(server):
    url, scheduler = server
    other_children = set(psutil.Process().children())
    with open_connection(url) as connection:
        connection.request("POST", "/translate", f"model=gru&format=html&q={BOOK}".encode())
        wait_until(lambda: any(job.on_cancel for job in scheduler.jobs))
        (child,) = set(psutil.Process().children()) - other_children
    wait_until(lambda: not scheduler.jobs)
    assert not child.is_running()


def test_downloads_expire_and_have_total_limit(url, monkeypatch):
    monkeypatch.setattr(downloads, "RETENTION_SECONDS", 0)
    file_url = post_file(url, "a.txt", LINE).json()["translatedFileUrl"]
    wait_until(lambda: requests.get(file_url).status_code == 404)
    monkeypatch.setattr(downloads, "MAX_TOTAL_BYTES", 5)
    refusal = post_file(url, "a.txt", LINE)
    assert refusal.status_code == 429 and "limit of 5 bytes" in refusal.json()["error"]


@pytest.mark.parametrize("has_content_length", [True, False])
def test_oversized_request_is_refused_before_it_ends(url, has_content_length):
    size = MAX_BODY_BYTES + 1
    with open_connection(url) as connection:
        connection.putrequest("POST", "/translate")
        if has_content_length:
            connection.putheader("Content-Length", size)
            connection.endheaders()
        else:
            connection.putheader("Transfer-Encoding", "chunked")
            connection.endheaders(f"{size:x}\r\n{'a' * size}\r\n".encode())
        response = connection.getresponse()
        assert response.status == 413
        assert "limit of 10,000,000 bytes" in json.load(response)["error"]


def test_client_that_reads_after_sending_receives_size_error(url):
    with pytest.raises(urllib.error.HTTPError, match="413"):
        LibreTranslateAPI(url).translate("a" * 2 * MAX_BODY_BYTES, "en", "fr")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 200),
        ({"host": "mt.example", "origin": "https://mt.example"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "localhost:1", "origin": "http://localhost:2"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"host": "rebound.example", "origin": "http://rebound.example"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"host": "["}, 403),
    ],
)
def test_other_origins_and_hosts_are_refused(url, headers, status):
    for response in (
        requests.post(f"{url}/translate", {"q": LINE, **LANGUAGES}, headers=headers),
        requests.get(f"{url}/languages", headers=headers),
    ):
        assert response.status_code == status
        assert "access-control-allow-origin" not in response.headers


def test_50_concurrent_clients_get_translator_results(url, models):
    def run_client(index):
        rng, model = random.Random(index), models[index % 2]
        lines, tag = (
            rng.sample(SOURCES, rng.choice([1, 1, 1, 3, 20])),
            rng.choice(["plain", "loud"]),
        )
        return model, lines, tag, post_text(url, lines, model=model.name, tag=tag)

    with ThreadPoolExecutor(50) as executor:
        results = list(executor.map(run_client, range(50)))
    for model, lines, tag, result in results:
        assert result["translatedText"] == model.translator.translate(lines, tag=tag)


@pytest.mark.parametrize("model", ["transformer", "gru"])
def test_line_overtakes_book_and_disconnection_cancels_it(server, model):
    url, scheduler = server
    with open_connection(url) as connection:
        body = json.dumps({"q": BOOK, "model": model})
        connection.request("POST", "/translate", body, {"content-type": "application/json"})
        wait_until(lambda: any(job.search for job in scheduler.jobs))
        (book_job,) = scheduler.jobs
        assert post_text(url, LINE, model=model)["translatedText"]
        assert scheduler.jobs == [book_job] and not book_job.is_cancelled
    wait_until(lambda: book_job.is_cancelled)
    last_slice_index = book_job.last_slice_index
    wait_until(lambda: not scheduler.jobs)
    assert book_job.last_slice_index == last_slice_index


def test_internal_error_does_not_log_text(url, translator, monkeypatch, capfd):
    monkeypatch.setattr(translator.engine, "search", lambda *_: {}[LINE])
    response = requests.post(f"{url}/translate", json={"q": LINE, **LANGUAGES})
    assert response.status_code == 500 and "KeyError" in response.json()["error"]
    log = capfd.readouterr().err
    assert "internal error: KeyError" in log and LINE not in log


def test_command_serves_project_without_logging_and_stops_on_interrupt(tmp_path):
    assert "no trained model" in run_command("dragoman", "serve", cwd=tmp_path, succeeds=False)
    for name, score in (("a", 10), ("b", 20)):
        copy_model(FORMAT_1_DIRECTORY / "transformer", tmp_path / "data" / "models" / name)
        write_json(tmp_path / "metrics" / f"{name}.json", {"validation": {"chrf_pp": score}})
    write_text(tmp_path / "terms.tsv", "source\ttarget\ngarden\tpotager\n")
    write_text(tmp_path / "memory.tsv", "source\ttarget\nGood night.\tDors bien.\n")
    options = ["--glossary", "terms.tsv", "--translation-memory", "memory.tsv"]
    with start_process("dragoman", "serve", "--port", 0, *options, cwd=tmp_path) as process:
        output = read_until(process, "serving on")
        assert [line.split(":")[0] for line in output.splitlines()[:2]] == ["b", "a"], output
        url, port = re.search(r"http://127\.0\.0\.1:(\d+)", output).group(0, 1)
        first, second = post_text(url, ["We like the garden.", "Good night."])["translatedText"]
        assert "potager" in first and second == "Dors bien."
        error = run_command("dragoman", "serve", "--port", port, cwd=tmp_path, succeeds=False)
        assert f"cannot listen on --host 127.0.0.1 --port {port}: Address already in use" in error

        with open_connection(url) as connection:
            connection.request("POST", "/translate", f"model=b&q={BOOK}".encode())
            post_text(url, LINE)
            process.send_signal(signal.SIGINT)
            assert connection.getresponse().status == 503
        assert (process.stdout.read(), process.wait()) == ("", 130)
