import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import pleura


@pytest.fixture(scope="session")
def clinical_model(synthetic_manifest, quick, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "clinical.pleura"
    cohort = pleura.load_cohort(synthetic_manifest, clinical=["gestational_age", "probe"])
    pleura.train(cohort, "dtcwt-lda", settings=quick).save(path)
    return path


@pytest.fixture(scope="session")
def clips(synthetic_manifest):
    return [entry.path for entry in pleura.load_cohort(synthetic_manifest)]


@pytest.fixture(scope="session")
def started(tmp_path_factory):
    """The real command in a process of its own, talking to a stand-in."""
    stand_in = pytest.importorskip("apps.bot.stand_in")

    @contextmanager
    def start(model, *options):
        api, folder = stand_in.StandIn(), tmp_path_factory.mktemp("bot")
        (temporary := folder / "tmp").mkdir()
        command = [sys.executable, "-m", "pleura", "bot", model, "--api", api.address, *options]
        environment = os.environ | {"PLEURA_BOT_TOKEN": stand_in.TOKEN, "TMPDIR": str(temporary)}
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            api.wait(lambda: api.calls["getUpdates"])
            yield SimpleNamespace(
                api=api, process=process, temporary=temporary, log=(folder / "log").read_text
            )
        finally:
            process.kill()
            process.wait()
            api.close()

    return start
