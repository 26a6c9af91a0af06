"""`python -m benchmarks.borders` prints the table of borders in docs/refusal.md."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

import pleura
from benchmarks.accuracy import DATA

TRAINING_FILMS = 200


def bordered(film: np.ndarray, grey: int, shares: float | tuple[float, ...]) -> np.ndarray:
    """`shares` are of the film's sides, for the top, the bottom, the left and the right."""
    widths = np.broadcast_to(shares, 4).reshape(2, 2) * np.array(film.shape)[:, None]
    return np.pad(film, widths.round().astype(int), constant_values=grey)


def widescreen(film: np.ndarray) -> np.ndarray:
    share = max(0, len(film) * 16 / 9 / film.shape[1] - 1) / 2
    return bordered(film, 0, (0, 0, share, share))


def jpeg(film: np.ndarray) -> np.ndarray:
    return cv2.imdecode(cv2.imencode(".jpg", film, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], 0)


KINDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Black, 10% a side": partial(bordered, grey=0, shares=0.1),
    "White, 2% a side": partial(bordered, grey=255, shares=0.02),
    "Grey, 20% at the top and left": partial(bordered, grey=128, shares=(0.2, 0, 0.2, 0)),
    "Black, 10% on the right": partial(bordered, grey=0, shares=(0, 0, 0, 0.1)),
    "Black, to 16:9": widescreen,
    "White within black to 16:9": lambda film: widescreen(bordered(film, 255, 0.02)),
    "Black, 10%, then JPEG 75": lambda film: jpeg(bordered(film, 0, 0.1)),
    "White, 2%, then JPEG 75": lambda film: jpeg(bordered(film, 255, 0.02)),
    "No border, JPEG 75": jpeg,
}


def main() -> None:
    training = pleura.load_cohort(DATA / "cxr-pneumonia")
    step = len(training) // TRAINING_FILMS
    few = replace(training, entries=training.entries[::step])
    new = pleura.train(few, "auto", settings={"embedding": "none"}, stress=0, progress=False)
    models = [new, pleura.load_model("xray-pneumonia")]
    children = [one for one in pleura.load_cohort(DATA / "cxr-multi") if one.source == "kermany"]
    films = [(pleura.read(one.path).frames()[0] * 255).round().astype(np.uint8) for one in children]

    def answers(model: pleura.Model, change: Callable[[np.ndarray], np.ndarray]) -> list:
        return [model.predict(pleura.Scan.from_array(change(film) / 255)) for film in films]

    clean = [answers(model, np.asarray) for model in models]
    print(f"| Border, on {len(films)} films | New `auto` | `xray-pneumonia` |\n| --- | --- | --- |")
    for name, change in KINDS.items():
        cells = []
        for model, before in zip(models, clean, strict=True):
            counts = Counter[str]()
            for old, now in zip(before, answers(model, change), strict=True):
                counts["class"] += now.prediction != old.prediction
                counts["ok"] += now.prediction != old.prediction and now.status == "ok"
                counts["status"] += now.status != old.status
            cells.append(" / ".join(str(counts[key]) for key in ("class", "ok", "status")))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
