import csv
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pleura.errors import ScanError
from pleura.scans.dicom.header import read_header
from pleura.scans.dicom.pixel_data import PixelData
from pleura.scans.finding import locate_scans
from pleura.scans.patients import header_patient
from pleura.scans.reader import read
from pleura.scans.source import Source

# Cases are needed before any fixture runs. Without the table, one case is left to be skipped.
TABLE = Path(__file__).resolve().parents[3] / "shared/data/formats/expected.csv"
ROWS = list(csv.DictReader(TABLE.read_text().splitlines())) if TABLE.exists() else [{"path": ""}]

pytestmark = pytest.mark.filterwarnings("ignore:Incorrect value for Specific Character Set")

CROPPED = {
    "two_frames_rle_palette_regions.dcm": (459, 680),
    "cine_jpeg_fragmented.dcm": (202, 320),
    "uncompressed_ybr422.dcm": (480, 616),
    "jpeg_lossless_mono.dcm": (721, 997),
    "segmented_palette_16bit.dcm": (392, 608),
}
UNFIT = {
    *("chest_localizer_jpeg_lossless.dcm", "6293", "6924"),
    "enhanced_multiframe_jpegls.dcm",
    "segmented_palette_16bit.dcm",  # Two pictures side by side.
    *("hip_cr_jpeg_extended_12bit.dcm", "hip_cr_jpegls.dcm", "6154", "6247", "6278"),  # Hip, neck.
    *("head_jpeg2000_sign_mismatch.dcm", "17106", "17136", "17166", "17196"),  # Head.
}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["path"])
def test_each_file_is_read_as_expected(shared_data, row):
    path = shared_data / "formats" / row["path"]
    if row["frames"] == "0":
        with pytest.raises(ScanError, match="not an image"):
            read(path)
        return
    scan = read(path)
    stored_shape = int(row["rows"]), int(row["columns"])
    assert (scan.frame_count, scan.stored_shape) == (int(row["frames"]), stored_shape)
    assert (scan.stored_modality or "", bool(scan.unfit)) == (row["modality"], path.name in UNFIT)
    if path.parent.name == "ultrasound":
        assert scan.shape == CROPPED.get(path.name, stored_shape)
    frame = scan.frames([0])[0]
    if path.name.startswith("chest_") and path.parent.name == "xray":
        rows, columns = np.array(frame.shape) // 10
        spine, lung = (frame[3 * rows : 6 * rows, n * columns : (n + 1) * columns] for n in (5, 2))
        assert (spine.mean() > lung.mean()) == ("retagged" not in path.name)
    if path.parent.name != "nifti":
        pixels = PixelData.of(read_header(Source.from_file(str(path))))
        stored = np.stack(list(pixels.stored(range(pixels.count))))
        lossy = row["transfer_syntax"].endswith((".50", ".51", ".91"))
        ends = [int(row["decoded_min"]), int(row["decoded_max"])]
        assert_allclose([stored.min(), stored.max()], ends, atol=3 * lossy)
        assert stored.mean() == pytest.approx(
            float(row["decoded_mean"]), abs=0.3 if lossy else 0.01
        )


def test_files_that_hold_the_same_picture_agree(shared_data):
    def frames(name):
        return read(shared_data / "formats" / name).frames()

    assert_array_equal(frames("nifti")[8:20], frames("ct_series")[:, ::3, ::3])
    assert_array_equal(frames("ct/deflated_padding.dcm"), frames("ct/big_endian_padding.dcm"))
    negative = frames("xray/chest_cr_mono2_retagged_mono1.dcm")
    assert_allclose(1 - negative, frames("xray/chest_cr_mono2_jpeg.dcm"), atol=1e-6)


def test_an_export_is_the_same_by_its_index_or_its_folder(shared_data):
    found = locate_scans(shared_data / "formats/dicomdir/DICOMDIR")
    assert found == locate_scans(shared_data / "formats/dicomdir")
    assert sum(len(location.files) for location in found) == 31 - 2  # Less the localizers.
    assert len({header_patient(location).pseudonym for location in found}) == 2
    assert locate_scans(shared_data / "formats/non_image") == []
