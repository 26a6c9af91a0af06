from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import pleura
from pleura.apps.command import main
from pleura.recipes.recipe import DEFINED
from pleura.scans.simulator import CohortShape, write_cohort

pytest_plugins = ["browsers", "chest_films", "dicom_files"]

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLEURA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PLEURA_PSEUDONYM_KEY", "a key for tests")
        yield


@pytest.fixture(autouse=True)
def own_recipes_are_forgotten():
    before = dict(DEFINED)
    yield
    DEFINED.clear()
    DEFINED.update(before)


@pytest.fixture(scope="session")
def synthetic_manifest(tmp_path_factory):
    """Three conditions of six patients, each with two small synthetic clips."""
    shape = CohortShape.even(["normal", "rds", "consolidation"], 6, 2, frames=8, size=(96, 112))
    return write_cohort(tmp_path_factory.mktemp("synthetic"), shape, seed=1)


@pytest.fixture(scope="session")
def quick():
    """Settings of dtcwt-lda that suit small clips."""
    sizes = {"rows": 84, "columns": 84, "margin": 2, "levels": 2, "frames": 3, "features": 5}
    return sizes | {"borders": "added"}


@pytest.fixture(scope="session")
def small_model(synthetic_manifest, quick, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.pleura"
    pleura.train(synthetic_manifest, "dtcwt-lda", settings=quick).save(path)
    return path


@pytest.fixture
def edit_manifest(synthetic_manifest, tmp_path):
    """Write a changed copy of the synthetic manifest."""

    def edit(change, name="manifest.csv"):
        table = pd.read_csv(synthetic_manifest, dtype=str)
        table["path"] = [str(synthetic_manifest.parent / path) for path in table["path"]]
        change(table).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return edit


@pytest.fixture
def run(capsys):
    """Run the command in this process, and return its status and what it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=printed.out, err=printed.err)

    return run


@pytest.fixture
def small_demo(monkeypatch):
    sizes = {"PATIENTS": 3, "NEW_PATIENTS": 1, "CLIPS_A_PATIENT": 1, "FRAMES": 1, "SIZE": (96, 112)}
    for name, value in (sizes | {"CONDITIONS": ("normal", "rds")}).items():
        monkeypatch.setattr(f"pleura.apps.command.demo.{name}", value)
