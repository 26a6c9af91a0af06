"""One model of several sources of evidence, each weighted by how much it helps."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.utils.extmath import randomized_svd

from pleura.learning.classifier import Classifier
from pleura.learning.clinical_coding import design_matrix, fit_codings
from pleura.learning.curved import CurvedPredictor
from pleura.learning.folds import held_out_weights, inner_splits
from pleura.learning.linear import softmax
from pleura.learning.mixing import choose_mix, choose_sharpness
from pleura.learning.ridge import Matrix, Ridge
from pleura.learning.samples import Codes, Samples

# A value counts as no further than this many standard deviations from the mean.
REACH = 4
MOST_COMPONENTS = 32
# So that no component is one patient's own.
PATIENTS_A_COMPONENT = 10
# The weight of the components' products, beside 1 for the features.
BEND = 0.7


class Blend(Classifier):
    """Ridge regression on features named `source.family.anything`, and on their altered copies."""

    predictor_: CurvedPredictor

    def __init__(self, names: Sequence[str], *, random_state: int = 0) -> None:
        self.names = names
        self.random_state = random_state

    def fit(self, samples: Samples, labels: Codes, groups: Codes) -> Self:
        self.classes_, codes = np.unique(labels, return_inverse=True)
        codings, features = fit_codings(samples, groups), np.arange(len(self.names), dtype=np.int32)
        clinical = design_matrix(samples, codings, np.arange(0)).astype(np.float32)
        design = np.block([[clinical, version] for version in (samples.values, *samples.copies)])
        centre, spread = _standardise(design)
        names = ["clinical.values"] * clinical.shape[1] + list(self.names)
        titles, sources, scales = _sources(names, spread > 0)
        design *= scales

        _, first, scans = np.unique(samples.scans, return_index=True, return_inverse=True)
        scans = np.resize(scans, len(design))
        shares = (1 / np.bincount(scans)[scans]).astype(np.float32)
        by_scan = csr_array((shares, (scans, np.arange(len(scans))))) @ design
        mix, penalty = choose_mix(by_scan, sources, codes[first], groups[first], self.random_state)
        self.shares_ = dict(zip(titles, mix.tolist(), strict=True))
        emphasis = np.sqrt(mix, dtype=np.float32)[sources]
        design *= emphasis

        count = min(MOST_COMPONENTS, len(np.unique(groups)) // PATIENTS_A_COMPONENT, len(names))
        loadings = _principal_axes(by_scan * emphasis, count, self.random_state)
        components = design @ loadings
        products = BEND * components[:, :, None] * components[:, None, :]
        design = np.hstack([design, products.reshape(len(design), count**2)])
        ridge = Ridge(design, np.resize(codes, len(design)), shares)

        scores, held_out = np.zeros((len(codes), len(self.classes_))), np.zeros(len(codes), bool)
        for train, held in inner_splits(codes, groups, self.random_state):
            weights, bias = ridge.solve(np.flatnonzero(np.isin(scans, scans[train])), penalty)
            scores[held], held_out[held] = design[held] @ weights + bias, True
        rows = np.flatnonzero(held_out)
        by_row = held_out_weights(codes[first], groups[first])[scans] * shares
        tested = (scores[rows], codes[rows], by_row[rows], groups[rows])
        sharpness = choose_sharpness(*tested) if len(rows) else 1
        self.held_out_ = rows, softmax(sharpness * scores[rows])

        weights, bias = (sharpness * part for part in ridge.solve(np.arange(len(design)), penalty))
        factors = (scales * emphasis / np.where(spread > 0, spread, np.inf))[:, None]
        self.predictor_ = CurvedPredictor(
            clinical=codings,
            features=features,
            centre=centre,
            reach=REACH * spread,
            weights=(factors * weights[: len(names)]).astype(np.float32),
            bias=bias,
            loadings=(factors * loadings).astype(np.float32),
            curvature=BEND * weights[len(names) :].T.reshape(len(bias), count, count),
        )
        return self


def _principal_axes(design: Matrix, count: int, seed: int) -> Matrix:
    if not count:
        return np.empty((design.shape[1], 0), np.float32)
    return randomized_svd(design, count, n_iter=3, random_state=seed)[2].T


def _standardise(design: NDArray[np.float32]) -> tuple[Matrix, Matrix]:
    """In place, with gaps at the mean. Gives each column's mean and standard deviation."""
    missing = np.isnan(design)
    design[missing] = 0
    known = np.maximum(len(design) - missing.sum(axis=0), 1)
    centre = (design.sum(axis=0, dtype=float) / known).astype(np.float32)
    design -= centre
    design[missing] = 0
    spread = np.sqrt(np.einsum("rf,rf->f", design, design) / known, dtype=np.float32)
    spread[spread <= 1e-6 * abs(centre)] = 0  # Rounding, in a constant column.
    design /= np.where(spread > 0, spread, np.inf).astype(np.float32)
    design.clip(-REACH, REACH, out=design)
    return centre, spread


def _sources(names: Sequence[str], varying: NDArray[np.bool_]) -> tuple[list[str], Codes, Matrix]:
    """The sources, each column's, and scales under which sources weigh alike, as do families."""
    parts = [name.split(".", 2)[:2] for name in names]
    titles, sources = np.unique([source for source, _ in parts], return_inverse=True)
    _, first, families = np.unique(
        [".".join(part) for part in parts], return_index=True, return_inverse=True
    )
    sizes = np.bincount(families, varying)
    siblings = np.bincount(sources[first], sizes > 0)
    scales = 1 / np.sqrt(np.maximum(sizes[families] * siblings[sources], 1))
    return titles.tolist(), sources, scales.astype(np.float32)
