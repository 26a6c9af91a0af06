import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from pydicom import uid

from pleura.errors import ScanError
from pleura.scans.dicom import header
from pleura.scans.finding import Location, is_collection, locate_scans
from pleura.scans.reader import read
from pleura.scans.scan import Modality
from pleura.scans.source import Source, caching_headers


def assert_lung_window(scan, units):
    assert_allclose(scan.frames(), np.clip((units + 1350) / 1500, 0, 1), atol=1e-7)


def test_a_series_runs_from_the_head_down_in_the_lung_window(tmp_path, write_series, volume):
    write_series(volume, WindowCenter=40, WindowWidth=400)
    scan = read(tmp_path / "series")
    assert_lung_window(scan, volume)
    assert (scan.modality, scan.pixel_spacing_mm, scan.unfit) == (Modality.CT, (0.75, 0.75), "")


def test_without_positions_the_order_is_by_instance_number(tmp_path, write_series, volume):
    longer = np.concatenate([volume, volume + 1, volume + 2])  # 10.dcm sorts before 2.dcm.
    write_series(longer, ImagePositionPatient=None)
    assert_lung_window(read(tmp_path / "series"), longer[::-1])


@pytest.mark.parametrize(
    ("cosines", "store"),
    [
        ([-1, 0, 0, 0, -1, 0], lambda v: v[:, ::-1, ::-1]),
        ([-1, 0, 0, 0, 1, 0], lambda v: v[:, :, ::-1]),
        ([0, -1, 0, 1, 0, 0], lambda v: v[:, ::-1].transpose(0, 2, 1)),
    ],
    ids=["prone", "mirrored", "on the side"],
)
def test_slices_are_shown_as_radiologists_see_them(tmp_path, write_series, volume, cosines, store):
    write_series(store(volume), ImageOrientationPatient=cosines)
    assert_lung_window(read(tmp_path / "series"), volume)


def test_enhanced_frames_each_have_their_own_position_and_rescale(write_dicom, volume):
    order = [2, 0, 3, 1]
    per_frame = [
        {
            "PlanePositionSequence": [{"ImagePositionPatient": [0, 0, -place]}],
            "PixelValueTransformationSequence": [
                {"RescaleSlope": 0.5, "RescaleIntercept": -1024 - place, "RescaleType": "HU"}
            ],
        }
        for place in order
    ]
    shared = {
        "PlaneOrientationSequence": [{"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}],
        "PixelMeasuresSequence": [{"PixelSpacing": [0.5, 0.5]}],
    }
    path = write_dicom(
        np.stack([2 * (volume[place] + 1024 + place) for place in order]),
        SOPClassUID=uid.EnhancedCTImageStorage,
        PerFrameFunctionalGroupsSequence=per_frame,
        SharedFunctionalGroupsSequence=[shared],
    )
    assert_lung_window(read(path), volume)
    assert read(path).pixel_spacing_mm == (0.5, 0.5)


def test_a_deflated_volume_stored_from_the_feet_up_is_read_in_one_pass(write_dicom, monkeypatch):
    volume = np.random.default_rng(0).integers(-1024, 400, (12, 256, 256)).astype(np.int16)
    heights = [{"PlanePositionSequence": [{"ImagePositionPatient": [0, 0, z]}]} for z in range(12)]
    path = write_dicom(
        volume[::-1],
        syntax=uid.DeflatedExplicitVRLittleEndian,
        SOPClassUID=uid.EnhancedCTImageStorage,
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        PerFrameFunctionalGroupsSequence=heights,
    )
    scan, passes, begin = read(path), [], zlib.decompressobj
    monkeypatch.setattr(zlib, "decompressobj", lambda bits: passes.append(bits) or begin(bits))
    assert_lung_window(scan, volume)
    assert len(passes) == 1


def test_a_hint_gives_an_untagged_slice_the_lung_window(write_dicom, volume):
    assert_lung_window(read(write_dicom(volume[0]), modality=Modality.CT), volume[:1])


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"RescaleIntercept": None}, "not Hounsfield"),
        ({"RescaleType": "US", "ImageType": ["DERIVED", "PRIMARY"]}, "not Hounsfield"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, "localizer"),
    ],
)
def test_ct_that_no_model_may_see_still_decodes(write_series, volume, header, reason):
    scan = read(write_series(volume, **header)[0])
    assert reason in scan.unfit
    assert scan.frames().std() > 0.1


def test_a_folder_is_sorted_into_scans(tmp_path, write_series, write_dicom, volume, picture):
    alone = write_series(volume, "a")
    write_series(volume[:1], "a", "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_dicom(None, "a/report", Modality="SR", SOPClassUID=uid.BasicTextSRStorage)
    write_dicom(picture, "a/dose", Modality="RTDOSE", SOPClassUID=uid.RTDoseStorage)
    one = write_series(volume, "b", "x")
    two = write_series(volume, "b", "y", SeriesInstanceUID="1.2.5", Modality="MR")
    films = [write_dicom(picture, f"c/{n}", Modality="CR", SeriesInstanceUID="1.2") for n in "12"]
    Image.fromarray(picture).save(tmp_path / "c/3.png")
    assert locate_scans(tmp_path) == [
        Location(tmp_path / "a", tuple(alone[::-1])),
        Location(Path(f"{one[-1]}+series"), tuple(one[::-1])),
        Location(Path(f"{two[-1]}+series"), tuple(two[::-1])),
        *(Location(file, (file,)) for file in [*films, tmp_path / "c/3.png"]),
    ]
    assert_lung_window(read(locate_scans(tmp_path)[1]), volume)
    with pytest.raises(ScanError, match="holds 2 scans"):
        read(tmp_path / "b")
    with pytest.raises(ScanError, match=r"not an image \(Basic Text SR\)"):
        read(tmp_path / "a/report")


def test_a_copy_of_a_slice_counts_once(tmp_path, write_series, volume):
    shutil.copy(write_series(volume)[1], tmp_path / "series/copy.dcm")
    assert_lung_window(read(tmp_path / "series"), volume)


@pytest.mark.parametrize("kept_bytes", [0, 100, 200, 400, -10])
def test_a_damaged_slice_leaves_no_silent_hole(tmp_path, write_series, volume, kept_bytes):
    damaged = write_series(volume)[1]
    damaged.write_bytes(damaged.read_bytes()[:kept_bytes])
    (location,) = locate_scans(tmp_path)
    with pytest.raises(ScanError, match=f"slice {damaged.name}") as caught:
        read(location)
    assert caught.value.name == str(tmp_path / "series")


def test_a_stray_file_is_reported_apart_from_a_whole_series(tmp_path, write_series, volume):
    write_series(volume)
    (tmp_path / "series/VERSION").write_text("2")
    series, stray = locate_scans(tmp_path)
    assert_lung_window(read(series), volume)
    assert stray.path.name == "VERSION"


@pytest.fixture
def write_index(write_dicom):
    def write(*references):
        records = [{"DirectoryRecordType": "IMAGE", "ReferencedFileID": r} for r in references]
        return write_dicom(
            None,
            "disc/DICOMDIR",
            SOPClassUID=uid.MediaStorageDirectoryStorage,
            DirectoryRecordSequence=[{"DirectoryRecordType": "PATIENT"}, *records],
        )

    return write


def test_a_dicomdir_lists_its_export(tmp_path, write_index, write_dicom, picture):
    listed, unlisted = write_dicom(picture, "disc/a/im1"), write_dicom(picture, "disc/a/im2")
    index = write_index(["A", "IM1"], ["A", "IM1"], ["A", "LOST"])
    assert [is_collection(path) for path in (index, index.parent, listed)] == [True, True, False]
    assert [found.path for found in locate_scans(index)] == [tmp_path / "disc/a/LOST", listed]
    assert [found.path for found in locate_scans(index.parent)] == [listed, unlisted]
    index.write_bytes(index.read_bytes().partition(b"LOST")[0])
    with pytest.raises(ScanError, match="damaged"):
        locate_scans(index)


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("reference", [["..", "OUTSIDE"], "../OUTSIDE", "LINK"])
def test_a_dicomdir_cannot_lead_out_of_its_folder(write_index, write_dicom, picture, reference):
    index = write_index(reference)
    (index.parent / "LINK").symlink_to(write_dicom(picture, "OUTSIDE"))
    with pytest.raises(ScanError, match="outside its folder"):
        locate_scans(index)


@pytest.fixture
def write_slices(write_dicom, volume):
    """Write a slice for each (instance number, height, own attributes), and find the scans."""

    def write(slices, **shared):
        for number, (instance, height, own) in enumerate(slices):
            attributes = {
                "Modality": "CT",
                "StudyInstanceUID": "1.2.9",
                "SeriesInstanceUID": "1.2.4",
                "InstanceNumber": instance,
                "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                "ImagePositionPatient": [0, 0, height],
                "SliceThickness": 8,
            }
            path = write_dicom(volume[0], f"{number:03}.dcm", **attributes | shared | own)
        return locate_scans(path.parent)

    return write


def run(first, heights, **own):
    return [(first + place, height, own) for place, height in enumerate(heights)]


CHEST = range(0, 96, 8)


@pytest.mark.parametrize(
    "second",
    [
        run(101, CHEST),
        run(13, CHEST[::-1]),
        run(13, range(48, 144, 8)),
        run(13, range(3, 99, 8)),
        run(1, CHEST, AcquisitionNumber=2),
        run(1, range(4, 100, 8), AcquisitionNumber=2),
        run(1, CHEST, EchoNumbers=2),
        run(1, CHEST, TemporalPositionIdentifier=2),
        run(1, CHEST, AcquisitionTime="1200"),
    ],
)
def test_two_acquisitions_of_one_series_are_two_scans(tmp_path, write_slices, second):
    found = write_slices(run(1, CHEST) + second)
    files = tuple(sorted(tmp_path.iterdir()))
    assert [location.files for location in found] == [files[:12], files[12:]]
    assert [read(location).unfit for location in found] == ["", ""]
    assert "more than one acquisition" in read(Location(tmp_path, files)).unfit


def test_phases_numbered_at_each_position_are_parted(tmp_path, write_slices):
    found = write_slices(run(1, np.repeat(CHEST, 3).tolist()))
    files = tuple(sorted(tmp_path.iterdir()))
    assert [location.files for location in found] == [files[phase::3] for phase in range(3)]
    assert not any(read(location).unfit for location in found)


@pytest.mark.parametrize(
    "slices",
    [
        [(n, 8 * n, {"AcquisitionNumber": n // 4}) for n in range(12)],
        [(n, 8 * n, {"AcquisitionNumber": n}) for n in range(12)],
        [(n, 8 * n, {"SeriesInstanceUID": f"1.{n}"}) for n in range(12)],
        [
            (n, 8 * n, {"SeriesInstanceUID": f"1.{n}", "StudyInstanceUID": f"2.{n}"})
            for n in range(12)
        ],
        [(n, 8 * n, {"SeriesInstanceUID": None}) for n in range(12)],
        [(n * 5 % 12, 8 * n, {}) for n in range(12)],
        run(1, range(0, 240, 20), SliceThickness=1),
        run(1, [0] * 12),
        [(n, 8 * n, {}) for n in range(13) if n != 5],
    ],
    ids=[
        *("step and shoot", "an acquisition a slice", "a UID a slice", "all UIDs", "no UID"),
        *("shuffled numbers", "thin slices far apart", "blanked positions", "one missing"),
    ],
)
def test_one_pass_is_one_scan(write_slices, slices):
    (location,) = write_slices(slices)
    assert (read(location).frame_count, read(location).unfit) == (12, "")


@pytest.mark.parametrize(
    "slices",
    [
        [(n, 8 * n, {"PatientID": f"P{n}"}) for n in range(4)],
        [(n, 8 * n, {"SeriesNumber": n}) for n in range(4)],
        [(n, z, {"StudyInstanceUID": f"2.{n}"}) for n, z in [(40, -120), (12, 31), (77, 5)]],
        [(n, 8 * n, {"StudyInstanceUID": f"2.{n}"}) for n in range(2)],
        [(1, 0, {})] * 3,
    ],
)
def test_key_slices_of_other_patients_or_series_stay_apart(write_slices, slices):
    apart = [(n, z, own | {"SeriesInstanceUID": f"1.{i}"}) for i, (n, z, own) in enumerate(slices)]
    assert len(write_slices(apart)) == len(slices)


@pytest.mark.parametrize(
    ("kept", "shared", "reason"),
    [
        ([1, 12], {}, "10 of its 12 slices are missing"),
        ([5, 6], {}, "too little of a chest"),
        ([5, 6, 7], {}, "too little of a chest"),
        ([1, 3, 5, 7, 9, 11], {}, "5 of its 11"),
        ([1, 2, 3, 10, 11, 12], {"InstanceNumber": None}, "6 of its 12"),
        ([1, 2, 3, 10, 11, 12], {"ImagePositionPatient": None}, "6 of its 12"),
        ([1, 2, 3, 10, 11, 12], {"SliceThickness": None}, "6 of its 12"),
        ([*range(1, 20), *range(23, 41)], {}, "3 of its 40"),
        (range(1, 13), {"ImagesInAcquisition": 60}, "48 of its 60"),
    ],
)
def test_a_series_with_many_slices_missing_is_unfit(write_slices, kept, shared, reason):
    (location,) = write_slices([(number, 8 * number, {}) for number in kept], **shared)
    assert reason in read(location).unfit
    assert not read(location.files[0]).unfit


@pytest.mark.parametrize("zipped", [False, True])
def test_a_series_that_shares_its_folder_is_read_whole_by_its_path(
    tmp_path, write_series, volume, zipped
):
    write_series(volume)
    folder = tmp_path / "series"
    Image.new("L", (8, 8)).save(folder / "z.png")
    series, _ = locate_scans(Path(shutil.make_archive(folder, "zip", folder)) if zipped else folder)
    shown = Path(str(series.path))
    assert is_collection(shown)
    assert_lung_window(read(shown), volume)
    assert read(series.files[0]).frame_count == 1
    with pytest.raises(ScanError, match="names no scans"):
        read(folder / "z.png+series")


def test_headers_are_parsed_once_a_reading(tmp_path, write_series, volume, monkeypatch):
    write_series(volume)
    parsed, parse = [], header._parse
    monkeypatch.setattr(header, "_parse", lambda *given: parsed.append(given) or parse(*given))
    for reading in (1, 2):
        assert_lung_window(read(tmp_path / "series"), volume)
        assert len(parsed) == reading * len(volume)


def test_a_slice_that_changes_after_it_was_found_is_parsed_again(tmp_path, write_series, volume):
    write_series(volume)
    with caching_headers():
        (found,) = locate_scans(tmp_path / "series")
        found.files[0].write_bytes(b"no longer a slice")
        with pytest.raises(ScanError, match="damaged"):
            header.read_header(Source.from_file(str(found.files[0])))
