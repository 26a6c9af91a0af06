"""The features of clips with public libraries alone: `python -m benchmarks.clips_peer CLIP...`."""

import sys

import cv2
import numpy as np

from benchmarks.texture_peer import public_features


def five_frames(path: str) -> np.ndarray:
    """OpenCV at its best: it decodes every frame, but converts only the five."""
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    wanted = [int((place + 0.5) * count / 5) for place in range(5)]
    frames, number = [], 0
    while capture.grab():
        if number in wanted:
            frames.append(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2GRAY))
        number += 1
    capture.release()
    return np.array(frames, np.float32) / 255


def clip_features(path: str) -> np.ndarray:
    frames = (cv2.resize(frame, (420, 520))[10:-10, 10:-10] for frame in five_frames(path))
    return np.stack([public_features(frame) for frame in frames])


if __name__ == "__main__":
    for clip in sys.argv[1:]:
        clip_features(clip)
