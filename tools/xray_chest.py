"""Build the built-in model `xray-chest` from the chest encoder that ships.

    python tools/xray_chest.py DATA OUTPUT.pleura

Each finding's score is the encoder's logit plus a share of a texture model's, and `abnormal` is the
noisy-OR of the others. The texture model learns from the encoder's training patients. The share,
the calibration and the thresholds come from validation patients, whom neither has seen.
"""

import argparse
import logging
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import pleura
from pleura.cohorts.targets import Findings
from pleura.extraction.dataset import Dataset, Labels
from pleura.extraction.extractor import Extractor, each_scan
from pleura.extraction.roster import text_codes
from pleura.imaging.chest_encoder import FINDINGS
from pleura.learning.design import CLIP
from pleura.learning.kernel_ridge import FindingsRidge
from pleura.learning.predictors import QuadraticPredictor
from pleura.learning.samples import Samples
from pleura.models.card import Card
from pleura.models.classifier import ScanClassifier
from pleura.models.model import Model
from pleura.models.model_file import write_model
from pleura.networks.chest_training import LIKE_TUBERCULOSIS, read_table
from pleura.recipes.auto import Auto
from pleura.recipes.chest_evidence import BY_REFERENCE
from pleura.runner import Runner
from pleura.scans.scan import Modality
from pleura.study import card_metrics, software_versions

log = logging.getLogger(__name__)

ABOUT = Path(pleura.__file__).parent / "models/built_in/xray-chest.txt"
RECIPE = Auto(copies=0, ages=(12, 150)).settled(Modality.XRAY).model_copy(update={"lungs": None})
TEXTURE_SHARES = (0, 0.2, 0.4, 0.6)
# `abnormal` is a screen, so its threshold is set for sensitivity and not for specificity.
SCREENING = 0.8
# A finding is asserted only if this many validation patients show at least this AUC.
LEAST_CASES, LEAST_AUC = 10, 0.72
# Nor is it asserted if its AUC on the card, at another hospital, is under this.
LEAST_AUC_ELSEWHERE = 0.7


def films(data, name):
    """A set's manifest, with a column for each finding that it can tell."""
    table = read_table(data, name)
    table = table.assign(path=table["file"], subject=table.get("subject", table["path"]))
    if name == "cxr-tbx11k":
        return table.assign(tuberculosis=1)
    if name == "cxr-multi":
        table = table.query("source in ('shenzhen', 'montgomery')")
        return table.assign(tuberculosis=(table["label"] == "tuberculosis").astype(int))
    return table.assign(abnormal=(table["label"] == "abnormal").astype(int))


def measured(table):
    """The films' features, with their findings."""
    cohort = pleura.load_cohort(table[["path", "subject", "label"]])
    measure = partial(Extractor(RECIPE, Modality.XRAY).plain, cached=True)
    scans = list(each_scan(measure, cohort.entries, Runner(), "Measuring films"))
    truth, patients = table.reindex(columns=FINDINGS).to_numpy(float), text_codes(table["subject"])
    return Dataset.of(scans, [{}] * len(scans), {}, Labels(truth, patients, patients))


def aucs(scores, truth):
    """Of each finding, or NaN where its cases are too few."""
    return np.array(
        [
            roc_auc_score(labels[known], column[known]) if (labels == 1).sum() >= 5 else np.nan
            for column, labels, known in zip(scores.T, truth.T, ~np.isnan(truth.T), strict=True)
        ]
    )


def joined_predictor(training, validation):
    """The encoder's logits and the texture model as one predictor over every feature."""
    names, values = np.array(RECIPE.feature_names()), training.samples.values
    logits, cells = (np.flatnonzero(np.char.startswith(names, s)) for s in ("findings.", "lungs."))
    truth, _, patients = training.labels
    texture = FindingsRidge(names[cells].tolist()).fit(Samples(values[:, cells]), truth, patients)
    texture = texture.predictor_

    centre, reach = values.mean(axis=0), CLIP * values.std(axis=0)
    centre[cells], reach[cells], reach[logits] = texture.centre, texture.reach, 30
    loadings = np.zeros((len(names), texture.loadings.shape[1]), np.float32)
    loadings[cells] = texture.loadings

    def joined(share):
        # All tuberculosis comes from one site, which texture would learn in place of the lesion.
        shares = np.repeat([0, 0, *[share] * len(FINDINGS[2:])], 2)
        weights = np.zeros((len(names), 2 * len(FINDINGS)), np.float32)
        weights[cells] = shares * texture.weights
        weights[logits, 1::2] = np.diag([0, *1 - shares[3::2]])
        return QuadraticPredictor(
            clinical=(),
            features=np.arange(len(names), dtype=np.int32),
            centre=centre,
            reach=reach,
            weights=weights,
            bias=shares * texture.bias + centre[logits] @ weights[logits],
            loadings=loadings,
            curvature=(shares[:, None, None] * texture.curvature).astype(np.float32),
            link="pairs",
            noisy_or=1,
        )

    def merit(share):
        found = aucs(joined(share).scores(validation.samples)[:, 1::2], validation.labels.truth)
        log.info(
            "Texture share %.2f: abnormal %.3f, findings %.3f",
            share,
            found[0],
            np.nanmean(found[2:]),
        )
        return found[0] + np.nanmean(found[2:])

    return joined(max(TEXTURE_SHARES, key=merit))


def build(data):
    """The model, with a card of its figures at other hospitals."""
    nih, tbx = films(data, "cxr-nih"), films(data, "cxr-tbx11k")
    set_aside = nih.query("part == 'validation'")
    clear = set_aside[[*LIKE_TUBERCULOSIS, "pleural_thickening"]].sum(axis=1) == 0
    set_aside = set_aside.assign(tuberculosis=np.where(clear, 0, np.nan))
    validation = measured(pd.concat([set_aside, tbx.query("part == 'validation'")]))
    predictor = joined_predictor(measured(nih.query("part == 'training'")), validation)

    truth, _, patients = validation.labels
    cases = [len(set(patients[labels == 1])) for labels in truth.T]
    strong = aucs(predictor.scores(validation.samples)[:, 1::2], truth) >= LEAST_AUC
    weak = set(np.array(FINDINGS)[~strong | (np.array(cases) < LEAST_CASES)].tolist())
    classifier = ScanClassifier(
        recipe=RECIPE,
        target=Findings(names=FINDINGS),
        modality=Modality.XRAY,
        pool="max",
        predictor=predictor,
    )
    screening = replace(classifier, recipe=RECIPE.model_copy(update={"sensitivity": SCREENING}))
    abnormal = screening.recalibrated(validation).decisions[0]
    classifier = classifier.recalibrated(validation)
    classifier = replace(classifier, decisions=[abnormal, *classifier.decisions[1:]])

    training = pd.concat([nih, tbx]).query("part == 'training'")
    card = Card(
        created=date.today().isoformat(),
        versions=software_versions(),
        training={
            name: {"patients": rows["subject"].nunique(), "scans": len(rows)}
            for name, rows in training.groupby("label")
        },
        testing="",
        about=ABOUT.read_text(encoding="utf-8").strip(),
    )
    tests = {
        "Indiana": films(data, "cxr-indiana"),
        "Shenzhen and Montgomery": films(data, "cxr-multi"),
        "NIH, the training hospital": nih.query("part == 'test'"),
    }
    figures, places = {}, []
    for place, table in tests.items():
        columns = table.filter(["path", "subject", *FINDINGS])
        study = pleura.validate(Model(classifier, card), columns, stress=0).evaluation
        last = place == [*tests][-1]
        new = {
            one.question.name: card_metrics(one)
            for one in study.results[0].questions
            if one.question.name not in figures
            and (last or one.levels["scan"].scores.labels.sum() >= LEAST_CASES)
        }
        figures |= new
        places += [f"at {place}, for {', '.join(new)}"] if new else []
    for name, own in figures.items():
        if own["figures"]["scan"].get("auc", {}).get("value", 0) < LEAST_AUC_ELSEWHERE:
            weak.add(name)
    weak = tuple(name for name in FINDINGS if name in weak)
    implies = dict.fromkeys(FINDINGS[1:], "abnormal")
    target = Findings(names=FINDINGS, unasserted=weak, implies=implies)
    classifier = replace(classifier, target=target)
    update = {
        "findings": {name: figures[name] for name in FINDINGS},
        "testing": f"patients that it had not seen: {'; '.join(places)}",
        "cautions": [f"Too weak to use, and so never asserted: {', '.join(weak)}."] if weak else [],
    }
    return Model(classifier, Card.model_validate(card.model_dump() | update))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    model = build(options.data.resolve())
    options.output.write_bytes(write_model(model.classifier, model.card, BY_REFERENCE))
