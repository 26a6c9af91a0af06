import gzip
import itertools

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pleura.errors import ScanError
from pleura.scans.reader import read
from pleura.scans.scan import Modality


def as_image(volume, kind=nibabel.Nifti1Image):
    return kind(volume.T, np.diag([-0.75, -0.75, -5, 1]))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_every_axis_order_equals_the_dicom_series(tmp_path, write_series, volume, order):
    write_series(volume)
    series = read(tmp_path / "series")
    for flips in itertools.product((1, -1), repeat=3):
        as_image(volume).as_reoriented(np.c_[order, flips]).to_filename(tmp_path / "ct.nii.gz")
        scan = read(tmp_path / "ct.nii.gz")
        assert_array_equal(scan.frames(), series.frames(), strict=True)
        assert_array_equal(scan.frames([3, 1]), series.frames([3, 1]))
        assert (scan.modality, scan.pixel_spacing_mm, scan.unfit) == (Modality.CT, (0.75, 0.75), "")


def test_scaling_byte_order_and_nifti2(tmp_path, volume):
    as_image(volume).to_filename(tmp_path / "plain.nii")
    header = as_image(volume, nibabel.Nifti2Image).header.as_byteswapped(">")
    header["scl_slope"], header["scl_inter"], header["vox_offset"] = 0.5, -1024, 544
    stored = (2 * (volume + 1024)).astype(">i2")
    (tmp_path / "other").write_bytes(header.binaryblock + bytes(4) + stored.tobytes())
    assert_array_equal(read(tmp_path / "other").frames(), read(tmp_path / "plain.nii").frames())


@pytest.mark.parametrize(
    "change", [lambda v: v + 1024, lambda v: v / 1000, lambda v: (v > 0).astype(np.uint8)]
)
def test_values_that_are_not_hounsfield_units_are_unfit(tmp_path, volume, change):
    as_image(change(volume)).to_filename(tmp_path / "ct.nii")
    scan = read(tmp_path / "ct.nii")
    assert "not Hounsfield" in scan.unfit
    assert scan.frames().std() > 0.05


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        ((30000, 30000, 1), "over the limit"),
        ((4000, 4000, 4000), "over the limit"),
        ((8, 6, 2, 2), "not one grey volume"),
        ((8, 6, 5), "damaged"),
    ],
)
def test_the_header_is_checked_before_any_voxel(tmp_path, volume, shape, reason):
    header = as_image(volume).header
    header.set_data_shape(shape)
    (tmp_path / "ct").write_bytes(gzip.compress(header.binaryblock + bytes(4) + volume.tobytes()))
    with pytest.raises(ScanError, match=reason):
        read(tmp_path / "ct")


def test_a_wrong_checksum_is_noticed(tmp_path, volume):
    packed = bytearray(gzip.compress(as_image(volume).to_bytes(), compresslevel=0))
    packed[-20] ^= 1
    (tmp_path / "ct").write_bytes(packed)
    with pytest.raises(ScanError, match="damaged"):
        read(tmp_path / "ct")


def test_another_gzip_file_is_told_apart(tmp_path):
    (tmp_path / "scans.tgz").write_bytes(gzip.compress(bytes(1000)))
    with pytest.raises(ScanError, match="not a NIfTI volume"):
        read(tmp_path / "scans.tgz")
