import gzip
import io

import av
import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from pleura.errors import ScanError
from pleura.scans.finding import Location, locate_scans
from pleura.scans.patients import header_patient
from pleura.scans.reader import read

pytestmark = pytest.mark.filterwarnings("ignore:::pydicom.*")

PLACES = st.integers(0, 2**16)


@pytest.fixture(
    params=["native", "bare", "deflated", "rle", "jpeg", "jpeg2000", "jpegls", "nifti", "gzip"]
)
def whole(request, write_dicom, picture, volume):
    form = request.param
    if form in ("nifti", "gzip"):
        data = nibabel.Nifti1Image(volume, np.eye(4)).to_bytes()
        return data if form == "nifti" else gzip.compress(data, mtime=0)
    encoded = None
    if form == "jpegls":
        encoder = av.CodecContext.create("jpegls", "w")
        encoder.height, encoder.width, encoder.pix_fmt = *picture.shape, "gray"
        packets = encoder.encode(av.VideoFrame.from_ndarray(picture, "gray")) + encoder.encode(None)
        encoded = [bytes(packets[0])] * 2
    elif form.startswith("jpeg"):
        stream = io.BytesIO()
        Image.fromarray(picture).save(stream, form)
        encoded = [stream.getvalue()] * 2
    syntax = {
        "native": uid.ExplicitVRLittleEndian,
        "bare": uid.ImplicitVRLittleEndian,
        "deflated": uid.DeflatedExplicitVRLittleEndian,
        "rle": uid.RLELossless,
        "jpeg": uid.JPEGBaseline8Bit,
        "jpeg2000": uid.JPEG2000Lossless,
        "jpegls": uid.JPEGLSLossless,
    }[form]
    return write_dicom(
        np.stack([picture] * 2),
        syntax=syntax,
        encoded=encoded,
        bare=form == "bare",
        Modality="US",
        PatientID="M71",
        FrameTime=40,
        PixelSpacing=[1, 1],
        RescaleSlope=2,
        WindowCenter=100,
        WindowWidth=300,
    ).read_bytes()


def frames_or_none(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    header_patient(Location(path, (path,)))
    locate_scans(path.parent)
    try:
        scan = read(path)
        frames = scan.frames()
    except ScanError as error:
        assert error.name == str(path)
        assert "M71" not in error.reason
        return None
    assert (frames.shape, frames.dtype) == ((scan.frame_count, *scan.shape), np.float32)
    assert 0 <= frames.min() <= frames.max() <= 1
    return frames


@given(place=PLACES)
def test_a_truncated_file_is_an_error_or_has_lost_nothing(tmp_path, whole, place):
    path = tmp_path / "cut/scan"
    frames = frames_or_none(path, whole[: place % len(whole)])
    assert locate_scans(path.parent) == [Location(path, (path,))]
    assert frames is None or np.array_equal(frames, frames_or_none(path, whole))


@given(changes=st.lists(st.tuples(PLACES, st.integers(0, 255)), min_size=1, max_size=4))
def test_an_altered_file_is_an_error_or_valid_and_prints_nothing(tmp_path, capfd, whole, changes):
    data = bytearray(whole)
    for place, value in changes:
        data[place % len(data)] = value
    frames_or_none(tmp_path / "altered/scan", data)
    assert capfd.readouterr() == ("", "")


def test_a_copy_that_ends_in_zeros_is_damaged(tmp_path, write_dicom, picture):
    (tmp_path / "scan").write_bytes(write_dicom(picture).read_bytes()[:132] + bytes(10**7))
    with pytest.raises(ScanError, match="damaged"):
        read(tmp_path / "scan")
