"""Every error as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from ...models.errors import CallprintError
from ..bus.cluster import CallError, NoSuchCall
from ..speakers.jobs import Busy
from ..store.errors import ConflictError, NotFoundError, UnavailableError

MEDIA_TYPE = "application/problem+json"

_STATUSES: dict[type[Exception], int] = {
    NotFoundError: 404,
    NoSuchCall: 404,
    ConflictError: 409,
    CallError: 409,
    CallprintError: 422,
    UnavailableError: 503,
    Busy: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    detail = detail.encode(errors="replace").decode()
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(
        body.model_dump(), status, {**_HEADERS.get(status, {}), **(headers or {})}, MEDIA_TYPE
    )


def explain(error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return problem(422, "the body must be JSON, sent with Content-Type: application/json")
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
        return problem(422, "; ".join(faults))
    for kind in type(error).__mro__:
        if kind in _STATUSES:
            return problem(_STATUSES[kind], str(error))
    return problem(500, "Callprint failed; its log has the cause")


def install(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> JSONResponse:
        return explain(error)

    for kind in (HTTPException, RequestValidationError, CallprintError, Exception):
        app.add_exception_handler(kind, handle)
