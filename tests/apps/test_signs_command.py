import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from pleura.apps.command import main
from pleura.cohorts.cohort import Cohort, Entry
from pleura.models.signs import signs_of
from pleura.scans.scan import Modality
from pleura.scans.simulator import simulate_clip
from tests.chest_films import synthetic_film

ROWS = """wet.png,=a,R1
dry.png,=a,r1
wet2.png,=a,L1
blank.png,=a,L2
wet3.png,=a,
wet4.png,b,
gone.png,c,R1
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("signs")
    for name, lines in (("dry", 0), ("wet", 4)):
        frame = simulate_clip("normal", seed=2, frames=1, b_lines=lines).scan.frames()[0]
        cv2.imwrite(str(folder / f"{name}.png"), (frame * 255).astype(np.uint8))
    cv2.imwrite(str(folder / "blank.png"), np.zeros((64, 64), np.uint8))
    for copy in ("wet2", "wet3", "wet4"):
        (folder / f"{copy}.png").write_bytes((folder / "wet.png").read_bytes())
    (folder / "manifest.csv").write_text(f"path,subject,zone\n{ROWS}")
    return folder


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(["signs", *map(str, arguments), "--jobs", "1"])
    return ended.value.code


def test_a_row_a_scan_in_order(folder, tmp_path):
    output = tmp_path / "signs.csv"
    assert run(folder, "-o", output) == 1
    rows = list(csv.DictReader(output.read_text().splitlines()))
    assert [row["grade"] for row in rows] == ["1", "0", "1", "", "1", "1", ""]
    assert [row["status"] for row in rows] == [*["ok"] * 3, "refused", "ok", "ok", "error"]
    assert (rows[0]["subject"], rows[0]["sliding"]) == ("'=a", "")


def test_chosen_frames_and_boxes_are_honoured():
    clip = simulate_clip("normal", seed=2, frames=24, b_lines=4).scan
    rows, columns = clip.shape
    choices = [{"frames": (17,)}, {"frames": (*range(20), 23)}, {"frames": (24,)}, {}]
    choices.append({"frames": (17,), "overlays": ((0, rows // 2, columns, rows),)})
    entries = tuple(replace(Entry.of(clip), **choice) for choice in choices)
    one, gap, beyond, whole, boxed = signs_of(Cohort("", entries), jobs=1, progress=False)
    (still,) = signs_of(clip.frames([17])[0], progress=False)
    assert one.signs.frame == 17 and one.row()["b_lines"] == still.row()["b_lines"]
    assert gap.signs.sliding is None and whole.signs.sliding
    assert "frame 25" in beyond.reason and boxed.row() != one.row()


def test_the_worst_scan_of_each_zone_is_summed(folder):
    entries = (
        Entry(name=name, path=folder / name, subject=subject, zone=zone)
        for name, subject, zone in csv.reader(ROWS.splitlines())
    )
    scans = signs_of(Cohort("zones", tuple(entries)), jobs=1, progress=False)
    sums = [(scan.patient_grade_sum, scan.patient_zones) for scan in scans]
    assert sums == [*[(2, 2)] * 5, (1, 1), (None, None)]


def test_a_manifests_zones_reach_the_sums(folder, capsys):
    run(folder / "manifest.csv", "--json")
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [row["zone"] for row in rows] == ["R1", "R1", "L1", "L2", None, None, "R1"]
    assert (rows[0]["patient_grade_sum"], rows[0]["patient_zones"]) == (2, 2)


def test_a_film_with_no_header_is_refused(tmp_path, capsys):
    cv2.imwrite(str(tmp_path / "film.png"), synthetic_film(0)[0])
    run(tmp_path / "film.png", "--json")
    row = json.loads(capsys.readouterr().out)
    assert (row["status"], row["b_lines"]) == ("refused", None)
    assert "does not look like ultrasound" in row["reason"]


def test_existing_output_is_kept(folder, tmp_path):
    output = tmp_path / "signs.csv"
    output.write_text("mine")
    assert run(folder / "dry.png", "-o", output) != 0
    assert output.read_text() == "mine"


def test_json_has_an_object_a_line(folder, capsys):
    assert run(folder / "wet.png", folder / "dry.png", "--json") == 0
    wet, dry = map(json.loads, capsys.readouterr().out.splitlines())
    assert wet["b_lines"] > dry["b_lines"]
    assert wet["sliding"] is wet["patient_grade_sum"] is None


def test_another_modality_is_refused():
    scan = simulate_clip("normal", frames=1).scan
    (film,) = signs_of(replace(scan, modality=Modality.XRAY))
    assert (film.status, film.signs) == ("refused", None)
    assert "ultrasound is needed" in film.reason
