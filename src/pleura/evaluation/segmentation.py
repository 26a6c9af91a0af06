"""Training a lung segmenter on a user's masks, and testing it on patients that it has not seen."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import date
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from pleura.cohorts.cohort import Cohort, Entry
from pleura.cohorts.loading import StrPath, load_masked_films
from pleura.errors import CohortError, ScanError, UsageError
from pleura.evaluation.bootstrap import mean_draws
from pleura.evaluation.splits import MIN_PATIENTS_A_CLASS
from pleura.extraction.extractor import attempt
from pleura.extraction.intake import bad_files, extract_cohort
from pleura.extraction.roster import Roster
from pleura.extras import needing_extra
from pleura.imaging.lung_masks import LUNGS, LungMask, dice, read_mask, resize_mask
from pleura.imaging.resizing import resize
from pleura.imaging.segmenter import CARD_KEY, FORMAT, Segmenter
from pleura.learning.folds import patient_folds
from pleura.learning.schedule import Schedule
from pleura.models.card import NOTICE
from pleura.runner import Runner, RunOptions
from pleura.scans.reader import read
from pleura.scans.scan import Modality
from pleura.version import __version__

SCHEDULES = {
    "unet": Schedule(epochs=320, batch_size=8, learning_rate=5e-3, weight_decay=0.05),
    "mask-rcnn": Schedule(epochs=20, batch_size=4, learning_rate=8e-4),
}
TESTED_FOLDS = 5
STORED_SIDE = 256
_UNUSABLE = "These films or their masks cannot be used. Mend or remove them:"


def train_segmenter(
    cohort: Cohort | StrPath,
    network: str = "unet",
    *,
    epochs: int | None = None,
    credit: str = "",
    seed: int = 0,
    **run: Unpack[RunOptions],
) -> Segmenter:
    """Train on four fifths of the patients. The card holds Dice on the rest, label by label."""
    if network not in SCHEDULES:
        raise UsageError(f"There is no network {network!r}. Choose from: {', '.join(SCHEDULES)}.")
    with needing_extra("deep", "Training a segmenter"):
        from pleura.networks.export import with_metadata
        from pleura.networks.segmentation import train_graph
    runner = Runner(**run)
    cohort = cohort if isinstance(cohort, Cohort) else load_masked_films(cohort)
    schedule = replace(SCHEDULES[network], epochs=epochs or SCHEDULES[network].epochs)
    training, tested = split_patients(cohort, seed, runner)
    entries = [*training, *tested]
    pairs = list(runner.map(partial(attempt, _stored_pair), entries, "Reading films"))
    outcomes = zip(entries, pairs, strict=True)
    if failures := [(entry, error) for entry, error in outcomes if isinstance(error, ScanError)]:
        raise bad_files(failures, _UNUSABLE)
    films, masks = map(np.stack, zip(*pairs[: len(training)], strict=True))

    identity = hashlib.sha256(repr((__version__, network, schedule, seed)).encode())
    identity.update(films.data)
    identity.update(masks.data)
    checkpoint = runner.checkpoint(identity.hexdigest()[:24])
    graph, history = train_graph(
        network, films, masks, schedule, seed=seed, runner=runner, checkpoint=checkpoint
    )
    card = {
        "format": FORMAT,
        "notice": NOTICE,
        "network": network,
        "created": date.today().isoformat(),
        "pleura": __version__,
        "credit": credit,
        "training": {"films": len(training), "patients": len({e.subject for e in training})},
        "schedule": asdict(schedule) | {"seed": seed},
        "loss": [round(loss, 4) for loss in history.training],
        "dice": score_segmenter(Segmenter(graph), tested, runner),
    }
    runner.discard_checkpoints()
    return Segmenter(with_metadata(graph, {CARD_KEY: json.dumps(card)}))


def split_patients(cohort: Cohort, seed: int, runner: Runner) -> tuple[list[Entry], list[Entry]]:
    """The films to train on, and those to test, stratified by label."""
    cohort = replace(cohort, entries=tuple(replace(e, label=e.label or "all") for e in cohort))
    Roster.of_listing(cohort)
    roster = extract_cohort(cohort, None, [], Modality.XRAY, runner).roster
    tested = patient_folds(roster.labels, roster.units, TESTED_FOLDS, seed) == 0
    if roster.units.max() + 1 < TESTED_FOLDS or tested.all():
        raise CohortError(f"{cohort.name}: a segmenter needs at least {TESTED_FOLDS} patients.")
    pairs = list(zip(cohort, tested, strict=True))
    return [entry for entry, held in pairs if not held], [entry for entry, held in pairs if held]


def score_segmenter(
    segmenter: Segmenter, entries: Sequence[Entry], runner: Runner
) -> dict[str, Any]:
    """By label: mean Dice for each lung over patients, at the masks' own size. Refusals count."""

    def score(entry: Entry) -> tuple[float, ...]:
        film, truth = _pair(entry)
        found, doubt = segmenter.segment(film, (truth.shape[0], truth.shape[1]))
        return (*dice(found, truth), bool(doubt))

    scores = np.array(list(runner.map(score, entries, "Testing films")))
    labels = np.array([entry.label or "all" for entry in entries])
    subjects = np.array([entry.subject for entry in entries])
    return {
        str(label): _summary(scores[labels == label], subjects[labels == label])
        for label in np.unique(labels)
    }


def _summary(scores: NDArray[np.float64], subjects: NDArray[np.str_]) -> dict[str, Any]:
    patients = np.unique(subjects, return_inverse=True)[1]
    sizes = np.bincount(patients)
    summary: dict[str, Any] = {
        "films": len(scores),
        "patients": len(sizes),
        "refused": int(scores[:, -1].sum()),
    }
    if len(sizes) < MIN_PATIENTS_A_CLASS:
        return summary
    for side, column in zip(LUNGS, scores.T, strict=False):
        means = np.bincount(patients, column) / sizes
        summary[side] = asdict(mean_draws(means, np.arange(len(sizes)), seed=0).estimate)
    return summary


def _pair(entry: Entry) -> tuple[NDArray[np.float32], LungMask]:
    if entry.mask is None:
        raise ScanError(entry.name, "has no mask; name one in the manifest's 'mask' column")
    scan = read(entry.content)
    return scan.frames([0])[0], read_mask(entry.mask, scan)


def _stored_pair(entry: Entry) -> tuple[NDArray[np.uint8], LungMask]:
    film, mask = _pair(entry)
    small = (resize(film, STORED_SIDE, STORED_SIDE) * 255).round().astype(np.uint8)
    return small, resize_mask(mask, STORED_SIDE, STORED_SIDE)
