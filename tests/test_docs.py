import inspect
import re
import shutil
from functools import partial

import pandas as pd
import pytest
from chest_films import synthetic_film
from manual import COMMANDS, PAGES, ROOT, Reader, blocks, shell_lines
from PIL import Image

import pleura
from pleura.apps.command import demo
from pleura.evaluation.splits import Protocol
from pleura.scans import simulator
from tools.reference import PAGE, reference


def pages_with(language):
    pages = [page for page in PAGES if blocks(page.read_text(), language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def stand_ins(synthetic_manifest, film_manifest, quick, tmp_path_factory):
    """Small synthetic files, under the names that the manual uses."""
    folder = tmp_path_factory.mktemp("stand-ins")

    def write(name, manifest, labels=None, rows=None, step=1):
        table = pd.read_csv(manifest, dtype=str, nrows=rows)[::step].copy()
        for column in {"path", "mask"} & set(table):
            table[column] = [manifest.parent / path for path in table[column]]
        (folder / name).parent.mkdir(exist_ok=True)
        table.replace({"label": labels or {}}).to_csv(folder / name, index=False)
        return table

    for name in ("manifest.csv", "my-scans/manifest.csv"):
        clips = write(name, synthetic_manifest, step=2)
    germs = {"viral": "tuberculosis", "bacterial": "streptococcus"}
    films = write("films/manifest.csv", film_manifest, germs, 12)
    for name in ("clip.mp4", "new-clip.mp4", "a.mp4", "b.mp4"):
        shutil.copy(clips["path"][0], folder / name)
    Image.open(films["path"][0]).save(folder / "film.jpg", quality=95)

    options = {"stress": 0, "folds": 2, "learning_curve": False, "progress": False}
    cohort = pleura.load_cohort(folder / "manifest.csv", clinical="gestational_age,day_of_life")
    pleura.train(cohort, "dtcwt-lda", settings=quick, **options).save(folder / "newborn.pleura")
    lenient = {"refuse_unfamiliar": False}
    model = pleura.train(film_manifest, "kurtosis-entropy", settings=lenient, **options)
    model.save(folder / "films.pleura")
    return folder


@pytest.fixture
def at_stand_ins(stand_ins, small_demo, write_dicom, tmp_path, monkeypatch):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    identity = {"StudyInstanceUID": "1.2.4", "SeriesInstanceUID": "1.2.5"}
    write_dicom(synthetic_film(0)[0], "film.dcm", Modality="DX", **identity)
    monkeypatch.setattr(demo, "CONDITIONS", ("normal", "ttn", "rds"))  # For the tutorial's clip.
    brief = partial(Protocol, folds=2, stress=0, learning_curve=False)
    monkeypatch.setattr("pleura.api.Protocol", brief)
    monkeypatch.chdir(tmp_path)


@pages_with("sh")
def test_the_shell_commands_run(page, at_stand_ins, run, monkeypatch):
    with Reader(run, monkeypatch) as reader:
        for line in shell_lines(page.read_text()):
            reader.follow(line)


@pytest.mark.parametrize(
    "line",
    [
        "wget somewhere",
        "make nothing",
        'pip install ".[nothing]"',
        "pleura bot xray-pneumonia --users 1",
        "pleura train d --recipe dtcwt-lda:level=2 --cluster there -o m.pleura",
        "pleura predict xray-pneumonia nothing.png",
    ],
)
def test_a_wrong_or_unknown_command_is_caught(line, run, monkeypatch):
    with pytest.raises(Exception, match=r"wget|nothing|users|level"):
        Reader(run, monkeypatch).follow(line)


@pages_with("python")
def test_the_python_examples_run(page, at_stand_ins):
    given = {"frames": synthetic_film(0)[0][None]}
    exec("".join(blocks(page.read_text(), "python")), given)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_command_hides_from_the_tests(page):
    text = page.read_text()
    assert set(re.findall(r"^```(.*)", text, re.MULTILINE)[::2]) <= {"sh", "python", "csv", "toml"}
    prose = re.sub(r"```.*?```", "", text, flags=re.DOTALL)
    assert not re.findall(r"^ {4,}(?:\$|pleura|pip|make|dask|python|curl) .*", prose, re.MULTILINE)
    spans = " ".join(re.findall(r"`[^`]+`", prose))
    assert set(re.findall(r"`pleura\s+([a-z][\w-]+)", spans)) <= set(COMMANDS)
    options = {name for each in COMMANDS.values() for option in each.params for name in option.opts}
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]+", spans)) <= options | {"--help"}


def test_the_reference_of_options_is_that_of_the_code():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run `make reference`."


def test_the_tutorial_names_a_clip_of_the_full_demo():
    shape = simulator.CohortShape.even(demo.CONDITIONS, demo.PATIENTS, demo.CLIPS_A_PATIENT)
    assert (
        simulator.plan_cohort(shape, seed=1)[0].file_name in (ROOT / "docs/tutorial.md").read_text()
    )


def test_the_citation_is_of_this_version():
    assert f"\nversion: {pleura.__version__}\n" in (ROOT / "CITATION.cff").read_text()


def test_every_function_is_in_the_manual():
    for name in pleura.__all__:
        if inspect.isfunction(getattr(pleura, name)):
            assert f" `{name}(" in (ROOT / "docs/python.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings]
