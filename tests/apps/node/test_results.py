"""What reports and overlays say, and that they conform."""

import numpy as np
import pytest
from pydicom import dcmread

pytest.importorskip("pynetdicom")
pytest.importorskip("highdicom")

import pleura
from pleura.apps.answers import finding_states, outcome_of
from pleura.apps.node import overlay

METHOD = {"CodeValue": "113100", "CodingSchemeDesignator": "DCM", "CodeMeaning": "Basic Profile"}


@pytest.fixture
def results_of(spool, receive, answer):
    def results_of(model, file, **options):
        for job in spool.posted():
            job.delete()
        receive(file)
        answer(model, **options)
        return [dcmread(result) for result in spool.posted()[0].results]

    return results_of


def groups(report):
    return len(report.ContentSequence[-1].ContentSequence)


def test_findings_have_states_probabilities_and_their_own_maps(
    results_of, target_models, write_cine, findings, dciodvfy, monkeypatch
):
    def draw(picture, evidence):
        maps.append(evidence)
        return picture

    maps, path = [], target_models / "findings.pleura"
    monkeypatch.setattr(overlay, "draw_saliency", draw)
    model = pleura.load_model(path)
    cine = next(c for c in map(write_cine, (3, 4, 5)) if ";" in model.predict(c).prediction)
    report, image = results_of(path, cine)
    found, expected = findings(report), model.predict(cine)
    for name, state in finding_states(model, expected).items():
        assert found[f"Finding {name}"] == state and state.is_asserted
        chance = expected.probabilities[name]
        assert found[f"Probability of {name}"] == pytest.approx(chance, abs=1e-6)
    second = min(expected.probabilities, key=expected.probabilities.get)
    (drawn,) = maps  # The likelier one is in the main panel.
    _, explanation = outcome_of(model, (cine,), {}, explain=True)
    assert np.allclose(drawn, explanation.findings[second].evidence)
    assert not np.allclose(drawn, explanation.evidence)
    assert dciodvfy(report.filename) == dciodvfy(image.filename) == []


def test_a_score_has_its_interval_and_is_pooled_over_the_study(
    results_of, target_models, write_cine, findings, dciodvfy
):
    path = target_models / "score.pleura"
    model = pleura.load_model(path)
    cines = [
        write_cine(n, SeriesNumber=n, InstanceNumber=7, SeriesInstanceUID=f"1.2.{n}")
        for n in (1, 8)
    ]
    answers = [model.predict(cine) for cine in cines]
    (first, _), (second, image) = (results_of(path, cine) for cine in cines)
    assert (groups(first), groups(second)) == (1, 2)
    names = ("Score", "Lower end of the interval", "Upper end of the interval")
    for group, prefix, expected in [(0, "", answers[1]), (1, "Pooled: ", model.pool(answers))]:
        figures = [findings(second, group)[prefix + name] for name in names]
        assert figures == pytest.approx(
            [expected.prediction, expected.low, expected.high], abs=1e-6
        )
    pooled = findings(second, 1)
    assert pooled["Sources"] == [dcmread(cine).SOPInstanceUID for cine in cines]
    assert "series 1, image 7; series 8, image 7" in pooled["Pooled: Basis"]
    assert dciodvfy(second.filename) == dciodvfy(image.filename) == []

    for cine, earlier in zip(cines, (first, second), strict=True):
        assert (
            results_of(path, cine, with_overlay=False)[0].SOPInstanceUID == earlier.SOPInstanceUID
        )
    recoded = dcmread(cines[0])
    recoded.compress("1.2.840.10008.1.2.5", generate_instance_uid=False)
    recoded.save_as(cines[0])
    assert groups(results_of(path, cines[0], with_overlay=False)[0]) == 1  # It counts once.


def test_no_two_patients_or_studies_are_pooled(results_of, spool, small_model, write_cine):
    def is_pooled(**attributes):
        (report,) = results_of(small_model, write_cine(**attributes), with_overlay=False)
        return groups(report) == 2

    nobody = {"PatientID": "ANONYMOUS", "PatientName": "Anonymous"}
    others = [{"PatientID": "2"}, {"PatientName": "Conceição^Eva"}, {"IssuerOfPatientID": "B"}]
    others += [{"PatientBirthDate": "20200304"}, {"StudyInstanceUID": "1.3"}, nobody, nobody]
    assert not any(is_pooled(**attributes) for attributes in [{}, *others])
    assert is_pooled()
    kept = b"".join(file.read_bytes() for file in spool.folder.glob("studies/*"))
    assert kept and b"MRN" not in kept and b"Concei" not in kept


@pytest.mark.parametrize(
    "attributes",
    [
        {"DeidentificationMethodCodeSequence": [METHOD], "StudyTime": "10:30:00"},
        {
            "AccessionNumber": "a" * 56,
            "PatientSex": "U",
            "PatientBirthDate": "00000000",
            "StudyDate": "2024.03.01",
        },
    ],
)
@pytest.mark.filterwarnings("ignore:Invalid value", "ignore:The value length")
def test_results_of_de_identified_and_untidy_scans_conform(
    results_of, small_model, write_cine, dciodvfy, attributes
):
    for result in results_of(small_model, write_cine(PatientIdentityRemoved="YES", **attributes)):
        assert dciodvfy(result.filename) == [] and result.PatientIdentityRemoved == "YES"
        if "StudyTime" in attributes:
            assert result.DeidentificationMethodCodeSequence[0].CodeValue == "113100"
            assert result.StudyTime == "103000"
        else:
            assert result.StudyDate == "20240301"
