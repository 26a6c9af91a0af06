"""Studies of tiny synthetic pictures, whose brightness tells the class only roughly."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pleura

LONG = "Interstitial syndrome with consolidation, "
AWKWARD = [
    f"{LONG}left",
    f"{LONG}right",
    "फेफड़ों का गंभीर जीवाणु संक्रमण और निमोनिया",
    "双肺弥漫性间质性改变伴有胸腔积液以及多发实变影和支气管充气征",
    "التهاب رئوي حاد",
    "NEONATAL_RESPIRATORY_DISTRESS_SYNDROME",
    "normal",
]
RECIPE = "kurtosis-entropy:lungs=none,refuse_unfamiliar=false"


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    """Eighty patients with two pictures each, from forty sources."""
    folder, random, rows = tmp_path_factory.mktemp("synthetic"), np.random.default_rng(0), []
    for patient in range(80):
        ill, grade = patient % 3 == 0, patient % 7
        age, spread = round(random.uniform(20, 80), 1), random.normal(14 + 8 * ill + grade, 5)
        for scan in range(2):
            noise = random.normal(120, max(spread + random.normal(0, 2), 3), (64, 64))
            Image.fromarray(noise.clip(0, 255).astype(np.uint8)).save(
                folder / f"p{patient}s{scan}.png"
            )
            rows.append(
                {
                    "path": f"p{patient}s{scan}.png",
                    "subject": f"MRN-{patient:03}",
                    "label": "pneumonia" if ill else "normal",
                    "awkward": AWKWARD[grade],
                    "source": f"synthetic-{patient % 40:02}",
                    "age": age,
                    "sex": "Quixley" if patient == 5 else "FM"[patient // 2 % 2],
                    "effusion": int(ill),
                    "mass": int(grade > 4) if patient % 10 else None,
                    "grade": grade,
                    "reader": "pneumonia" if ill != (patient % 8 == 0) else "normal",
                }
            )
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


@pytest.fixture(scope="session")
def study_of(clinic):
    def evaluate(recipes=RECIPE, columns=None, **options):
        cohort = pleura.load_cohort(clinic, **columns or {})
        return pleura.evaluate(cohort, recipes, modality="xray", stress=0, jobs=1, **options)

    return evaluate


@pytest.fixture(scope="session")
def screening(clinic):
    options = {"by": "age,sex", "prevalence": 0.05, "modality": "xray", "stress": 0, "jobs": 1}
    return pleura.train(clinic, RECIPE, **options)


@pytest.fixture(scope="session")
def reports(study_of, screening, clinic):
    """A result for each kind of target and study."""
    return {
        "two classes": pleura.Result.of(screening),
        "awkward": study_of([RECIPE, f"{RECIPE},calibrate=false"], {"label": "awkward"}, folds=3),
        "findings": study_of(columns={"findings": "effusion,mass", "clinical": "age"}, by="sex"),
        "score": study_of(columns={"score": "grade"}, by="age", folds=3),
        "validation": pleura.validate(screening, clinic, against="reader", stress=0, by="sex"),
    }
