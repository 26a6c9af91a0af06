"""`python -m benchmarks.pictologics_peer LEVELS.npy` prints Pictologics' seconds and contrast.

It is run apart, since Pictologics needs a newer Python than Pleura does.
"""

import sys
from functools import partial

import numpy as np
from pictologics.features import texture

from benchmarks.timing import best_times

UNWANTED = dict.fromkeys(("calc_ngtdm", "calc_ngldm", "calc_glszm", "calc_gldzm"), False)


def features(levels: np.ndarray, mask: np.ndarray, count: int) -> dict[str, float]:
    matrices = texture.calculate_all_texture_matrices(levels, mask, count, **UNWANTED)
    pairs = texture.calculate_glcm_features(levels, mask, count, matrices["glcm"])
    return pairs | texture.calculate_glrlm_features(levels, mask, count, matrices["glrlm"])


if __name__ == "__main__":
    picture = np.load(sys.argv[1]).astype(float)
    # One slice, laid along whichever axis is quickest.
    volumes = [np.expand_dims(picture, axis) for axis in (0, 2)]
    jobs = [partial(features, one, np.ones(one.shape, np.uint8), int(one.max())) for one in volumes]
    contrast, _ = (job()["contrast_ACUI"] for job in jobs)
    print(min(best_times(*jobs, rounds=9)), contrast)
