"""The consensus values of the Image Biomarker Standardisation Initiative's digital phantom."""

import numpy as np
import pandas as pd
import pytest

from pleura.features.cooccurrence import (
    COOCCURRENCE_FEATURES,
    cooccurrence_features,
    cooccurrence_matrices,
)
from pleura.features.run_length import RUN_LENGTH_FEATURES, run_length_features, run_length_matrices
from pleura.features.statistics import first_order_statistics

GREY_LEVELS = 6
TAGS = {
    "contrast": "cm_contrast",
    "correlation": "cm_corr",
    "energy": "cm_energy",
    "homogeneity": "cm_inv_diff_mom",
    "entropy": "cm_joint_entr",
    "variance": "cm_joint_var",
    "dissimilarity": "cm_dissimilarity",
    "short_runs": "rlm_sre",
    "long_runs": "rlm_lre",
    "grey_nonuniformity": "rlm_glnu",
    "length_nonuniformity": "rlm_rlnu",
    "run_percentage": "rlm_r_perc",
    "low_grey_runs": "rlm_lgre",
    "high_grey_runs": "rlm_hgre",
    "short_low_grey_runs": "rlm_srlge",
    "short_high_grey_runs": "rlm_srhge",
    "long_low_grey_runs": "rlm_lrlge",
    "long_high_grey_runs": "rlm_lrhge",
}
SUMMED_AXES = {"2D_avg": (), "2D_comb": (1,), "2_5D_avg": (0,), "2_5D_comb": (0, 1)}


@pytest.fixture(scope="module")
def phantom(shared_data):
    voxels = pd.read_csv(shared_data / "ibsi" / "phantom_voxels.csv").sort_values(["z", "y", "x"])
    return tuple(voxels[column].to_numpy().reshape(4, 4, 5) for column in ("value", "mask"))


@pytest.fixture(scope="module")
def reference(shared_data):
    return pd.read_csv(shared_data / "ibsi" / "reference_values.csv", index_col="tag")["value"]


def to_three_digits(values):
    return [float(f"{value:.3g}") for value in values]


def test_statistics(phantom, reference):
    image, mask = (volume.reshape(-1, 5) for volume in phantom)
    values = first_order_statistics(image, mask=mask)
    values[1] **= 2
    tags = ["stat_mean", "stat_var", "stat_skew", "stat_kurt", "ih_entropy"]
    assert to_three_digits(values) == reference[tags].tolist()


@pytest.mark.parametrize("aggregation", SUMMED_AXES)
@pytest.mark.parametrize(
    ("count", "describe", "names"),
    [
        (cooccurrence_matrices, cooccurrence_features, COOCCURRENCE_FEATURES),
        (run_length_matrices, run_length_features, RUN_LENGTH_FEATURES),
    ],
)
def test_matrix_features(phantom, reference, aggregation, count, describe, names):
    matrices = np.zeros((4, 4, GREY_LEVELS, GREY_LEVELS), dtype=int)
    for padded, image, mask in zip(matrices, *phantom, strict=True):
        counts = count(image, GREY_LEVELS, mask=mask)
        padded[..., : counts.shape[2]] = counts
    merged = matrices.sum(axis=SUMMED_AXES[aggregation]).reshape(-1, GREY_LEVELS, GREY_LEVELS)
    tags = [f"{TAGS[name]}_{aggregation}" for name in names]
    assert to_three_digits(describe(merged).mean(axis=0)) == reference[tags].tolist()
