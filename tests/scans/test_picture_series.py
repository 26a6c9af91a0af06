import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.ndimage import gaussian_filter

from pleura.errors import ScanError
from pleura.scans.finding import locate_scans
from pleura.scans.reader import read


def slices_of(patient, count=12):
    """Synthetic anatomy that changes little from one slice to the next."""
    noise = gaussian_filter(np.random.default_rng(patient).normal(size=(count, 96, 96)), 3)
    return list(np.round((noise - noise.min()) / np.ptp(noise) * 255).astype(np.uint8))


def write(folder, pictures, name="slice {}.png".format):
    for number, picture in enumerate(pictures, 1):
        Image.fromarray(picture).save(folder / name(number))


@pytest.mark.parametrize("name", ["slice {}.png", "IM-0002-{:04}.jpg", "{}0.bmp"])
def test_numbered_slices_are_one_series_in_natural_order(tmp_path, name):
    write(tmp_path, slices_of(0), name.format)
    scan = read(tmp_path, modality="ct")
    assert_allclose(scan.frames() * 255, slices_of(0), atol=12 if "jpg" in name else 1e-3)
    assert scan.modality == "ct"
    assert len(locate_scans(tmp_path)) == len(locate_scans(tmp_path, "xray")) == 12


@pytest.mark.parametrize(
    ("pictures", "name"),
    [
        ([slices_of(patient)[0] for patient in range(12)], "{}.png".format),
        (slices_of(0, 6) + slices_of(1, 6), "case ({}).png".format),
        (slices_of(0), lambda number: f"p{number // 4}_{number % 4}.png"),
        (slices_of(0), lambda number: f"{number**3}.png"),
        ([*slices_of(0, 11), slices_of(0)[-1][1:]], "{}.png".format),
    ],
    ids=["a slice a patient", "two patients", "patients' numbers", "no count", "two sizes"],
)
def test_other_pictures_stay_apart(tmp_path, pictures, name):
    write(tmp_path, pictures, name)
    assert len(locate_scans(tmp_path, "ct")) == 12


@pytest.mark.parametrize("kept_bytes", [0, 300])
def test_a_damaged_slice_fails_its_series(tmp_path, kept_bytes):
    write(tmp_path, slices_of(0))
    damaged = tmp_path / "slice 5.png"
    damaged.write_bytes(damaged.read_bytes()[:kept_bytes])
    with pytest.raises(ScanError, match=r"slice 5\.png"):
        read(tmp_path, modality="ct").frames()


def test_uploads_are_ordered_by_the_senders_names(tmp_path):
    pytest.importorskip("fastapi")
    from pleura.apps.web.answering import gather_scans
    from pleura.apps.web.uploads import SentFile

    (tmp_path / "ct").mkdir()
    write(tmp_path / "ct", slices_of(0))
    (shelf := tmp_path / "shelf").mkdir()
    originals = [*sorted((tmp_path / "ct").iterdir()), tmp_path / "ct.zip"]
    shutil.make_archive(tmp_path / "ct", "zip", tmp_path / "ct")
    files = [
        SentFile("file", file.name, shutil.copy(file, shelf / f"upload-{number:06}"), shelf)
        for number, file in enumerate(originals)
    ]
    scans, left_out = gather_scans(files, "ct")
    names = [f"slice {number}.png" for number in range(1, 13)]
    assert [[file.name for file in scan.files] for scan in scans] == [
        names,
        [f"ct.zip/{name}" for name in names],
    ]
    assert not left_out
    assert len(gather_scans(files, "xray")[0]) == 24
