import gc
import json
import os
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pleura
from pleura import cache
from pleura.cache import Cache
from pleura.recipes.kurtosis_entropy import KurtosisEntropy

ARRAYS = {"values": np.zeros(10_000, np.uint8)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "cache").mkdir(mode=0o755)
    monkeypatch.setenv("PLEURA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_it_stays_within_its_limit_and_keeps_what_was_used_last(folder, monkeypatch):
    monkeypatch.setenv("PLEURA_CACHE_GB", "0.0001")
    kind = Cache("kind")
    for number in range(40):
        kind.store(str(number), ARRAYS)
        for path in folder.glob(f"*/{number}.npz"):
            os.utime(path, (number, number))
        assert kind.load("0") is not None
        assert sum(file.size for file in cache.stored()) <= 100_000
    assert kind.load("1") is None and kind.load("38") is not None


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_others_cannot_read_it_even_in_an_open_folder(folder):
    Cache("kind").store("key", ARRAYS)
    assert [stat.S_IMODE(kind.stat().st_mode) for kind in folder.iterdir()] == [0o700]


def test_the_command_shows_it_and_clears_nothing_but_its_own(folder, run):
    Cache("kind").store("key", ARRAYS)
    (folder / "thesis").mkdir()
    others = [folder / "notes.npz", folder / "thesis" / "results.npz"]
    for path in others:
        path.write_text("mine")
    assert json.loads(run("cache", "--json").out)["files"] == 1
    assert "0 files" in run("cache", "--clear").out
    assert Cache("kind").load("key") is None and all(path.exists() for path in others)


def test_what_another_run_has_just_deleted_counts_towards_a_trim(monkeypatch):
    for number in range(4):
        Cache("kind").store(str(number), ARRAYS)
    files = sorted(cache.stored())
    monkeypatch.setattr(cache, "stored", lambda: files)
    for _ in range(2):
        cache.trim(0, 3 * files[0].size)
    assert [Path(file.path).exists() for file in files] == [False, True, True, True]


def test_a_networks_pictures_are_taken_though_the_cache_cannot_be_made(
    film_manifest, folder, monkeypatch
):
    (folder / "file").touch()
    monkeypatch.setenv("PLEURA_CACHE_DIR", str(folder / "file" / "cache"))
    pytest.importorskip("torch")
    recipe = "wavelet-cnn:side=32,backbone=test_resnet,weights=random,method=svm,calibrate=false"
    result = pleura.evaluate(film_manifest, recipe, folds=2, jobs=1)
    assert len(result.predictions) == 30


def test_a_mistyped_limit_is_told(run, film_manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("PLEURA_CACHE_GB", "ten")
    done = run("features", film_manifest, "-o", tmp_path / "f.csv")
    assert done.status == 2 and "PLEURA_CACHE_GB" in done.err


def test_runs_at_once_read_only_whole_entries_while_it_is_trimmed(monkeypatch):
    monkeypatch.setenv("PLEURA_CACHE_GB", "0.001")
    script = """
import numpy as np
from pleura.cache import Cache
cache, hits = Cache("kind"), 0
for key in np.random.default_rng().integers(12, size=400).tolist():
    if found := cache.load(str(key)):
        hits += 1
        assert found["values"].tolist() == [key] * 15_000
    cache.store(str(key), {"values": np.full(15_000, key)})
assert 0 < hits < 400
"""
    runs = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [process.wait() for process in runs] == [0, 0]


def test_threads_read_at_once_though_collections_interrupt_them():
    cache, thresholds = Cache("kind"), gc.get_threshold()
    cache.store("key", ARRAYS)

    def load(depth):
        return load(depth - 1) if depth else cache.load("key")

    gc.callbacks.append(lambda *_: time.sleep(1e-5))  # As a finalizer that waits would.
    gc.set_threshold(5, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(load, [*range(100)] * 4))
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()


def test_a_stopped_run_goes_on_from_where_it_was(film_manifest, monkeypatch):
    extract, calls = KurtosisEntropy.extract, []

    def stopping_at_20(recipe, view):
        if len(calls) == 20 and stops:
            raise KeyboardInterrupt
        calls.append(1)
        return extract(recipe, view)

    monkeypatch.setattr(KurtosisEntropy, "extract", stopping_at_20)
    stops = True
    with pytest.raises(KeyboardInterrupt):
        pleura.extract_features(film_manifest, "kurtosis-entropy", jobs=1)
    stops = False
    assert len(pleura.extract_features(film_manifest, "kurtosis-entropy")) == len(calls) == 30
