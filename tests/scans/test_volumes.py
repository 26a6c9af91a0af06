import gzip
import itertools
import re
import zlib

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pleura.errors import ScanError
from pleura.scans.finding import locate_scans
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


def write_text_volume(path, stored, steps, *, packed=False, data_file=None, changes=()):
    """`stored` is indexed from the slowest axis; `steps` has a row for each, from the fastest."""
    sizes, raw = " ".join(map(str, stored.shape[::-1])), stored.astype(">i2").tobytes()
    if path.suffix in (".nrrd", ".nhdr"):
        vectors = " ".join(f"({','.join(map(str, step))})" for step in steps)
        header = (
            f"NRRD0004\ntype: short\ndimension: {stored.ndim}\nspace: left-posterior-superior\n"
            f"sizes: {sizes}\nspace directions: {vectors}\nendian: big\ntype:=a note\n"
            f"encoding: {'gzip' if packed else 'raw'}\n"
        ) + (f"data file: {data_file}\n" if data_file else "\n")
        raw = gzip.compress(raw) if packed else raw
    else:
        spacings = np.linalg.norm(steps, axis=1)
        header = (
            f"ObjectType = Image\nNDims = {stored.ndim}\nBinaryDataByteOrderMSB = True\n"
            f"CompressedData = {packed}\nElementSpacing = {' '.join(map(str, spacings))}\n"
            f"TransformMatrix = {' '.join(map(str, (steps / spacings[:, None]).ravel()))}\n"
            f"DimSize = {sizes}\nElementType = MET_SHORT\n"
            f"ElementDataFile = {data_file or 'LOCAL'}\n"
        )
        raw = zlib.compress(raw) if packed else raw
    for old, new in changes:
        header = header.replace(old, new)
    path.write_bytes(header.encode() + (b"" if data_file else raw))
    if data_file:
        (path.parent / data_file).write_bytes(raw)
    return path


AXIAL = np.diag([0.75, 0.75, -5])


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nhdr", ".mhd"])
def test_nrrd_and_metaimage_equal_the_dicom_series(tmp_path, write_series, volume, suffix, packed):
    series = read(write_series(volume)[0].parent)
    data_file = "voxels.raw" if suffix in (".nhdr", ".mhd") else None
    for order in itertools.permutations(range(3)):
        for flips in ([], [0], [1, 2]):
            steps = AXIAL[::-1] * [[-1 if axis in flips else 1] for axis in range(3)]
            stored, steps = np.flip(volume, flips).transpose(order), steps[list(order)][::-1]
            path = tmp_path / f"ct{suffix}"
            scan = read(write_text_volume(path, stored, steps, packed=packed, data_file=data_file))
            assert np.array_equal(scan.frames(), series.frames())
            assert (scan.modality, scan.pixel_spacing_mm, scan.unfit) == ("ct", (0.75, 0.75), "")
    # The voxels are one of the scan's files, so that the feature cache sees them change.
    files = (path, tmp_path / data_file) if data_file else (path,)
    assert locate_scans(tmp_path)[0].files == files


def test_nrrd_may_point_to_the_right_and_front(tmp_path, volume):
    plain = read(write_text_volume(tmp_path / "a.nrrd", volume, AXIAL))
    ras = [("left-posterior", "right-anterior")]
    other = write_text_volume(tmp_path / "b.nrrd", volume, AXIAL * [-1, -1, 1], changes=ras)
    assert np.array_equal(read(other).frames(), plain.frames())


def test_a_film_in_metaimage_is_not_taken_for_ct(tmp_path, picture):
    path = write_text_volume(tmp_path / "film.mha", picture, np.eye(2))
    scan = read(path)
    assert (scan.modality, scan.unfit) == (None, "")
    assert np.allclose(scan.frames()[0] * 255, picture)
    assert "Hounsfield" in read(path, modality="ct").unfit


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
@pytest.mark.parametrize("packed", [False, True])
def test_text_headers_are_checked_before_inflating(tmp_path, volume, suffix, packed):
    path = tmp_path / f"ct{suffix}"
    write_text_volume(path, volume, AXIAL, packed=packed, changes=[("8 6 4", "4000 4000 4000")])
    with pytest.raises(ScanError, match="over the limit"):
        read(path)
    whole = write_text_volume(path, volume, AXIAL, packed=packed).read_bytes()
    path.write_bytes(whole[:-2])
    with pytest.raises(ScanError, match="damaged"):
        read(path)


@pytest.mark.parametrize(
    ("header", "data_file"),
    [("a.mhd", "../other.raw"), ("a.nhdr", "{}/other.raw"), ("a.mhd", "key"), ("a.mha", "a.raw")],
)
def test_a_detached_header_reads_no_other_file(tmp_path, volume, header, data_file):
    (tmp_path / "in").mkdir()
    path = tmp_path / "in" / header
    write_text_volume(path, volume, AXIAL, data_file=data_file.format(tmp_path))
    with pytest.raises(ScanError, match="beside"):
        read(path)


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_a_volume_with_no_orientation_is_unfit(tmp_path, volume, suffix):
    path = tmp_path / f"ct{suffix}"
    if suffix == ".nii":
        nibabel.Nifti1Image(volume.astype("i2"), None).to_filename(path)
    else:
        write_text_volume(path, volume, np.eye(3))
        assert not read(path).unfit
        stated = rb"(space directions|TransformMatrix).*\n"
        path.write_bytes(re.sub(stated, b"", path.read_bytes(), count=1))
    assert read(path).unfit.code == "no_orientation"
