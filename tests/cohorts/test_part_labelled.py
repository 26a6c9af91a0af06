"""Manifests as `pleura label` leaves them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import pleura
from pleura.errors import CohortError, PleuraError, ScanError
from pleura.extraction.extractor import Extractor
from pleura.recipes.registry import make_recipe


@pytest.mark.parametrize("target", [{"label": "y"}, {"findings": "y"}, {"score": "y"}])
def test_unlabelled_and_unusable_rows_are_left_out_and_told(tmp_path, target):
    rows = [
        "path,subject,y,unusable",
        "a.png,1,0,no",
        "gone.png,,,",
        "b.png,2,1,",
        "c.png,3,1,blur",
    ]
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    for name in "abc":
        (tmp_path / f"{name}.png").touch()
    cohort = pleura.load_cohort(tmp_path / "manifest.csv", **target)
    assert [entry.name for entry in cohort] == ["a.png", "b.png"]
    assert cohort.notes == (
        "Scans left out because they have no label: 1 of 4 (row 3).",
        "Scans left out because they are marked unusable: 1 of 4 (row 5).",
    )


@pytest.mark.parametrize("text", ["", "path", "path,label"])
def test_audit_needs_no_labels_but_training_does(synthetic_manifest, tmp_path, run, text):
    clips = [entry.path for entry in pleura.load_cohort(synthetic_manifest)]
    for name, at in (("a.mp4", 0), ("b.mp4", 9), ("c.mp4", 0)):
        shutil.copy(clips[at], tmp_path / name)
    if text:
        (tmp_path / "manifest.csv").write_text(f"{text}\na.mp4\nb.mp4\nc.mp4\n")
    done = run("audit", tmp_path)
    assert "1 exact" in done.out and "No scan has a label" in done.out, done.err
    with pytest.raises(CohortError, match="No scan has a label"):
        pleura.train(pleura.load_cohort(tmp_path, each_file_a_patient=True))


@pytest.mark.parametrize("target", [{"label": "y"}, {"findings": "y"}, {"score": "y"}])
def test_audit_looks_at_unlabelled_rows_too(synthetic_manifest, tmp_path, target):
    clips = [entry.path for entry in pleura.load_cohort(synthetic_manifest)]
    for name, at in zip("abcd", (0, 9, 0, 9), strict=True):
        shutil.copy(clips[at], tmp_path / f"{name}.mp4")
    rows = "a.mp4,1,0\nb.mp4,2,1\nc.mp4,3,\nd.mp4,2,,yes\ngone.mp4"
    (tmp_path / "manifest.csv").write_text(f"path,subject,y,unusable\n{rows}")
    records = pleura.audit(pleura.load_cohort(tmp_path, **target), progress=False, jobs=1)
    found = {one["kind"]: [(s["path"], s.get("label")) for s in one["scans"]] for one in records}
    assert len(found) == len(records) and records[0]["kind"] == "duplicates"
    assert found["duplicates"][1:] == [("c.mp4", "unlabelled")] and not found["conflicting_labels"]
    assert found["unusable"] == [("gone.mp4", None)] and "no_labels" in found


@pytest.mark.parametrize(
    ("files", "pattern", "classes"),
    [
        ("ann/1 ann/2 bo/1 3", None, ()),
        ("ann/p1_a ann/p1_b bo/p2_a", r"p\d", ()),
        ("train/p1 train/p2 test/p3", r"p\d", ()),
        ("clips/p1 clips/p2", r"p\d", ()),
        ("ill/p1 ill/p2 well/p3 p4", r"p\d", ("ill", "well")),
    ],
)
def test_audit_invents_no_classes(tmp_path, files, pattern, classes):
    for name in files.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.png").touch()
    cohort = pleura.load_cohort(tmp_path, subject_pattern=pattern, allow_unlabelled=True)
    assert cohort.classes == classes and "taken for" in cohort.notes[0]
    assert len(cohort) + len(cohort.unlabelled) == len(files.split())


@pytest.mark.parametrize("target", [{"label": "y"}, {"findings": "y"}, {"score": "y"}])
def test_an_empty_column_is_neither_trained_nor_tested_on(edit_manifest, target):
    full = edit_manifest(lambda table: table.assign(y=table.index // 2 % 2), "full.csv")
    empty = pleura.load_cohort(edit_manifest(lambda table: table.assign(y="")), **target)
    with pytest.raises(CohortError, match="No scan has a label"):
        pleura.evaluate(empty)
    with pytest.raises(PleuraError, match="test set"):
        pleura.evaluate(pleura.load_cohort(full, **target), test=empty)


def test_chosen_frames_and_boxes_are_honoured_through_the_cache(edit_manifest, quick):
    chosen = {"chosen_frames": "2; 6 to 7", "overlay_boxes": "30 10 50 40"}
    entry = pleura.load_cohort(edit_manifest(lambda table: table.assign(**chosen))).entries[0]
    extractor = Extractor(make_recipe("dtcwt-lda", quick))
    both, unboxed, whole = (
        extractor.plain(replace(entry, **less), cached=True)
        for less in ({}, {"overlays": ()}, {"overlays": (), "frames": ()})
    )
    assert both.numbers == unboxed.numbers == [1, 5, 6] != whole.numbers
    assert extractor.view_entry(entry).numbers == [1, 5, 6]
    assert not np.allclose(both.values, unboxed.values)
    cut = pleura.Scan.from_array(pleura.read(entry.path).frames([1, 5, 6]))
    np.testing.assert_allclose(extractor.extract(cut)[0].values, unboxed.values)
    for wrong in ({"frames": (8,)}, {"overlays": ((500, 0, 5, 5),)}):
        with pytest.raises(ScanError, match=r"frame 9|outside the picture"):
            extractor.plain(replace(entry, **wrong), cached=True)
    with pytest.raises(CohortError, match="date"):
        pleura.load_cohort(edit_manifest(lambda table: table.assign(chosen_frames="3-Oct")))
