"""What a header says of the view, the patient, and the part of the frame that is the picture."""

import pytest

import pleura


def code(value, meaning):
    return [{"CodeValue": value, "CodingSchemeDesignator": "SCT", "CodeMeaning": meaning}]


@pytest.mark.parametrize(
    ("attributes", "view"),
    [
        ({}, None),
        ({"ViewPosition": "PA"}, "PA"),
        ({"ViewPosition": "AP_SUPINE"}, "AP"),
        ({"ViewPosition": "LL", "PatientOrientation": ["L", "F"]}, "lateral"),
        ({"ViewPosition": "LATERAL"}, "lateral"),
        ({"ViewPosition": "RLD"}, "decubitus"),
        ({"ViewPosition": "LAO"}, "oblique"),
        ({"ViewPosition": "PA AND LAT"}, None),
        ({"ViewCodeSequence": code("399173006", "seitlich links")}, "lateral"),
        ({"ViewCodeSequence": code("1", "antero-posterior oblique")}, "oblique"),
        ({"ViewCodeSequence": code("1", "postero-anterior")}, "PA"),
        ({"PatientOrientation": ["F", "R"]}, "frontal"),
        ({"PatientOrientation": ["A", "F"]}, "lateral"),
        ({"PatientOrientation": ["L", "P"]}, None),
        ({"Modality": "US", "PatientOrientation": ["A", "F"]}, None),
    ],
)
def test_view(write_dicom, picture, attributes, view):
    assert pleura.read(write_dicom(picture, **{"Modality": "CR"} | attributes)).view == view


@pytest.mark.parametrize(
    ("age", "born", "studied", "years"),
    [
        ("067Y", "20190304", "20200304", 67),
        ("018M", "", "", 1.5),
        ("026W", "", "", 0.5),
        ("003D", "", "", 0.008),
        ("62", "", "", 62),
        ("", "19400305", "20040905", 64.5),
        ("000Y", "20190304", "20190904", 0.5),
        ("000Y", "", "20200304", None),
        ("000D", "20200304", "20200304", None),
        ("", "19000101", "20040304", None),
        ("", "19700101", "20200304", None),
        ("", "19700304", "20000101", None),
        ("", "20210304", "20200304", None),
        ("", "00000000", "20200304", None),
        ("999Y", "", "", None),
    ],
)
def test_age(write_dicom, picture, age, born, studied, years):
    path = write_dicom(picture, PatientAge=age, PatientBirthDate=born, StudyDate=studied)
    assert pleura.read(path).age_years == pytest.approx(years, abs=0.005)
