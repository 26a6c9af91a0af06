"""DICOM files made by the tests."""

import itertools

import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

CLASSES = {
    "CT": uid.CTImageStorage,
    "US": uid.UltrasoundMultiFrameImageStorage,
    "CR": uid.ComputedRadiographyImageStorage,
    "MR": uid.MRImageStorage,
}


def fill(dataset, attributes):
    """Set attributes by keyword. A list of dicts is a sequence, and None removes one."""
    for keyword, value in attributes.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = [fill(Dataset(), item) for item in value]
        if value is None:
            dataset.pop(keyword, None)
        elif isinstance(value, tuple):  # An ambiguous VR, and the value.
            dataset.add_new(keyword, *value)
        else:
            setattr(dataset, keyword, value)
    return dataset


@pytest.fixture
def write_dicom(tmp_path):
    """Write pixels as they are, or `encoded` frames of that size, with the given attributes."""
    serial = itertools.count(1)

    def write(
        pixels,
        name=None,
        *,
        photometric="MONOCHROME2",
        syntax=uid.ExplicitVRLittleEndian,
        encoded=None,
        fragments=1,
        bare=False,
        **attributes,
    ):
        number = next(serial)
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.SOPClassUID = CLASSES.get(
            attributes.get("Modality"), uid.SecondaryCaptureImageStorage
        )
        dataset.SOPInstanceUID = f"1.2.3.{number}"
        if pixels is not None:
            dataset.set_pixel_data(
                pixels,
                "RGB" if photometric[0] in "RY" else photometric,
                8 * pixels.itemsize,
                generate_instance_uid=False,
            )
            dataset.PhotometricInterpretation = photometric
        if encoded:
            dataset.PixelData = encapsulate(encoded, fragments, has_bot=False)
            dataset["PixelData"].VR = "OB"
        elif syntax == uid.RLELossless:
            dataset.compress(syntax, encoding_plugin="pydicom", generate_instance_uid=False)
        elif syntax == uid.ExplicitVRBigEndian:
            dataset.PixelData = pixels.byteswap().tobytes()
        fill(dataset, attributes)
        dataset.file_meta.TransferSyntaxUID = syntax
        if bare:
            del dataset.file_meta
        path = tmp_path / (name or f"{number}.dcm")
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(
            path,
            enforce_file_format=not bare,
            implicit_vr=syntax.is_implicit_VR,
            little_endian=syntax.is_little_endian,
        )
        return path

    return write


@pytest.fixture
def picture():
    """Every 8-bit level, in no order."""
    levels = np.random.default_rng(0).permutation(16 * 32) % 256
    return levels.reshape(16, 32).astype(np.uint8)


@pytest.fixture
def volume():
    """Hounsfield units, from the head down and as a radiologist sees them."""
    return np.random.default_rng(1).integers(-1024, 400, (4, 6, 8)).astype(np.int16)


@pytest.fixture
def write_series(write_dicom):
    """Write axial slices whose names and instance numbers both run from the feet up."""

    def write(volume, folder="series", prefix="", **attributes):
        return [
            write_dicom(
                (units + 1024).astype(np.uint16),
                f"{folder}/{prefix}{len(volume) - place}.dcm",
                **{
                    "Modality": "CT",
                    "SeriesInstanceUID": "1.2.4",
                    "InstanceNumber": len(volume) - place,
                    "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
                    "ImagePositionPatient": [0, 0, -5 * place],
                    "PixelSpacing": [0.75, 0.75],
                    "RescaleIntercept": -1024,
                    "RescaleSlope": 1,
                }
                | attributes,
            )
            for place, units in enumerate(volume)
        ]

    return write
