import pytest


@pytest.fixture
def folder(tmp_path):
    """Loading a cohort opens no scan, so empty files do."""
    (tmp_path / "clips").mkdir()
    for name in "abcd":
        (tmp_path / "clips" / f"{name}.mp4").touch()
    return tmp_path


@pytest.fixture
def manifest(folder):
    def write(text, encoding="utf-8", name="manifest.csv"):
        (folder / name).write_bytes(text.encode(encoding))
        return folder / name

    return write
