"""What a new process costs, and what the very first one does."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks import inputs
from benchmarks.real_scans import real_films
from benchmarks.timing import Comparison, best_times, python, seconds
from pleura.imaging.jit import NOTICE

IMPORTS = '`python -c "import numpy, numba"`'


def compare() -> Iterator[Comparison]:
    # The model refuses a synthetic film, but only after it has measured it.
    kind, film = ("real", real_films()[0]) if real_films() else ("synthetic", inputs.film("large"))
    predict = ("-m", "pleura", "predict", "--no-cache")
    usage, answer, imports = best_times(
        partial(python, "-m", "pleura", "--help"),
        partial(python, *predict, "xray-pneumonia", film),
        partial(python, "-c", "import numpy, numba"),
        budget=4,
    )
    yield Comparison("`pleura --help`", IMPORTS, usage, imports, at_most=1)
    job = f"`pleura predict xray-pneumonia`, a {kind} full-size film"
    yield Comparison(job, IMPORTS, answer, imports, at_most=4)

    model, notices = inputs.model("dtcwt-lda", "ultrasound"), []
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        run = partial(python, *predict, model, inputs.clip("small"), environment=environment)
        first, second = (seconds(lambda: notices.append(run().count(NOTICE))) for _ in range(2))
    if notices != [1, 0]:
        raise AssertionError("the compile must be announced once, and by the first run only")
    yield Comparison("The first `pleura predict` with `dtcwt-lda`", "The second", first, second)
