"""Synthetic models and scans, and real servers on free loopback ports."""

import socket
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pandas as pd
import pytest
from chest_films import synthetic_film
from model_parts import with_parts

import pleura
from pleura.apps.web.app import model_app
from pleura.apps.web.limits import Limits
from pleura.apps.web.middleware import Access
from pleura.apps.web.server import address_of, listen, prepared_server
from pleura.scans.scan import Modality

RELEASED = Path(__file__).parents[2] / "models" / "released"


@pytest.fixture(scope="session")
def models(synthetic_manifest, film_manifest, quick):
    """`clips` needs two clinical values. `films` has markup in a class name and in its card."""
    cohort = pleura.load_cohort(synthetic_manifest, clinical="gestational_age,probe")
    clips = pleura.train(cohort, "dtcwt-lda", settings=quick, stress=0, folds=2)
    films = pleura.train(
        pleura.load_cohort(film_manifest, merge={"<i>ill</i>": ["viral", "bacterial"]}),
        "auto:refuse_unfamiliar=false",
        about="<script>alert(1)</script> Synthetic.",
        modality="xray",
        stress=0,
        folds=2,
    )
    return {"clips": clips, "films": films, "slices": with_parts(films, modality=Modality.CT)}


@pytest.fixture(scope="session")
def more_models(synthetic_manifest, film_manifest, quick):
    """Of three ages and the zone, of findings, of a score, and of CT with deciding slices."""
    ages = "gestational_age,corrected_age,day_of_life,zone"
    cohort, brief = pleura.load_cohort(synthetic_manifest, clinical=ages), {"stress": 0, "folds": 2}
    table = pd.read_csv(film_manifest)
    table = table.assign(
        path=[film_manifest.parent / path for path in table["path"]],
        mottling=table["label"] != "normal",
        wide_heart=table.index % 5 < 2,
        grade=table["label"].map({"normal": 0, "viral": 2, "bacterial": 3}),
    )
    films = {"settings": {"lungs": "none", "copies": 0}, "modality": "xray", **brief}
    recipe = "auto:refuse_unfamiliar=false"
    volumes = pleura.load_model(RELEASED / "synthetic-format-1-auto-ct.pleura")
    lenient = volumes.recipe.model_copy(update={"refuse_unfamiliar": False, "top_share": 0.15})
    return {
        "newborn": pleura.train(cohort, "dtcwt-lda", settings=quick, **brief),
        "findings": pleura.train(
            pleura.load_cohort(table, findings="mottling,wide_heart"), recipe, **films
        ),
        "score": pleura.train(pleura.load_cohort(table, score="grade"), recipe, **films),
        "volumes": with_parts(volumes, recipe=lenient, detector=None),
    }


@pytest.fixture(scope="session")
def clips(synthetic_manifest):
    return [synthetic_manifest.parent / path for path in pd.read_csv(synthetic_manifest)["path"]]


@pytest.fixture
def dicom_film(write_dicom):
    film, _ = synthetic_film(100, mottled=True)
    return write_dicom(film, "film.dcm", Modality="CR", PatientID="MRN-774411")


@pytest.fixture
def ct_series(write_series):
    films = [synthetic_film(seed)[0].astype("int16") * 5 - 1000 for seed in range(3)]
    return write_series(films)


@contextmanager
def _serving(models, access, limits, port=0):
    with listen("127.0.0.1", port) as listener, model_app(models, access, limits, 2) as app:
        server, url = prepared_server(app, limits), address_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def client(models):
    with _serving(models, Access(), Limits()) as client:
        yield client


@pytest.fixture(scope="session")
def serving():
    """A server that the test itself stops, and can start again on the same port."""
    return lambda models, port=0, token="": _serving(models, Access(token=token), Limits(), port)


@pytest.fixture
def serve(models):
    """Start a server with other limits or a token, and return a client of it."""
    with ExitStack() as stack:
        yield lambda token="", **limits: stack.enter_context(
            _serving(models, Access(token=token), Limits(**limits))
        )


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    """The folder under which uploads are stored."""
    (folder := tmp_path / "uploads").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def begin_upload():
    """Send the start of an upload and no more, and return the open connection."""
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="Doe.png"\r\n\r\nabc'
    with ExitStack() as stack:

        def begin(url, length=10_000, body=part):
            address = httpx.URL(url).host, httpx.URL(url).port
            connection = stack.enter_context(socket.create_connection(address, timeout=30))
            head = (
                "POST /v1/models/films/predict HTTP/1.1\r\nHost: localhost\r\n"
                f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {length}\r\n\r\n"
            )
            connection.sendall(head.encode() + body)
            return connection

        yield begin


@pytest.fixture
def until():
    def until(condition):
        for _ in range(3000):
            if condition():
                return
            time.sleep(0.01)
        pytest.fail("it never happened")

    return until
