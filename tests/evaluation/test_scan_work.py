from pathlib import Path

import cv2
import numpy as np
import pytest

from pleura.cohorts.cohort import Entry
from pleura.errors import ScanError
from pleura.extraction.extractor import OUT_OF_MEMORY, attempt

ENTRY = Entry(name="film.jpg", path=Path("film.jpg"))


def as_onnx_runtime_fails(_):
    raise RuntimeError("Status Message: Failed to allocate memory for requested buffer of size 9")


@pytest.mark.parametrize(
    "work",
    [
        lambda _: np.empty(2**60, np.uint8),
        lambda _: cv2.resize(np.zeros((2, 2), np.uint8), (2**29, 2**29)),
        as_onnx_runtime_fails,
    ],
)
def test_a_failed_allocation_is_one_scans_error(work):
    error = attempt(work, ENTRY)
    assert isinstance(error, ScanError)
    assert (error.name, error.reason) == ("film.jpg", OUT_OF_MEMORY)


def test_a_fault_of_ours_is_not_blamed_on_memory():
    with pytest.raises(cv2.error):
        attempt(lambda _: cv2.resize(np.zeros((2, 2), np.uint8), (0, 0)), ENTRY)
