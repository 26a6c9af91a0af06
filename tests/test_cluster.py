"""A real scheduler and two worker processes on loopback."""

import json
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import pandas as pd
import pytest

import pleura
from pleura import cluster as dask_side
from pleura.cohorts.cohort import Entry
from pleura.errors import PleuraError
from pleura.extraction.extractor import each_scan
from pleura.models.classifier import ScanClassifier
from pleura.runner import Runner

distributed = pytest.importorskip("distributed")

QUICK = ("--set", "embedding=none", "--no-cache")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, processes = tmp_path_factory.mktemp("cluster"), []
    listed, local = folder / "scheduler.json", ("--host", "127.0.0.1", "--no-dashboard")

    def start(*arguments):
        """In another folder and with a pseudonym key of its own, as on another machine."""
        own = {"PLEURA_PSEUDONYM_KEY": f"key {len(processes)}", "PLEURA_CACHE_DIR": str(folder)}
        command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", listed]
        quiet = subprocess.DEVNULL
        processes.append(subprocess.Popen(command, cwd=folder, env=os.environ | own, stderr=quiet))
        return processes[-1]

    def add_worker():
        return start("worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder)

    try:
        start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        workers = [add_worker(), add_worker()]
        with distributed.Client(scheduler_file=listed, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = json.loads(listed.read_text())["address"]
            yield SimpleNamespace(address=address, client=client, workers=workers, add=add_worker)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_each_command_gives_what_a_local_run_gives(
    cluster, film_manifest, run, tmp_path, monkeypatch
):
    monkeypatch.chdir(film_manifest.parent)
    for name, where in (("local", ()), ("dask", ("--cluster", cluster.address))):
        out = tmp_path / name
        commands = (
            ("features", ".", *QUICK, "-o", out / "f.parquet"),
            ("evaluate", ".", "--recipe", "kurtosis-entropy", "--stress", 2, "-o", out),
            ("train", ".", *QUICK, "--stress", 0, "-o", out / "m.pleura"),
            ("predict", out / "m.pleura", ".", "--no-cache", "-o", out / "p.csv"),
        )
        assert [run(*command, *where).status for command in commands] == [0] * 4
    for name in ("f.parquet", "metrics.json", "predictions.csv", "m.pleura", "p.csv"):
        assert (tmp_path / "dask" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()
    done = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(done.values()) > 5


def test_the_folds_are_fitted_on_the_workers(cluster, film_manifest, monkeypatch):
    fits, fit = [], ScanClassifier._fit_estimator
    monkeypatch.setattr(ScanClassifier, "_fit_estimator", lambda *a: fits.append(1) or fit(*a))
    pleura.train(
        film_manifest, "kurtosis-entropy", stress=0, learning_curve=False, cluster=cluster.address
    )
    assert len(fits) == 1


def test_a_network_predicts_on_the_workers_and_bad_files_keep_their_rows(cluster, tmp_path):
    released = Path(__file__).parent / "models" / "released"
    model = pleura.load_model(released / "synthetic-format-1-phase-cnn.pleura")
    (tmp_path / "broken.png").write_bytes(b"no picture")
    files = [tmp_path / "gone.png", released / "synthetic-clip.tiff", tmp_path / "broken.png"]
    pd.DataFrame({"path": files, "probe": "linear"}).to_csv(tmp_path / "manifest.csv")
    local = list(model.predict_each(tmp_path))
    assert list(model.predict_each(tmp_path, cluster=cluster.address)) == local
    assert [answer.status for answer in local] == ["error", "ok", "error"]


def test_a_header_id_ties_scans_across_workers(cluster, film_manifest, write_dicom, tmp_path):
    from chest_films import synthetic_film

    rows = []
    for number in range(16):
        film = synthetic_film(number, mottled=number % 2)[0]
        path = write_dicom(film, f"{number}.dcm", Modality="DX", PatientID=f"id-{number % 8}")
        rows.append((path, "ab"[number % 2], f"synthetic-{number}"))
    pd.DataFrame(rows, columns=["path", "label", "subject"]).to_csv(tmp_path / "manifest.csv")
    result = pleura.evaluate(tmp_path, "kurtosis-entropy", stress=0, cluster=cluster.address)
    assert len(set(result.evaluation.roster.units)) == 8


def test_a_worker_that_cannot_see_the_scans_or_runs_other_code_is_told(cluster, monkeypatch):
    runner = Runner(cluster=cluster.address)
    with pytest.raises(PleuraError, match="cannot see"):
        list(runner.spread(abs, [1], "", Path("/no/such/mount")))
    monkeypatch.setattr(dask_side, "code_version", lambda *_: "older")
    with pytest.raises(PleuraError, match="another version"):
        list(runner.spread(abs, [1], ""))


@pytest.mark.parametrize("fault", ["TimeoutError", "PermissionError"])
def test_a_workers_own_fault_is_not_waited_on_or_blamed_on_the_scheduler(cluster, fault):
    with pytest.raises(PleuraError, match="A worker failed: the mount"):
        list(Runner(cluster=cluster.address).spread(exec, [f"raise {fault}('the mount')"], ""))


def test_a_scheduler_without_pleura_is_told(cluster, monkeypatch):
    from chest_films import synthetic_film as only_on_this_side

    monkeypatch.setattr(dask_side, "_run_batch", only_on_this_side)
    with pytest.raises(PleuraError, match="Install the same Pleura there"):
        list(Runner(cluster=cluster.address).spread(abs, [1], ""))


def test_large_work_and_results_outlast_a_poll_and_give_no_warning(cluster, monkeypatch):
    monkeypatch.setattr(dask_side, "_POLL_SECONDS", 0.005)
    large = bytes(30_000_000)
    with warnings.catch_warnings(record=True) as caught:
        found = list(Runner(cluster=cluster.address).spread(partial(max, large), [b""], ""))
    assert found == [large]
    assert not [warning for warning in caught if "large graph" in str(warning.message)]


def test_a_first_scan_that_is_gone_is_not_blamed_on_the_mounts(cluster, tmp_path):
    entries = [Entry(name="gone.png", path=tmp_path / "gone.png")]
    assert list(each_scan(bool, entries, Runner(cluster=cluster.address), "")) == [True]


def test_no_scheduler_is_a_clear_error(run, small_model, film_manifest, monkeypatch):
    monkeypatch.setattr(dask_side, "CONNECT_SECONDS", 0.5)
    done = run("predict", small_model, film_manifest, "--cluster", "tcp://127.0.0.1:1")
    assert done.status == 1 and "No Dask scheduler answers" in done.err
    assert run("predict", small_model, film_manifest, "--cluster", "http://x y").status == 2


def test_a_worker_killed_midway_changes_no_feature_or_metric(cluster, synthetic_manifest, quick):
    def kill_a_busy_worker(worker, seen):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and not seen:
            if all(cluster.client.processing().values()):
                worker.kill()
                seen.append(worker.wait())
            time.sleep(0.01)

    def table(**where):
        return pleura.extract_features(
            synthetic_manifest, "dtcwt-lda", settings=quick, cache=False, **where
        ).to_dict()

    def metrics(**where):
        return pleura.evaluate(
            synthetic_manifest, "dtcwt-lda", settings=quick, stress=0, cache=False, **where
        ).metrics

    for job, worker in zip((table, metrics), cluster.workers, strict=True):
        cluster.client.wait_for_workers(2, timeout=120)
        killer = Thread(target=kill_a_busy_worker, args=(worker, killed := []))
        killer.start()
        found = job(cluster=cluster.address)
        assert killed and len(cluster.client.nthreads()) == 1
        cluster.add()
        assert json.dumps(found) == json.dumps(job())
