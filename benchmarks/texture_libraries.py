"""Co-occurrence and run-length features against the radiomics libraries that aim at speed.

None has the dual-tree wavelet transform, so they are timed on one picture of 8 grey levels, where
Pleura gives 18 features in each of four directions. Nyxus, in its IBSI mode, is asked for the same.
fastrad runs on the CPU, though it is made for GPUs; it tries 13 directions and gives 40 features.
Pictologics gives 41, with the directions merged. It needs Python 3.12: install it in another
environment, and set `PICTOLOGICS_PYTHON` to that `python`.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial

import fastrad
import numpy as np
import torch
from nyxus import Nyxus

from benchmarks import inputs
from benchmarks.texture import RECIPE_SHAPE, speckle_frames
from benchmarks.timing import ROOT, Comparison, best_times
from pleura.features.cooccurrence import cooccurrence_features, cooccurrence_matrices
from pleura.features.quantisation import quantise
from pleura.features.run_length import run_length_features, run_length_matrices

LEVELS = 8
NYXUS_FEATURES = [
    *(f"GLCM_{name}" for name in ["CONTRAST", "CORRELATION", "ASM", "IDM", "JE", "JVAR", "DIS"]),
    *(f"GLRLM_{name}" for name in ["SRE", "LRE", "GLN", "RLN", "RP", "LGLRE", "HGLRE"]),
    *(f"GLRLM_{name}" for name in ["SRLGLE", "SRHGLE", "LRLGLE", "LRHGLE"]),
]


def compare() -> Iterator[Comparison]:
    """Each job gives the contrast, so that it can be checked to do the same work."""
    levels = quantise(speckle_frames(1, RECIPE_SHAPE)[0], LEVELS)
    contrast, peers = _ours(levels), {"Nyxus": _nyxus(levels), "fastrad": _fastrad(levels)}
    np.testing.assert_allclose([job() for job in peers.values()], contrast, rtol=1e-4)
    ours, *times = best_times(partial(_ours, levels), *peers.values(), rounds=9)
    theirs = dict(zip(peers, times, strict=True))
    if interpreter := os.environ.get("PICTOLOGICS_PYTHON"):
        theirs["Pictologics"], merged = _pictologics(interpreter, levels)
        np.testing.assert_allclose(merged, contrast, rtol=0.01)  # It merges the directions.
    for peer, time in theirs.items():
        job = "Co-occurrence and run-length features, {} x {}".format(*RECIPE_SHAPE)
        yield Comparison(job, peer, ours, time, 2)
    if not interpreter:
        print("Pictologics is timed only if PICTOLOGICS_PYTHON is set.", file=sys.stderr)


def _ours(levels: np.ndarray) -> float:
    run_length_features(run_length_matrices(levels, LEVELS))
    return cooccurrence_features(cooccurrence_matrices(levels, LEVELS))[:, 0].mean()


def _nyxus(levels: np.ndarray) -> Callable[[], float]:
    nyxus = Nyxus(NYXUS_FEATURES, n_feature_calc_threads=1, ibsi=True)
    arrays = levels.astype(np.uint32), np.ones(levels.shape, np.uint32)
    return lambda: nyxus.featurize(*arrays).filter(like="GLCM_CONTRAST").to_numpy().mean()


def _fastrad(levels: np.ndarray) -> Callable[[], float]:
    settings = fastrad.FeatureSettings(["glcm", "glrlm"], bin_width=1, device="cpu")
    volume = torch.from_numpy(levels[None].astype(np.float32))
    work = partial(
        fastrad.FeatureExtractor(settings).extract,
        fastrad.MedicalImage(volume),
        fastrad.Mask(volume),
    )
    return lambda: work()["glcm:contrast"]


def _pictologics(interpreter: str, levels: np.ndarray) -> list[float]:
    np.save(file := inputs.scratch() / "levels.npy", levels)
    environment = os.environ | {"PICTOLOGICS_DISABLE_WARMUP": "1", "PICTOLOGICS_NUM_THREADS": "1"}
    command = [interpreter, "-m", "benchmarks.pictologics_peer", file]
    printed = subprocess.check_output(command, cwd=ROOT, env=environment)
    return [float(figure) for figure in printed.split()]
