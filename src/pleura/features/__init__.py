"""Array in, named numbers out."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pleura.features.transformer import DtcwtTexture

__all__ = ["DtcwtTexture"]


def __getattr__(name: str) -> object:
    # scikit-learn takes a second to import, and prediction does not need it.
    if name == "DtcwtTexture":
        from pleura.features.transformer import DtcwtTexture

        return DtcwtTexture
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
