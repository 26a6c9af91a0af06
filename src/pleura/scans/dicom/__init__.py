"""DICOM files, series and exports, through pydicom."""

import logging
import warnings

import pydicom

# pydicom's warnings and logs quote values, which may name the patient. These are set for the
# whole process because setting them around a call is not safe among threads.
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
pydicom.config.logger.setLevel(logging.CRITICAL + 1)
