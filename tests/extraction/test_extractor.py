import shutil

import numpy as np
import pytest

from pleura.cohorts.loading import load_inputs
from pleura.extraction.extractor import Extractor
from pleura.recipes.dtcwt_lda import DtcwtLda
from pleura.runner import Runner


@pytest.fixture
def extract(tmp_path, monkeypatch, quick):
    """Extract one file, and tell whether the recipe had to run."""
    monkeypatch.setenv("PLEURA_CACHE_DIR", str(tmp_path / "cache"))
    runs, original = [], DtcwtLda.extract
    monkeypatch.setattr(DtcwtLda, "extract", lambda *given: runs.append(1) or original(*given))

    def extract(path, cache=True, **settings):
        runs.clear()
        entries = load_inputs(path).entries
        (outcome,) = Extractor(DtcwtLda(**quick | settings)).extract_each(
            entries, Runner(cache=cache)
        )
        return outcome.values, bool(runs)

    return extract


def test_the_cache_follows_content_and_settings_not_names(extract, synthetic_manifest, tmp_path):
    first, second = (entry.path for entry in load_inputs(synthetic_manifest).entries[:2])
    values, ran = extract(first)
    assert ran
    copy = shutil.copy(first, tmp_path / "copy.mp4")
    again, ran = extract(copy, features=2)
    assert not ran and np.array_equal(values, again)
    assert extract(copy, margin=3)[1]
    assert extract(copy, cache=False)[1]
    shutil.copy(second, copy)
    assert not np.array_equal(extract(copy)[0], values)


def test_a_damaged_cache_entry_is_computed_again(extract, synthetic_manifest, tmp_path):
    path = load_inputs(synthetic_manifest).entries[0].path
    values, _ = extract(path)
    (stored,) = (tmp_path / "cache").rglob("*.npz")
    stored.write_bytes(stored.read_bytes()[:500])
    again, ran = extract(path)
    assert ran and np.array_equal(values, again)


def test_no_cache_writes_nothing(extract, synthetic_manifest, tmp_path):
    extract(load_inputs(synthetic_manifest).entries[0].path, cache=False)
    assert not (tmp_path / "cache").exists()
