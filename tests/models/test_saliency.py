from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from chest_films import synthetic_film
from model_parts import with_parts
from PIL import Image

import pleura
from pleura.reports.explanation_picture import explanation_png, panels
from pleura.scans.simulator import simulate_clip

RELEASED = Path(__file__).parent / "released"


def marked(seed, ill):
    """Disease is in the lung on the picture's left, and nowhere else."""
    (clear, mask), (mottled, _) = (synthetic_film(seed, mottled=one) for one in (False, True))
    return np.where((mask == 1) & ill, mottled, clear)


@pytest.fixture(scope="module")
def one_sided(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("one-sided"), ["path,label,subject"]
    for number in range(24):
        Image.fromarray(marked(number, number % 2 == 1)).save(folder / f"{number}.png")
        lines.append(f"{number}.png,{('normal', 'ill')[number % 2]},synthetic-{number}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize("recipe", ["auto", "kurtosis-entropy"])
def test_the_evidence_lies_where_the_disease_is(one_sided, recipe):
    model = pleura.train(one_sided, recipe, stress=0)
    found = pleura.explain(model, pleura.Scan.from_array(marked(99, True) / 255))
    assert found.prediction.prediction == found.reasons[0].favours == "ill"
    left, right = np.array_split(found.evidence.clip(0), 2, axis=1)
    assert left.sum() > 1.5 * right.sum()
    assert (
        recipe != "auto" or "left" in str(found.reasons[0]) or "right lung" in str(found.reasons[0])
    )


@pytest.mark.parametrize(
    "path",
    sorted([*RELEASED.glob("*-1-*.pleura"), *RELEASED.glob("*-2-*-dtcwt-lda.pleura")]),
    ids=lambda path: path.stem,
)
def test_every_kind_of_model_is_explained(path, film):
    model = pleura.load_model(path)
    lenient = model.recipe.model_copy(update={"refuse_unfamiliar": False})
    model = with_parts(model, recipe=lenient, detector=None)
    clip = model.modality == "ultrasound"
    scan = simulate_clip("rds", seed=5).scan if clip else pleura.Scan.from_array(film[0] / 255)
    found = pleura.explain(model, scan, dict.fromkeys(model.clinical))
    assert found.reasons and sum(reason.share or 0 for reason in found.reasons) <= 1 + 1e-6
    assert all("." not in reason.words for reason in found.reasons)
    assert len(list(panels(found))) == (3 if clip else 1)
    assert explanation_png(found).startswith(b"\x89PNG")


def test_no_evidence_lies_outside_the_fan(small_model):
    scan = simulate_clip("rds", seed=5, probe="convex", size=(96, 112), frames=8).scan
    model = with_parts(pleura.load_model(small_model), detector=None)
    evidence = pleura.explain(model, scan).evidence
    assert abs(evidence).max() == 1 and not evidence[:4, [0, -1]].any()


def test_the_command_draws_a_picture_and_names_a_clinical_reason(one_sided, run, tmp_path):
    table = pd.read_csv(one_sided / "manifest.csv").assign(path=lambda t: f"{one_sided}/" + t.path)
    table["label"], table["crp"] = np.repeat(["normal", "ill"], 12), np.arange(24) * 5
    table.to_csv(tmp_path / "manifest.csv")
    model, picture = tmp_path / "m.pleura", tmp_path / "why.png"
    pleura.train(pleura.load_cohort(tmp_path, clinical="crp"), stress=0).save(model)
    command = ("explain", model, one_sided / "0.png", "-o", picture)
    assert run(*command).status == 2 and not picture.exists()
    done = run(*command, "--value", "crp=110")
    assert "For ill: the value of crp" in done.out and Image.open(picture).width > 400
    assert run(*command, "--value", "crp=110").status == 1


def test_a_refused_scan_gets_its_reason_and_no_picture(small_model, run, tmp_path):
    Image.new("L", (99, 99)).save(tmp_path / "blank.png")
    done = run("explain", small_model, tmp_path / "blank.png", "-o", tmp_path / "why.png")
    assert done.status == 1 and "refused: the picture is blank" in done.err
    assert not (tmp_path / "why.png").exists()
