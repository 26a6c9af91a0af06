import numpy as np

import pleura
from pleura.features import DtcwtTexture
from pleura.recipes.dtcwt_lda import DtcwtLda
from pleura.scans.simulator import simulate_clip


def test_defaults_are_the_papers():
    recipe = DtcwtLda()
    view = recipe.view(simulate_clip("ttn").scan)
    assert view.numbers == [2, 6, 10, 14, 18]
    assert view.frames.shape == (5, 500, 400)
    assert np.array_equal(recipe.extract(view), DtcwtTexture(levels=3).fit_transform(view.frames))
    assert len(recipe.feature_names()) == 3738


def test_given_regions_clear_a_still():
    still = np.random.default_rng(0).uniform(0.1, 0.3, (200, 200))
    still[20:24, 20:60] = 1
    scan = pleura.Scan.from_array(still)
    assert DtcwtLda().view(scan).frames.max() > 0.9
    assert DtcwtLda(overlay_regions="10,10,70,30").view(scan).frames.max() < 0.31


def test_real_clips_are_classified_better_than_by_guessing(shared_data):
    model = pleura.train(shared_data / "lus", "dtcwt-lda:calibrate=false", stress=0)
    assert model.card.figures["scan"]["auc"].low > 0.5
    answer = model.predict(shared_data / "lus-blues" / "videos" / "patient_1_L1.mp4")
    assert answer.prediction in ("covid", "healthy", "pneumonia")
