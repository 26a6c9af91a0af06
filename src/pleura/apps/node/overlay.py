"""An answer as a secondary capture image, for viewers that show no reports."""

import io
import textwrap
from itertools import accumulate

import numpy as np
from highdicom.sc import SCImage
from PIL import Image, ImageDraw
from pydicom import Dataset

from pleura.apps.consulting import drawn
from pleura.apps.node.origin import Origin, own_attributes
from pleura.cohorts.spelling import encodable
from pleura.models.card import NOTICE
from pleura.models.explaining import Explanation
from pleura.models.prediction import Prediction
from pleura.reports.explanation_picture import GAP, LEAST_WIDTH, explanation_png, font

SERIES_NUMBER = 9002


def overlay_image(
    name: str, origin: Origin, answer: Prediction, explanation: Explanation | None, scope: str
) -> bytes:
    png = drawn(explanation_png, explanation)
    page = Image.open(io.BytesIO(png)) if png else _in_words(answer)
    footer = _written([(f"About the model: {scope}", 15)] if scope else [], page.width)
    pixels = np.vstack([np.asarray(page), np.asarray(footer)])
    pixels = pixels[: len(pixels) // 2 * 2]  # DICOM allows no odd count of bytes.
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


def _in_words(answer: Prediction) -> Image.Image:
    """For a scan that has no answer, or could not be drawn."""
    if answer.prediction is None:
        reason = answer.reason[:1].upper() + answer.reason[1:]
        texts = [(f"No answer: {answer.status}", 30), (reason, 21)]
    else:
        texts = [(answer.in_words(), 21), ("The scan could not be drawn.", 15)]
    return _written([*texts, (NOTICE, 15)], LEAST_WIDTH)


def _written(texts: list[tuple[str, int]], width: int) -> Image.Image:
    """Paragraphs, each in its own size of letter."""
    lines = [
        (line, size)
        for text, size in texts
        for line in textwrap.wrap(encodable(text), int(1.65 * width / size))
    ]
    tops = list(accumulate((round(1.6 * size) for _, size in lines), initial=GAP // 2))
    page = Image.new("RGB", (width, tops[-1] + GAP // 2), "white")
    pen = ImageDraw.Draw(page)
    for (line, size), top in zip(lines, tops, strict=False):
        pen.text((GAP, top), line, "black", font(size))
    return page
