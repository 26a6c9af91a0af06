"""Pleura's jobs with public libraries alone: `python -m benchmarks.peers JOB FILE...`.

Each job imports only what it needs, so that a new process pays for no more. Networks have random
weights, which saves them the time of loading any.

No peer checks a scan, and those of the texture recipes only measure features. For `evaluate` and
`train` they add five folds and a final fit of `SelectKBest` and LDA, but no intervals or report.

| Job | What the peer does |
| `auto`, `signs`, `inspect` | OpenCV decodes the film, or the clip, and converts five frames |
| A CT series | pydicom reads each file and its `pixel_array` |
| `dtcwt-lda` | The same 3,738 features of five frames, which the suite `texture` checks to agree |
| `kurtosis-entropy` | Decodes to 8 bits, shrinks, and takes the two features |
| `haralick-tree` | Pleura's U-Net, sharpening, mahotas' 13 features, and statistics of Haar bands |
| `phase-cnn` | One energy image a frame, where Pleura makes five images, then the same network |
| `wavelet-cnn` | The same transform in PyWavelets, then timm's ResNet-18 |
| `segment` | Decoding, Pleura's U-Net, and enlarging its maps. It writes no file |
"""

import sys
import warnings
from functools import cache
from pathlib import Path

import cv2
import numpy as np

UNET = Path(__file__).parents[1] / "src" / "pleura" / "imaging" / "lung_unet.onnx"


def clip_frames(path: str, wanted: int = 5) -> np.ndarray:
    """OpenCV decodes every frame, but converts only those wanted."""
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    numbers = [int((place + 0.5) * count / wanted) for place in range(wanted)]
    frames, number = [], 0
    while capture.grab():
        if number in numbers:
            frames.append(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2GRAY))
        number += 1
    capture.release()
    return np.array(frames, np.float32) / 255


def film_pixels(path: str) -> np.ndarray:
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)


def dtcwt_lda(path: str) -> np.ndarray:
    from benchmarks.texture_peer import public_features

    frames = (cv2.resize(frame, (420, 520))[10:-10, 10:-10] for frame in clip_frames(path))
    return np.stack([public_features(frame) for frame in frames])


def cross_validate(features: list[np.ndarray]) -> None:
    """Folds of patients and a final fit. Any labels cost the same, so these are made up."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.feature_selection import SelectKBest
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline

    values = np.concatenate(features)
    patients = np.arange(len(features)).repeat([len(rows) for rows in features])
    pipeline = make_pipeline(SelectKBest(k=15), LinearDiscriminantAnalysis())
    with warnings.catch_warnings(action="ignore"):  # Some features are constant.
        cross_val_predict(pipeline, values, patients % 2, groups=patients, cv=GroupKFold(5))
        pipeline.fit(values, patients % 2)


def kurtosis_entropy(path: str) -> list[float]:
    from scipy import stats

    film = _square(film_pixels(path), 256).astype(np.int16)
    pairs = film[:, 1:] + film[:, :-1], film[:, 1:] - film[:, :-1] + 255
    entropy = sum(stats.entropy(np.bincount(one.ravel()), base=2) for one in pairs)
    return [stats.kurtosis(film, axis=None), entropy]


def lung_masks(path: str) -> list[np.ndarray]:
    film = film_pixels(path)
    return [cv2.resize(scores, film.shape[::-1]) > 0 for scores in _lung_scores(film)]


def haralick_tree(path: str) -> list[object]:
    import pywt
    from mahotas.features import haralick
    from scipy import stats

    film, features = _square(film_pixels(path), 256), []
    sharp = cv2.equalizeHist(
        cv2.addWeighted(film, 1.25, cv2.GaussianBlur(film, (0, 0), 1), -0.75, 0)
    )
    for scores in _lung_scores(film):
        lung = (cv2.resize(scores, film.shape) > 0).view(np.uint8)
        left, top, width, height = cv2.boundingRect(lung)
        box = np.s_[top : top + height, left : left + width]
        levels = (sharp[box] * (99 / 255) + 1).astype(np.uint8) * lung[box]
        features.append(haralick(levels, ignore_zeros=True))
        for bands in pywt.wavedec2(sharp[box].astype(np.float32), "haar", level=3)[1:]:
            features.append(stats.describe(np.reshape(bands, (3, -1)), axis=1))
    return features


def phase_cnn(path: str) -> object:
    from phasepack import phasesymmono

    frames = [_square(frame, 128) for frame in clip_frames(path)]
    energies = np.array([phasesymmono(frame, nscale=2, noiseMethod=0)[1] for frame in frames])
    return _through("multi-scale", energies[:, None].repeat(5, axis=1))


def wavelet_cnn(path: str) -> object:
    import nibabel
    import pywt

    slices = np.atleast_3d(nibabel.load(path).get_fdata(dtype=np.float32)).T
    transforms = (pywt.swt2(_square(one, 224), "db2", 1)[0] for one in slices)
    return _through("resnet", [(smooth, *details[:2]) for smooth, details in transforms])


def ct_series(folder: Path) -> None:
    import pydicom

    for file in folder.iterdir():
        _ = pydicom.dcmread(file).pixel_array


def _square(picture: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)


def _lung_scores(film: np.ndarray) -> np.ndarray:
    (wanted,) = _unet().get_inputs()
    small = _square(film, wanted.shape[-1]).astype(np.float32)
    return _unet().run(None, {wanted.name: ((small - small.mean()) / small.std())[None, None]})[0][
        0
    ]


@cache
def _unet():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(UNET, options)


def _through(name: str, batch: object) -> object:
    import torch

    with torch.inference_mode():
        return _network(name)(torch.from_numpy(np.array(batch, np.float32)))


@cache
def _network(name: str):
    if name == "multi-scale":  # No library has it.
        from pleura.networks.multi_scale import multi_scale_network

        return multi_scale_network(5, 2, fusion="mid", width=8).eval()
    import timm

    return timm.create_model("resnet18", num_classes=2).eval()


if __name__ == "__main__":
    job, *paths = sys.argv[1:]
    if job == "study":
        cross_validate([dtcwt_lda(path) for path in paths])
    else:
        for path in paths:
            globals()[job](path)
