"""The signs that a clinician reads in lung ultrasound, measured without any training."""

from pleura.features.signs.measuring import measure_signs
from pleura.features.signs.record import SIGN_COLUMNS, SIGN_FEATURES, Signs

__all__ = ["SIGN_COLUMNS", "SIGN_FEATURES", "Signs", "measure_signs"]
