"""Sub-band texture as a scikit-learn transformer."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from pleura.features.subband_texture import subband_feature_names, subband_texture
from pleura.runner import core_count


class DtcwtTexture(TransformerMixin, BaseEstimator):
    """Texture features of the dual-tree complex wavelet sub-images of each frame.

    It learns nothing, so `transform` needs no `fit`. `levels` is the depth of the transform and
    `grey_levels` the size of the matrices. `n_jobs` counts threads as scikit-learn does (None
    is one, -1 every core) and never changes the result.

    >>> DtcwtTexture(levels=3).fit_transform(np.zeros((2, 500, 400))).shape
    (2, 3738)
    """

    def __init__(self, levels: int = 3, n_jobs: int | None = None, *, grey_levels: int = 8) -> None:
        self.levels = levels
        self.n_jobs = n_jobs
        self.grey_levels = grey_levels

    def fit(self, frames: ArrayLike, y: object = None) -> Self:
        """Check the settings and the shape of the frames."""
        self._feature_names()
        self._thread_count()
        _as_frames(frames)
        return self

    def transform(self, frames: ArrayLike) -> NDArray[np.float32]:
        """From (frames, rows, columns) of any real type to (frames, 1246 * levels) float32."""
        stack = _as_frames(frames)
        features = np.empty((len(stack), len(self._feature_names())), dtype=np.float32)

        def describe(index: int) -> None:
            try:
                features[index] = subband_texture(
                    stack[index], self.levels, grey_levels=self.grey_levels
                )
            except ValueError as error:
                raise ValueError(f"Frame {index}: {error}") from None

        with ThreadPoolExecutor(self._thread_count()) as pool:
            list(pool.map(describe, range(len(stack))))
        return features

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The name of each column that `transform` returns."""
        return np.array(self._feature_names(), dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _feature_names(self) -> tuple[str, ...]:
        return subband_feature_names(self.levels, grey_levels=self.grey_levels)

    def _thread_count(self) -> int:
        if self.n_jobs is None:
            return 1
        if not isinstance(self.n_jobs, int | np.integer) or self.n_jobs == 0:
            raise ValueError(
                f"n_jobs must be None or a whole number other than 0, not {self.n_jobs!r}."
            )
        return int(self.n_jobs if self.n_jobs > 0 else max(core_count() + 1 + self.n_jobs, 1))


def _as_frames(frames: ArrayLike) -> NDArray[Any]:
    try:
        stack = np.asarray(frames)
    except ValueError:
        raise ValueError("The frames differ in shape. Resize them to one size first.") from None
    if stack.ndim != 3:
        advice = {2: " For one frame, pass frame[None].", 4: " Convert colour to grey first."}
        raise ValueError(
            f"Frames must have shape (frames, rows, columns), not {stack.shape}."
            + advice.get(stack.ndim, "")
        )
    return stack
