import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pleura
from pleura.errors import ModelFileError
from pleura.learning.samples import Samples
from pleura.models import archive

RELEASED = Path(__file__).parent / "released"
FORMAT_1 = RELEASED / "synthetic-format-1-dtcwt-lda.pleura"


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.pleura")), ids=lambda path: path.stem)
def test_a_released_model_opens_whole_and_predicts_as_it_always_did(path):
    """These files are never regenerated: a change that breaks this needs a migration."""
    model = pleura.load_model(path)
    expected = json.loads(path.with_suffix(".json").read_text())
    answer = model.predict(RELEASED / expected["scan"], expected["clinical"])
    assert answer.probabilities == pytest.approx(expected["probabilities"], abs=2e-3)
    if "score" in expected:
        assert [answer.prediction, answer.low, answer.high] == pytest.approx(
            expected["score"], abs=5e-3
        )
    released, resaved = (
        json.loads(zipfile.Path(file, "model.json").read_text())
        for file in (path, io.BytesIO(model.to_bytes()))
    )
    for part in ("settings", "clinical", "decision", "card"):
        before, after = (np.atleast_1d(document[part]) for document in (released, resaved))
        assert all(old.items() <= new.items() for old, new in zip(before, after, strict=True))


@pytest.mark.parametrize(("version", "score", "distance"), [(1, 2.991, 1.902), (2, 0.358, 7.452)])
def test_a_released_model_of_films_scores_one_as_it_always_did(version, score, distance):
    """Each was `xray-pneumonia`. One holds the lung segmenter, and one the chest networks."""
    model = pleura.load_model(RELEASED / "films" / f"format-{version}-xray-pneumonia.pleura")
    values = model.recipe.extract(model.recipe.view(pleura.read(RELEASED / "synthetic-film.png")))
    assert model.classifier.predictor.scores(Samples(values))[0, 0] == pytest.approx(
        score, abs=0.02
    )
    assert model.classifier.detector.reconstruction_error.distances(values)[0] == pytest.approx(
        distance, abs=0.01
    )


@pytest.fixture
def altered(tmp_path):
    def alter(change=lambda document: None, **replaced):
        with zipfile.ZipFile(FORMAT_1) as stored:
            members = {name: stored.read(name) for name in stored.namelist()}
        document = json.loads(members["model.json"])
        change(document)
        members["model.json"] = json.dumps(document)
        with zipfile.ZipFile(tmp_path / "altered.pleura", "w", zipfile.ZIP_DEFLATED) as out:
            for name, content in (members | replaced).items():
                out.writestr(name, content)
        return tmp_path / "altered.pleura"

    return alter


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(format=archive.FORMAT + 1), "newer Pleura"),
        (
            lambda document: document.update(recipe="os", package="their-os"),
            "Install the package .their-os",
        ),
        (lambda document: document["settings"].update(sharpen=True), "newer Pleura"),
        (lambda document: document.pop("format"), "damaged"),
        (lambda document: document["classes"].pop(), "do not fit together"),
        (lambda document: document["clinical"].clear(), "do not fit together"),
        (lambda document: document["settings"].update(rows=10**9), "damaged"),
    ],
)
def test_a_newer_or_inconsistent_model_gets_a_clear_error(altered, change, message):
    with pytest.raises(ModelFileError, match=f"altered.pleura.*{message}"):
        pleura.load_model(altered(change))


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "member",
    [
        {"arrays/0.npy": npy(np.array([print], object))},
        {"arrays/2.npy": npy(np.array([np.nan]))},
        {"arrays/0.npy": npy(np.array([10**6]))},
        {"model.json": "[" * 100_000},
    ],
    ids=["pickle", "not finite", "feature out of range", "deep nesting"],
)
def test_a_bad_member_is_refused(altered, member):
    with pytest.raises(ModelFileError, match="damaged"):
        pleura.load_model(altered(**member))


def test_a_model_that_unpacks_past_the_limit_is_refused_unread(altered, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 2**20)
    with pytest.raises(ModelFileError, match="over the limit"):
        pleura.load_model(altered(padding=bytes(2**21)))


@given(st.data())
def test_altered_bytes_give_a_clear_error_or_the_same_model(tmp_path, data):
    original = FORMAT_1.read_bytes()
    start = data.draw(st.integers(0, len(original) - 1))
    end = data.draw(st.sampled_from([start + 1, len(original)]))
    path = tmp_path / "altered.pleura"
    path.write_bytes(original[:start] + data.draw(st.binary(max_size=1)) + original[end:])
    try:
        assert pleura.load_model(path).to_bytes() == pleura.load_model(FORMAT_1).to_bytes()
    except ModelFileError as error:
        assert path.name in str(error)


def places(value):
    """Every container and key inside a JSON value."""
    keys = value if isinstance(value, dict) else range(len(value) * isinstance(value, list))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@given(st.data())
def test_any_altered_field_gives_a_clear_error_or_a_working_model(altered, data):
    def change(document):
        container, key = data.draw(st.sampled_from([*places({**document, "card": {}})]))
        container = document if "format" in container else container
        container[key] = data.draw(st.sampled_from([None, -1, 3, 1e308, "x", [], {}, [[1]]]))

    try:
        model = pleura.load_model(altered(change))
    except ModelFileError as error:
        assert "altered.pleura" in str(error)
    else:
        answer = model.predict(RELEASED / "synthetic-clip.tiff", dict.fromkeys(model.clinical))
        assert sum(answer.probabilities.values()) == pytest.approx(1)
