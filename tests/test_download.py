"""Downloads, against a real HTTP server on loopback."""

import gzip
import hashlib
import ssl
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple

import pytest

from dragoman.corpus.config import CorpusConfig, CorpusFileConfig
from dragoman.corpus.download import download_corpus
from dragoman.runtime.errors import DragomanError

CONTENT = b"cat\tchat\n" * 1000
GZIP_CONTENT = gzip.compress(CONTENT)
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()


class Response(NamedTuple):
    status: int = 200
    is_truncated: bool = False
    is_gzip_encoded: bool = False


@pytest.fixture(autouse=True)
def unset_mirror_and_proxy(monkeypatch):
    monkeypatch.delenv("DRAGOMAN_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextmanager
def serve_responses(responses, name="my%20pairs.tsv?v=1", tls_context=None):
    """Yield the URL of a server that pops one of `responses` for each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            response = responses.pop(0)
            body = GZIP_CONTENT if response.is_gzip_encoded else CONTENT
            self.send_response(response.status)
            self.send_header("Content-Length", str(len(body)))
            if response.is_gzip_encoded:
                self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(body[:100] if response.is_truncated else body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}/{name}"
        finally:
            server.shutdown()


def fetch_content(directory, location, checksum=CHECKSUM):
    parts = [CorpusFileConfig(path=location, sha256=checksum)]
    corpus = CorpusConfig(parts=parts, folder=str(directory / "corpora"), reverse=False)
    download_corpus(corpus, directory / "raw", directory / "cache")
    return next((directory / "raw").glob("*/*")).read_bytes()


def test_transient_failures_are_retried_and_result_is_cached(tmp_path):
    responses = [Response(503), Response(is_truncated=True), Response()]
    with serve_responses(responses) as url:
        assert fetch_content(tmp_path, url) == fetch_content(tmp_path, url) == CONTENT
    assert not responses


def test_client_error_is_not_retried_and_leaves_no_file(tmp_path):
    responses = [Response(is_truncated=True), Response(404), Response()]
    with serve_responses(responses) as url, pytest.raises(DragomanError, match="404"):
        fetch_content(tmp_path, url)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("checksum", ["0" * 64, None])
def test_wrong_or_missing_checksum_reports_actual_one(tmp_path, checksum):
    with serve_responses([Response()]) as url, pytest.raises(DragomanError, match=CHECKSUM):
        fetch_content(tmp_path, url, checksum)
    assert not (tmp_path / "raw").exists()


@pytest.mark.parametrize("name", ["pairs.tsv", "pairs.tsv.gz"])
def test_content_encoding_is_decoded_unless_file_is_gzip(tmp_path, name):
    expected = GZIP_CONTENT if name.endswith(".gz") else CONTENT
    with serve_responses([Response(is_gzip_encoded=True)], name) as url:
        assert fetch_content(tmp_path, url, hashlib.sha256(expected).hexdigest()) == expected


def test_certificate_error_is_named(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    command += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with serve_responses([Response()], tls_context=context) as url:
        with pytest.raises(DragomanError, match=r"certificate verify failed.*REQUESTS_CA_BUNDLE"):
            fetch_content(tmp_path, url)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        assert fetch_content(tmp_path, url) == CONTENT


def test_connection_error_names_cache_path(tmp_path):
    with serve_responses([]) as url:
        pass
    with pytest.raises(DragomanError, match=r"no connection.*DRAGOMAN_MIRROR") as failure:
        fetch_content(tmp_path, url)
    cache_path = str(failure.value).split("save it as ")[1].split(", or in")[0]
    (tmp_path / cache_path).write_bytes(CONTENT)
    assert fetch_content(tmp_path, url) == CONTENT


def test_mirror_replaces_network(tmp_path, monkeypatch):
    mirror_directory, responses = tmp_path / "mirror", [Response()]
    (mirror_directory / "other").mkdir(parents=True)
    monkeypatch.setenv("DRAGOMAN_MIRROR", str(mirror_directory))
    with serve_responses(responses) as url:
        with pytest.raises(DragomanError, match="not in DRAGOMAN_MIRROR"):
            fetch_content(tmp_path, url)
        (mirror_directory / "my pairs.tsv").write_bytes(b"other content")
        with pytest.raises(DragomanError, match=f"expects {CHECKSUM}"):
            fetch_content(tmp_path, url)
        (mirror_directory / "other" / "my pairs.tsv").write_bytes(CONTENT)
        assert fetch_content(tmp_path, url) == CONTENT
    assert len(responses) == 1


def test_local_path_must_be_inside_corpus_directory(tmp_path):
    (tmp_path / "corpora").mkdir()
    for directory in (tmp_path, tmp_path / "corpora"):
        (directory / "a.tsv").write_bytes(CONTENT)
    assert fetch_content(tmp_path, "a.tsv", None) == CONTENT
    for outside_path in ("../a.tsv", str(tmp_path / "a.tsv")):
        with pytest.raises(DragomanError, match=r"corpus.folder"):
            fetch_content(tmp_path, outside_path)
