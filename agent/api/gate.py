"""What every request passes before any of its body is read: authentication, limits and security headers."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...models.errors import CallprintError
from .access import Authenticator
from .problems import explain

MAX_BODY_BYTES = 64 << 10
MAX_UPLOAD_BYTES = 64 << 20
MAX_UPLOAD_SECONDS = 600
MAX_UPLOADS = 16

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; media-src 'self' blob:; base-uri 'none'; form-action 'self'; frame-ancestors "
)


def is_protected(path: str) -> bool:
    return path.startswith(("/v1/", "/metrics"))


class Gate:
    def __init__(self, app: ASGIApp, authenticator: Authenticator, frame_ancestors: Sequence[str]) -> None:
        self._app = app
        self._authenticator = authenticator
        self._uploads = 0
        self._headers = {
            "Content-Security-Policy": _POLICY + " ".join(("'self'", *frame_ancestors)),
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        request = HTTPConnection(scope)
        protected = is_protected(scope["path"].removeprefix(scope.get("root_path", "")))
        upload = protected and _is_upload(request)
        limit = MAX_UPLOAD_BYTES if upload else MAX_BODY_BYTES
        try:
            if protected:
                request.state.identity = await run_in_threadpool(self._authenticator.identify, request)
            if upload:
                request.state.identity.require("operator")
                if self._uploads >= MAX_UPLOADS:
                    raise HTTPException(503, f"{MAX_UPLOADS} uploads are under way: try again shortly")
            _check_size(int(request.headers.get("Content-Length", 0)), limit)
        except (HTTPException, CallprintError) as error:
            return await explain(error)(scope, receive, send_secured)
        received = 0

        async def receive_limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, limit)
            return message

        self._uploads += upload
        try:
            await self._app(scope, receive_limited, send_secured)
        finally:
            self._uploads -= upload


class UploadRoute(APIRoute):
    """For a router that takes files. They stay in memory, so speech never reaches the disk unencrypted."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_in_memory(request: Request) -> Response:
            return await handle(_UploadRequest(request.scope, request.receive))

        return handle_in_memory


class _UploadRequest(Request):
    def form(self, **limits: Any) -> Any:
        return self._parse_in_memory(limits) if _is_upload(self) else super().form(**limits)

    async def _parse_in_memory(self, limits: dict[str, Any]) -> FormData:
        parser = MultiPartParser(self.headers, self.stream(), **limits)
        parser.spool_max_size = MAX_UPLOAD_BYTES
        try:
            return await parser.parse()
        except MultiPartException as error:
            raise HTTPException(400, error.message) from None


def _is_upload(request: HTTPConnection) -> bool:
    return request.headers.get("Content-Type", "").lower().startswith("multipart/form-data")


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        stated = f"{limit >> 20} MB" if limit >> 20 else f"{limit >> 10} KB"
        raise HTTPException(413, f"the request is larger than the limit of {stated}")
