"""The routes of the page and the API, and their OpenAPI description."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from threadpoolctl import threadpool_limits

from pleura.apps.web.answering import NO_ZONE, ZONES, answer_patient, answer_scan, answer_values
from pleura.apps.web.clinical import fields_of
from pleura.apps.web.limits import Limits
from pleura.apps.web.middleware import Access, AccessControl, LingeringClose
from pleura.apps.web.replies import ClinicalReading, Health, PatientReply, Problem, Row, ServedModel
from pleura.apps.web.uploads import RequestQueue
from pleura.cohorts.spelling import encodable
from pleura.errors import UsageError
from pleura.models.card import NOTICE
from pleura.models.model import Model, built_in_models, load_model
from pleura.version import __version__

STATIC = Path(__file__).with_name("static")
# Stated here, since on Windows the registry decides them, and a script of the wrong type won't run.
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}

_PROBLEM_WORDS = {
    400: "The form is malformed, or the Host header is not this server's",
    401: "The access token is missing or wrong",
    403: "The Origin header is another site's",
    404: "There is no such model",
    408: "The upload stalled or was too slow",
    413: "The upload is too large, or has too many parts",
    415: "The body is not multipart/form-data",
    422: "A file or a clinical field is missing or misplaced",
    503: "The server is busy. Retry-After gives the seconds to wait",
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": words} for status, words in _PROBLEM_WORDS.items()
}


def load_models(paths: Sequence[str]) -> dict[str, Model]:
    """Load models, each under the stem of its file name. With no paths, the built-in ones."""
    paths = paths or sorted(built_in_models())
    names = [encodable(Path(path).stem) for path in paths]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"Two models would both be called {name!r}. Rename one file.")
    return {name: load_model(path) for name, path in zip(names, paths, strict=True)}


def page_app(page: Path, access: Access, **settings: Any) -> FastAPI:
    """An application with access control, which serves `page` and the static files it may use."""
    app = FastAPI(
        # These two pages would load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
        **settings,
    )
    app.add_middleware(AccessControl, access=access)
    app.add_middleware(LingeringClose)
    files = {
        file.name: (file.read_bytes(), MEDIA_TYPES[file.suffix])
        for file in {*STATIC.iterdir(), *page.parent.iterdir()}
        if file.suffix in MEDIA_TYPES
    }

    @app.get("/static/{name}", include_in_schema=False)
    async def static(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name][0], media_type=files[name][1])

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return await static(page.name)

    return app


@contextmanager
def model_app(
    models: Mapping[str, Model], access: Access, limits: Limits, workers: int
) -> Iterator[FastAPI]:
    """The application that serves these models. Its worker threads end with the block."""
    about = {"title": "Pleura", "version": __version__, "description": NOTICE}
    app = page_app(STATIC / "index.html", access, **about)
    # One BLAS thread a worker, as in `pleura predict`, so that the sums are the same.
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        _add_calls(app, models, RequestQueue(pool, limits))
        if access.token:
            schema = app.openapi()  # FastAPI keeps it, and serves this copy.
            bearer = {"type": "http", "scheme": "bearer"}
            schema["components"]["securitySchemes"] = {"token": bearer}
            schema["security"] = [{"token": []}]
        yield app


def _add_calls(app: FastAPI, models: Mapping[str, Model], queue: RequestQueue) -> None:
    described = {name: _describe(name, model) for name, model in models.items()}

    def named(name: str) -> Model:
        if name not in models:
            raise HTTPException(404, f"There is no such model. Choose from: {', '.join(models)}.")
        return models[name]

    @app.exception_handler(RequestValidationError)
    async def wrong_query(request: Request, error: RequestValidationError) -> Response:
        problems = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
        return JSONResponse({"detail": "; ".join(problems)}, 422)

    @app.get("/health", openapi_extra={"security": []})
    async def health() -> Health:
        """Answers at once, however long the queue is."""
        return Health(requests=queue.length)

    @app.get("/v1/models", responses={401: PROBLEMS[401]})
    async def list_models() -> list[ServedModel]:
        """Each model, with the clinical fields that it needs and its card."""
        return list(described.values())

    unusable = "A row whose status is error, or a missing or misplaced file or clinical field"

    @app.post(
        "/v1/models/{name}/predict",
        response_model=Row,
        response_description="A row whose status is ok, uncertain or refused",
        responses=PROBLEMS | {422: {"model": Row | Problem, "description": unusable}},
        openapi_extra=_form_body([NO_ZONE]),
    )
    async def predict(name: str, request: Request) -> Response:
        """One scan's row of `pleura predict`. Repeat `file` for the slices of a series."""
        return await queue.handle(request, (NO_ZONE,), partial(answer_scan, named(name)))

    @app.post(
        "/v1/models/{name}/patient",
        response_model=PatientReply,
        responses=PROBLEMS,
        openapi_extra=_form_body([NO_ZONE, *ZONES]),
    )
    async def patient(name: str, request: Request, explain: bool = False) -> Response:
        """One patient's scans, each in `file` or in the field of its zone, singly and pooled."""
        work = partial(answer_patient, named(name), explain=explain, most_scans=queue.limits.scans)
        return await queue.handle(
            request, (NO_ZONE, *ZONES), partial(work, model_id=described[name].id)
        )

    @app.post(
        "/v1/models/{name}/values",
        response_model=list[ClinicalReading],
        responses=PROBLEMS,
        openapi_extra=_form_body([]),
    )
    async def values(name: str, request: Request) -> Response:
        """How the model would take some clinical values, without sending a scan."""
        return await queue.handle(request, (), partial(answer_values, named(name)))


def _form_body(file_fields: Sequence[str]) -> dict[str, Any]:
    files = {"type": "array", "items": {"type": "string", "format": "binary"}}
    schema = {
        "type": "object",
        "properties": dict.fromkeys(file_fields, files),
        "required": list(file_fields) if len(file_fields) == 1 else [],
        "additionalProperties": {
            "type": "string",
            "description": "Each clinical value that the model needs; empty if unknown.",
        },
    }
    content = {"multipart/form-data": {"schema": schema}}
    return {"requestBody": {"required": True, "content": content}}


def _describe(name: str, model: Model) -> ServedModel:
    target = model.classifier.target
    positive = model.classifier.decisions[0].positive if target.kind == "classes" else None
    return ServedModel(
        name=name,
        id=secrets.token_hex(8),
        recipe=model.recipe.name,
        modality=model.modality,
        target=target.kind,
        classes=list(model.classes),
        scale=getattr(target, "scale", None),
        pool=model.classifier.pool,
        positive=None if positive is None else model.classes[positive],
        clinical=fields_of(model),
        card=model.card,
    )
