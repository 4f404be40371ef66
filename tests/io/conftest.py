import pytest

from specfast.io.text import parsers, scanner, stream


@pytest.fixture(params=["compiled", "line by line", "short blocks"])
def write_file(request, tmp_path, monkeypatch):
    """Write a file, to be read by each parser and in short blocks."""
    if request.param == "line by line":
        monkeypatch.setattr(parsers, "parse_compiled", lambda _: None)
    if request.param == "short blocks":
        monkeypatch.setattr(stream, "BLOCK_BYTES", 64)
        monkeypatch.setattr(scanner, "SAMPLE_CHARACTERS", 100)
        monkeypatch.setattr(parsers, "BATCH_BYTES", 20)

    def write_content(content, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content
