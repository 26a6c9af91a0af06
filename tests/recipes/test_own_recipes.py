import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import pleura
from pleura.errors import PleuraError, UsageError
from pleura.recipes import registry
from pleura.recipes.kurtosis_entropy import KurtosisEntropy
from pleura.recipes.registry import make_recipe, recipe_names, recipe_package, recipe_type

QUICK = {"stress": 0, "folds": 2, "progress": False, "jobs": 1}
SOURCE = """
import pleura

POWER = 1

def row_means(frames):
    return frames[:, ::32].mean(axis=2) ** POWER

class Bands(pleura.Recipe):
    '''The brightness of eight rows.'''

    name = "bands"

    def extract(self, view):
        return row_means(view.frames)
"""


def notebook(source=SOURCE):
    cells = {"__name__": "__main__"}
    exec(source, cells)
    return cells


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay a package out as pip does, on this process's path and its children's."""
    site, modules = tmp_path / "site", []
    site.mkdir()

    def install(package, entry, source):
        module = package.replace("-", "_")
        info = site / f"{module}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[pleura.recipes]\n{entry} = {module}:Bands\n")
        (site / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(site)
        modules.append(module)

    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.mark.parametrize("data", ["film_manifest", "synthetic_manifest"])
def test_a_name_and_an_extract_train_save_load_and_predict(data, request, tmp_path):
    manifest, kind = request.getfixturevalue(data), notebook()["Bands"]
    model = pleura.train(manifest, kind(refuse_unfamiliar=False), **QUICK)
    model.save(tmp_path / "m.pleura")
    loaded, scan = pleura.load_model(tmp_path / "m.pleura"), pleura.load_cohort(manifest).entries[0]
    assert type(loaded.recipe) is kind and kind.summary == "The brightness of eight rows."
    assert len(loaded.recipe.feature_names()) == 8
    answer = loaded.predict(scan.location.files[0])
    assert answer.probabilities and answer == model.predict(scan.location.files[0])


def test_an_installed_recipe_trains_here_and_predicts_in_another_process(
    install, film_manifest, tmp_path
):
    install("lung-bands", "bands", SOURCE)
    model = pleura.train(film_manifest, "bands:refuse_unfamiliar=false", **QUICK)
    assert recipe_package(model.recipe) == "lung-bands"
    model.save(tmp_path / "m.pleura")
    film = film_manifest.parent / "0.png"
    command = [sys.executable, "-m", "pleura", "predict", tmp_path / "m.pleura", film]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert str(model.predict(film).probabilities["normal"])[:8] in done.stdout
    shutil.rmtree(tmp_path / "site")
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Install the package 'lung-bands'" in " ".join(done.stderr.split())


def test_a_missing_recipe_is_named_with_its_package():
    with pytest.raises(PleuraError, match=r"'bands' is not installed.*'lung-bands'"):
        recipe_type("bands", "lung-bands")


@pytest.mark.parametrize(
    "edit",
    [
        "POWER = 2",
        "row_means = lambda frames: frames[:, ::32].std(axis=2)",
        SOURCE.replace("(view.frames)", "(view.frames) + 1"),
    ],
    ids=["constant", "helper", "extract"],
)
def test_edited_code_never_gets_the_old_features(edit, film_manifest):
    cells = notebook()
    before = pleura.extract_features(film_manifest, "bands", jobs=1)
    exec(edit, cells)
    after = pleura.extract_features(film_manifest, "bands", jobs=1)
    assert not np.isclose(before["feature_4"], after["feature_4"]).any()


def test_a_recipe_that_gives_its_identity_is_cached(film_manifest):
    calls = []

    class Counted(notebook()["Bands"]):
        def extract(self, view):
            calls.append(1)
            return super().extract(view)

        def feature_names(self):
            return tuple("abcdefgh")

        def cache_identity(self):
            return self.name, 1, self.extraction_settings()

    first, second = (pleura.extract_features(film_manifest, Counted(), jobs=1) for _ in range(2))
    assert first.equals(second) and len(calls) == len(first)


def test_a_subclass_never_takes_a_built_in_name():
    class SharperEntropy(KurtosisEntropy):
        pass

    assert recipe_type("sharper-entropy") is SharperEntropy
    assert SharperEntropy().cache_identity() is None and KurtosisEntropy().cache_identity()
    with pytest.raises(UsageError, match="built-in"):
        notebook(SOURCE.replace('"bands"', '"Auto"'))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit", "could not be imported"),
        (SOURCE.replace('"bands"', '"broken"') + "1 / 0", "ZeroDivisionError"),
        ("Bands = 3", "subclass"),
        (SOURCE.replace('"bands"', '"other"'), "same name"),
    ],
    ids=["import", "exit", "late", "no class", "misnamed"],
)
def test_a_faulty_plugin_harms_no_other(install, source, message):
    install("lung-bands", "bands", SOURCE)
    install("faulty", "broken", source)
    with pytest.raises(PleuraError, match=f"faulty.*{message}"):
        recipe_type("broken")
    with pytest.warns(UserWarning, match="faulty"):
        names = recipe_names()
    assert {"auto", "bands"} <= set(names) and "broken" not in names


def test_plugins_are_not_even_listed_for_a_built_in_recipe(install, monkeypatch):
    install("usurper", "auto", "raise AssertionError")
    assert recipe_names().count("auto") == 1
    monkeypatch.setattr(registry.metadata, "entry_points", None)
    assert type(recipe := make_recipe("auto", None)).__module__ == "pleura.recipes.auto"
    assert recipe_package(recipe) is None


def test_two_packages_with_one_name_are_both_named(install):
    install("first", "bands", SOURCE)
    install("second", "bands", SOURCE)
    with pytest.raises(PleuraError, match="first and second"):
        recipe_type("bands")


@pytest.mark.parametrize(
    ("body", "message"), [("view.frames.mean(axis=(1, 2))", "shaped"), ("1 / 0", "ZeroDivision")]
)
def test_a_faulty_extract_is_explained(body, message, film_manifest):
    notebook(SOURCE.replace("row_means(view.frames)", body))
    with pytest.raises(UsageError, match=message):
        pleura.train(film_manifest, "bands", **QUICK)
