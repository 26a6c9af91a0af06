"""CT values: whether they are Hounsfield units, and the one window that they are shown in."""

from pleura.scans.grey import Grey, Pixels, to_grey

LUNG_LEVEL, LUNG_WIDTH = -600, 1500
AIR_AND_LUNG = (-1100, -400)
NOT_HOUNSFIELD = "its values are not Hounsfield units; export the original CT series"

_LEAST_SHARE_OF_AIR = 0.005


def lung_window(units: Pixels) -> Grey:
    return to_grey(units, LUNG_LEVEL - LUNG_WIDTH / 2, LUNG_LEVEL + LUNG_WIDTH / 2)


def looks_like_hounsfield(values: Pixels) -> bool:
    """Any slice of a chest shows air, which masks and shifted or normalised values lack."""
    air = (values >= AIR_AND_LUNG[0]) & (values <= AIR_AND_LUNG[1])
    return bool(air.mean() >= _LEAST_SHARE_OF_AIR)
