"""An answer as a secondary capture image, for viewers that show no reports."""

import io
import textwrap

import numpy as np
from highdicom.sc import SCImage
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from pleura.apps.node.origin import Origin, own_attributes
from pleura.models.card import NOTICE
from pleura.models.explaining import Explanation
from pleura.models.prediction import Prediction
from pleura.reports.explanation_picture import GAP, LEAST_WIDTH, explanation_png

SERIES_NUMBER = 9002


def overlay_image(
    name: str, origin: Origin, answer: Prediction, explanation: Explanation | None
) -> bytes:
    page = Image.open(io.BytesIO(explanation_png(explanation))) if explanation else _card(answer)
    # An even height, since DICOM allows no odd count of bytes.
    pixels = np.asarray(page)[: page.height // 2 * 2]
    image = SCImage(
        pixels,
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "F"),
        study_instance_uid=origin.text("StudyInstanceUID"),
        **own_attributes(name, "overlay", SERIES_NUMBER),
    )
    image.PatientOrientation = []  # highdicom insists on one, but a page has none.
    image.ImageType, image.ConversionType = ["DERIVED", "SECONDARY"], "WSD"
    image.ImageComments = NOTICE
    image.SourceImageSequence = [_reference(origin, instance) for instance in origin.instances]
    return origin.encoded(image)


def _reference(origin: Origin, instance: str) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = origin.header.sop_class
    reference.ReferencedSOPInstanceUID = instance
    return reference


def _card(answer: Prediction) -> Image.Image:
    """Why there is no answer."""
    reason = textwrap.wrap(answer.reason[:1].upper() + answer.reason[1:], 64)
    lines = [(f"No answer: {answer.status}", 30), *((line, 21) for line in reason), (NOTICE, 15)]
    page = Image.new("RGB", (LEAST_WIDTH, 40 * len(lines) + 2 * GAP), "white")
    pen = ImageDraw.Draw(page)
    for row, (line, size) in enumerate(lines):
        pen.text((GAP, GAP + 40 * row + 28), line, "black", ImageFont.load_default(size), "ls")
    return page
