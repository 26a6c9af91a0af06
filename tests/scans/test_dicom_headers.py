"""What a header says of the view, the patient, and the part of the frame that is the picture."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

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


def first(path):
    return pleura.read(path).frames([0])[0]


def rectangle(device, top, left, bottom, right):
    return {
        f"{device}Shape": "RECTANGULAR",
        f"{device}UpperHorizontalEdge": top,
        f"{device}LeftVerticalEdge": left,
        f"{device}LowerHorizontalEdge": bottom,
        f"{device}RightVerticalEdge": right,
    }


@pytest.mark.parametrize("device", ["Shutter", "Collimator"])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("seed", range(4))
def test_a_rectangle_gives_the_film_inside_it(write_dicom, picture, device, photometric, seed):
    film = picture.astype(np.uint16) * 16  # The border must not set the depth.
    top, bottom, left, right = np.random.default_rng(seed).integers(0, 30, 4).tolist()
    padded = np.pad(film, [(top, bottom), (left, right)], constant_values=65535)
    edges = rectangle(device, top + 1, left + 1, top + 16, left + 32)
    assert_array_equal(
        first(write_dicom(padded, photometric=photometric, **edges)),
        first(write_dicom(film, photometric=photometric)),
    )


@pytest.mark.parametrize("device", ["Shutter", "Collimator"])
@pytest.mark.parametrize("shapes", [["CIRCULAR"], ["POLYGONAL"], ["CIRCULAR", "RECTANGULAR"]])
def test_nothing_outside_a_shape_is_seen(write_dicom, device, shapes):
    down, across = np.mgrid[-20:22, -25:23]
    inside = {
        "CIRCULAR": down**2 + across**2 <= 19**2,
        "POLYGONAL": abs(down) + abs(across) <= 19,
        "RECTANGULAR": down <= 10,
    }
    shown = np.all([inside[shape] for shape in shapes], axis=0)
    pixels = np.where(shown, 51, np.random.default_rng(0).integers(52, 256, shown.shape))
    outlines = rectangle(device, 0, 0, 31, 49) | {
        f"{device}Shape": shapes,
        f"CenterOfCircular{device}": [21, 26],
        f"RadiusOfCircular{device}": 19,
        f"VerticesOfThePolygonal{device}": [2, 26, 21, 45, 40, 26, 21, 7],
    }
    frame, film = (
        first(write_dicom(pixels.astype(np.uint8), Modality=modality, **outlines))
        for modality in ("US", "DX")
    )
    assert_allclose(frame, 0.2 * shown[np.ix_(shown.any(axis=1), shown.any(axis=0))])
    assert_allclose(film, np.full(frame.shape, 0.2))


@pytest.mark.parametrize("edges", [(3, -9, 12, 9), (5, 9, 32, 64), (2, 2, 10, 10), (0, 0, 0, 0)])
def test_a_collimator_that_would_cut_through_anatomy_is_ignored(write_dicom, picture, edges):
    path = write_dicom(picture, **rectangle("Collimator", *edges))
    assert_array_equal(first(path), first(write_dicom(picture)))


def test_a_shutter_is_cut_before_the_film_is_turned(write_dicom, picture):
    stored = np.pad(picture[:, ::-1], [(0, 0), (5, 0)])
    path = write_dicom(stored, PatientOrientation=["R", "F"], **rectangle("Shutter", 1, 6, 16, 37))
    assert_array_equal(first(path), first(write_dicom(picture)))


@pytest.mark.parametrize("across", ["L", "R", "H", "F"])
@pytest.mark.parametrize("backwards", [False, True])
def test_patient_orientation_turns_a_film_upright(write_dicom, picture, across, backwards):
    down = ("FH" if across in "LR" else "LR")[backwards]
    stored = picture if across in "LR" else picture.T
    stored = stored[:: -1 if backwards else 1, :: -1 if across in "RH" else 1].copy()
    path = write_dicom(stored, Modality="CR", PatientOrientation=[across, down + "P"])
    assert_array_equal(first(path), first(write_dicom(picture)))


@pytest.mark.parametrize(
    ("modality", "told"),
    [("US", ["R", "F"]), ("CR", ["R", "L"]), ("CR", ["R"]), ("CR", ["RT", "CD"])],
)
def test_an_orientation_that_does_not_apply_is_ignored(write_dicom, picture, modality, told):
    path = write_dicom(picture, Modality=modality, PatientOrientation=told)
    assert_array_equal(first(path), first(write_dicom(picture)))


@pytest.mark.parametrize(
    ("modality", "part", "more", "reason"),
    [
        ("DX", "CHEST", {}, ""),
        ("DX", "PORT CHEST", {}, ""),
        ("DX", "PECHO", {}, ""),
        ("DX", "KNEE", {"StudyDescription": "Chest and knee"}, "KNEE"),
        ("DX", "", {"AnatomicRegionSequence": code("1", "Hip joint")}, "HIP"),
        ("DX", "ABDOMEN", {}, "ABDOMEN"),
        ("DX", "ABDOMEN", {"PatientAge": "002D"}, ""),
        ("DX", "ABDOMEN", {"SeriesDescription": "Thorax pa"}, ""),
        ("DX", "CHEST", {"PresentationIntentType": "FOR PROCESSING"}, "FOR PROCESSING"),
        ("DX", "", {"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, "FOR PROCESSING"),
        ("CT", "HEAD", {}, "HEAD"),
        ("CT", "HEAD", {"StudyDescription": "CT head, neck, chest"}, ""),
        ("CT", "ABDOMEN", {}, ""),
        ("CT", "CHESTABDPELVIS", {}, ""),
        ("US", "ABDOMEN", {}, ""),
        ("US", "HEAD", {}, ""),
    ],
)
def test_only_what_is_plainly_no_chest_picture_is_unfit(
    write_dicom, picture, modality, part, more, reason
):
    path = write_dicom(
        picture, Modality=modality, BodyPartExamined=part, RescaleIntercept=-1024, **more
    )
    assert reason in pleura.read(path).unfit
    assert bool(pleura.read(path).unfit) == bool(reason)
