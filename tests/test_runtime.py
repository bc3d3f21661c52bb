import codecs
import random
from threading import Event, Thread

import pytest
import torch

from dragoman.runtime import cpu
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import open_atomic, read_lines, write_lines
from dragoman.runtime.thread_pool import create_thread_pool, get_worker_count
from dragoman.runtime.yaml_files import read_yaml


def test_open_atomic_keeps_previous_content_on_error(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"previous")
    with pytest.raises(OSError, match="disk full"), open_atomic(path) as file:
        file.write(b"incomplete")
        raise OSError("disk full")
    assert path.read_bytes() == b"previous" and list(tmp_path.iterdir()) == [path]


def test_read_lines_inverts_write_lines(tmp_path):
    rng = random.Random(0)
    lines = ["".join(rng.choices("a é\t\x0c\x85\u2028", k=rng.randrange(4))) for _ in range(200)]
    write_lines(tmp_path / "lines", lines)
    assert read_lines(tmp_path / "lines") == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_yaml_parses_yaml_1_2_in_unicode_encodings(tmp_path, encoding):
    path = tmp_path / "params.yaml"
    path.write_bytes(codecs.encode("language: no\r\nrate: 1e-05\r\ntag: é\r\n", encoding))
    assert read_yaml(path) == {"language": "no", "rate": 1e-5, "tag": "é"}


def test_read_yaml_names_file_with_invalid_encoding(tmp_path):
    (tmp_path / "params.yaml").write_text("tag: é\n", encoding="cp1252")
    with pytest.raises(DragomanError, match=r"params\.yaml is not valid YAML: .*position 5"):
        read_yaml(tmp_path / "params.yaml")


def test_thread_pool_divides_and_restores_torch_threads():
    original_count = torch.get_num_threads()
    torch.set_num_threads(6)
    try:
        assert [get_worker_count(count) for count in (0, 2, 3, 100)] == [1, 2, 3, 3]
        with create_thread_pool(3) as parallel_map:
            results = list(parallel_map(lambda index: (index, torch.get_num_threads()), range(9)))
        assert results == [(index, 2) for index in range(9)] and torch.get_num_threads() == 6
    finally:
        torch.set_num_threads(original_count)


def test_acquire_cpu_locks_blocks_only_when_cores_are_exhausted(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu, "get_core_count", lambda: 3)
    acquired = Event()

    def acquire_two_cores():
        with cpu.acquire_cpu_locks(2, tmp_path):
            acquired.set()

    thread = Thread(target=acquire_two_cores)
    with cpu.acquire_cpu_locks(1, tmp_path):
        with cpu.acquire_cpu_locks(1, tmp_path):
            thread.start()
            assert not acquired.wait(0.2)
        assert acquired.wait(60)
    thread.join()
