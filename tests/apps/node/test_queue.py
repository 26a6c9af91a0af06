"""The spool, answering and delivery, with no network."""

import io
import os
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import dcmread

pytest.importorskip("pynetdicom")
pytest.importorskip("highdicom")

import pleura
from pleura.apps import answers
from pleura.apps.node import answering, overlay
from pleura.apps.node.clinical import ClinicalRule
from pleura.apps.node.delivering import (
    LONGEST_HOLD_SECONDS,
    Deliverer,
    Folder,
    Pacs,
    Rejected,
    Unreachable,
)
from pleura.apps.node.origin import Origin
from pleura.apps.node.report import Author, Statement, structured_report
from pleura.apps.node.spool import QueueFull
from pleura.models.model import Model
from pleura.models.prediction import Prediction, Status

AUTHOR = Author("model", "0" * 64, "1.2.3")


def test_a_late_slice_is_not_answered_as_a_series(spool, receive, answer, ct_model, ct_slices):
    def reports_on(*slices):
        receive(*slices)
        found = answer(ct_model, with_overlay=False)
        for job in spool.posted():
            job.delete()
        return found

    (part,) = reports_on(*ct_slices[:2], *ct_slices[3:])
    assert part["Reason"].endswith("4 slices received, whose numbers have gaps")
    assert reports_on(ct_slices[0]) == []
    (late,) = reports_on(ct_slices[2])
    assert late["Status"] == "refused" and late["Reason"].startswith("1 slice came after 4")
    (whole,) = reports_on(*ct_slices)
    assert "Class" in whole and whole["Reason"].endswith("5 slices received")


def test_a_full_queue_lets_a_series_finish(spool, receive, ct_slices, write_cine):
    receive(ct_slices[0], write_cine(0), write_cine(1), *ct_slices[1:])
    with pytest.raises(QueueFull):
        receive(write_cine(2))
    assert len([*spool.folder.rglob("*.dcm")]) == 7 and len(spool) == 3


def test_no_new_scan_is_taken_while_too_many_are_set_aside(spool, receive, ct_slices, write_cine):
    receive(ct_slices[0])
    for folder in (spool.undelivered / "a", spool.undelivered / "b", spool.failed / "c"):
        folder.mkdir()
    receive(*ct_slices[1:])
    with pytest.raises(QueueFull, match="undelivered and failed"):
        receive(write_cine())
    assert len(spool) == 1 and len(spool.held()) == 2
    spool.held()[0].delete()
    receive(write_cine())
    assert len(spool) == 2


def test_two_scans_with_one_uid_are_both_answered(receive, answer, small_model, write_cine):
    receive(*(write_cine(number, SOPInstanceUID="1.2.3") for number in (0, 8)))
    first, second = answer(small_model, with_overlay=False)
    assert first["Result"] != second["Result"]


def test_a_scan_is_synced_before_it_is_kept(spool, receive, write_cine, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    receive(write_cine())
    (file,) = spool.folder.rglob("*.dcm")
    assert {path.stat().st_ino for path in (file, *file.parents[:2])} <= set(synced)


def test_a_scan_that_ends_the_process_is_given_up(
    spool, receive, answer, small_model, write_cine, monkeypatch
):
    def stopped(*_, **__):
        counts_on_disk.append(spool.take(0).attempts)
        raise KeyboardInterrupt

    counts_on_disk = []
    monkeypatch.setattr(answering, "outcome_of", stopped)
    receive(write_cine())
    with pytest.raises(KeyboardInterrupt):
        answer(small_model)
    assert counts_on_disk == [1] and spool.take(0).attempts == 0  # Ctrl-C is no crash.

    spool.take(0).record_attempts(answering.MOST_ATTEMPTS)
    (found,) = answer(small_model)
    assert found["Status"] == "error" and "stopped 3 times" in found["Reason"]

    receive(write_cine(1))
    spool.take(0).record_attempts(answering.MOST_ATTEMPTS + 1)
    assert answer(small_model) == [] and len([*spool.failed.rglob("*.dcm")]) == 1


def test_a_bug_gives_a_report_that_quotes_nothing(
    receive, answer, small_model, write_cine, monkeypatch, caplog
):
    monkeypatch.setattr(Model, "examine", lambda *_, **__: int("MRN7351902"))
    receive(write_cine())
    (found,) = answer(small_model)
    assert found["Status"] == "error" and "MRN" not in found["Result"] + caplog.text
    assert "ValueError" in caplog.text


@pytest.mark.parametrize("step", [(answers, "consult"), (overlay, "explanation_page")])
def test_a_failed_explanation_keeps_the_answer(
    spool, receive, answer, small_model, write_cine, monkeypatch, step
):
    monkeypatch.setattr(*step, lambda *_: 1 / 0)
    receive(cine := write_cine())
    (found,) = answer(small_model)
    assert found["Result"] == pleura.load_model(small_model).predict(cine).in_words()
    assert len(spool.posted()[0].results) == 2


def test_results_say_whom_the_model_is_for(spool, receive, answer, write_cine):
    receive(cine := write_cine())
    (found,) = answer("xray-pneumonia")
    assert "not for adults" in found["Scope"]
    refused = Prediction(path="", status=Status.REFUSED, reason=found["Reason"])
    bare = dcmread(
        io.BytesIO(
            overlay.overlay_image("0" * 32, Origin.read([cine]), [Statement(refused, [])], None, "")
        )
    )
    assert dcmread(spool.posted()[0].results[1]).pixel_array[bare.Rows :].min() < 100


def test_clinical_values_reach_the_model(receive, answer, write_cine, synthetic_manifest, quick):
    path = write_cine().with_name("clinical.pleura")
    cohort = pleura.load_cohort(synthetic_manifest, clinical=["day_of_life"])
    pleura.train(cohort, "dtcwt-lda", settings=quick, stress=0, folds=2).save(path)
    rule = ClinicalRule({}, {"day_of_life": "age-days"})
    receive(cine := write_cine(PatientBirthDate="20240228", StudyDate="20240302"))
    (found,) = answer(path, rule, with_overlay=False)
    assert found["Algorithm Parameters"] == "day_of_life=3"
    assert found["Result"] == pleura.load_model(path).predict(cine, {"day_of_life": 3}).in_words()
    receive(write_cine())
    (found,) = answer(path, rule, with_overlay=False)
    assert "filled in from the training patients: day_of_life" in found["Reason"]


def test_a_rejected_result_leaves_the_queue_and_is_offered_again(
    spool, receive, answer, small_model, write_cine, caplog
):
    def send(result, overdue):
        tried.append((now, result.name, overdue))
        if now < 3:
            raise Unreachable
        if result.name == unwanted:
            raise Rejected("no room")

    receive(*map(write_cine, range(3)))
    answer(small_model, with_overlay=False)
    unwanted, tried = spool.posted()[0].results[0].name, []
    deliverer = Deliverer(spool, SimpleNamespace(send=send), lambda: now)
    for now in [*range(200), *range(200, 20_000, 100)]:
        deliverer.deliver_due()
        assert len(spool) == (3 if now < 3 else 0)
    times = [when for when, name, _ in tried if name == unwanted]
    assert times[:7] == [0, 1, 3, 4, 6, 10, 18] and times[-1] - times[-2] == LONGEST_HOLD_SECONDS
    assert next(when for when, _, overdue in tried if overdue) == 66
    (held,) = spool.held()
    assert not held.files and [result.name for result in held.results] == [unwanted]
    assert caplog.text.count("no room") == 1

    Deliverer(spool, Folder(out := spool.folder.with_name("out"))).deliver_due()  # A later start.
    assert (out / unwanted).is_file() and not spool.held()


def test_a_pacs_that_breaks_off_has_not_taken_the_result(
    spool, receive, answer, small_model, write_cine, start_pacs, pacs_port
):
    receive(write_cine())
    answer(small_model, with_overlay=False)
    start_pacs("--abort-after")
    with pytest.raises(Rejected, match="broke off"):
        Pacs(f"PACS@127.0.0.1:{pacs_port}", "PLEURA").send(spool.posted()[0].results[0])


def test_a_folder_that_is_gone_keeps_the_scan(
    spool, receive, answer, small_model, write_cine, tmp_path
):
    receive(write_cine())
    answer(small_model)
    folder = Folder(tmp_path / "share" / "out")
    (tmp_path / "share").touch()
    Deliverer(spool, folder).deliver_due()
    assert len(spool.posted()[0].results) == 2


def test_old_leftovers_are_swept(spool):
    for name in ("old", "arriving"):
        (spool.incoming / name).touch()
    os.utime(spool.incoming / "old", (0, 0))
    spool.sweep()
    assert [file.name for file in spool.incoming.iterdir()] == ["arriving"]


@settings(max_examples=8)
@given(st.lists(st.text(min_size=1, max_size=90), min_size=2, max_size=3, unique=True))
def test_any_class_names_fit_a_report(write_cine, classes):
    origin = Origin.read([write_cine(SpecificCharacterSet="ISO_IR 192", PatientName="山田^太郎")])
    chances = dict.fromkeys(classes, 1 / len(classes))
    result = Prediction(path="", prediction=classes[0], probabilities=chances)
    report = dcmread(
        io.BytesIO(
            structured_report(
                "0" * 32, origin, [Statement(result, [origin.citation])], AUTHOR, {}, ""
            )
        )
    )
    assert report.PatientName == "山田^太郎"
    group = report.ContentSequence[-1].ContentSequence[0].ContentSequence
    names = [item.ConceptNameCodeSequence[0] for item in group if item.ValueType == "NUM"]
    assert len({name.CodeValue for name in names}) == len(classes)
    assert all(len(name.CodeMeaning.encode()) <= 64 for name in names)
