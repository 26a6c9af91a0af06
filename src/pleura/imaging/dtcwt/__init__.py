"""The 2-D dual-tree complex wavelet transform, with Kingsbury's near_sym_a and qshift_a filters."""

from pleura.imaging.dtcwt.forward import dtcwt
from pleura.imaging.dtcwt.inverse import inverse_dtcwt
from pleura.imaging.dtcwt.pyramid import ORIENTATIONS, Pyramid

__all__ = ["ORIENTATIONS", "Pyramid", "dtcwt", "inverse_dtcwt"]
