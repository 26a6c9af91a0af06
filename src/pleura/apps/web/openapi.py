"""What OpenAPI says of the two calls that read their own bodies."""

from collections.abc import Sequence
from typing import Any

from pleura.apps.web.replies import Problem

_PROBLEMS = {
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
    status: {"model": Problem, "description": words} for status, words in _PROBLEMS.items()
}


def form_body(file_fields: Sequence[str]) -> dict[str, Any]:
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
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}
    }


def with_bearer_token(document: dict[str, Any]) -> dict[str, Any]:
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}]
    return document
