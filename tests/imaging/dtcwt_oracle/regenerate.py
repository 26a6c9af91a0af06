"""Store the `dtcwt` package's outputs for seeded noise, so that the tests do not need it.

Install the peers of benchmarks/requirements.txt, then run from the repository's root:

    python -m tests.imaging.dtcwt_oracle.regenerate
"""

from pathlib import Path

import numpy as np

from benchmarks.texture_peer import public_transform

# No padding, padding at each level along each axis, and filters longer than the image.
SHAPES = ((16, 24), (21, 18), (20, 13), (5, 3), (2, 30))
LEVELS = 4


def main() -> None:
    arrays = {}
    for rows, columns in SHAPES:
        name = f"{rows}x{columns}"
        image = np.random.default_rng([rows, columns]).random((rows, columns), dtype=np.float32)
        pyramid = public_transform(image.astype(np.float64), LEVELS)
        arrays[f"{name}.image"] = image
        for level in range(LEVELS):
            subbands = np.moveaxis(pyramid.highpasses[level], 2, 0)
            arrays[f"{name}.lowpass{level + 1}"] = pyramid.scales[level].astype(np.float32)
            arrays[f"{name}.highpass{level + 1}"] = subbands.astype(np.complex64)
    np.savez_compressed(Path(__file__).with_name("outputs.npz"), **arrays)


if __name__ == "__main__":
    main()
