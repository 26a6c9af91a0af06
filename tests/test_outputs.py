import pytest

from pleura.errors import PleuraError
from pleura.outputs import write_files, written_whole


def test_existing_work_is_replaced_only_by_force(tmp_path):
    path = tmp_path / "new" / "result.csv"
    write_files({path: b"first"}, force=False)
    with pytest.raises(PleuraError, match="--force"):
        write_files({path: b"second"}, force=False)
    assert path.read_bytes() == b"first"
    write_files({path: b"second"}, force=True)
    assert path.read_bytes() == b"second"


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path, stop):
    path = tmp_path / "result.csv"
    path.write_bytes(b"old")
    with pytest.raises((KeyboardInterrupt, PleuraError)), written_whole(path, force=True) as draft:
        draft.write_bytes(b"half")
        raise stop
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [(path.name, b"old")]


def test_files_that_belong_together_appear_together_or_not_at_all(tmp_path):
    (tmp_path / "b").write_bytes(b"old")
    with pytest.raises(PleuraError):
        write_files({tmp_path / "a": b"new", tmp_path / "b": b"new"}, force=False)
    assert [file.name for file in tmp_path.iterdir()] == ["b"]
