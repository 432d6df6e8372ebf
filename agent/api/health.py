"""Probes, metrics, and the state of the nodes."""

from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ...pipelines.speakers.voiceprint import MIN_SPEECH_SECONDS
from ..store.paging import Page
from .access import Viewer
from .common import Live
from .gate import MAX_UPLOAD_BYTES, MAX_UPLOAD_SECONDS

router = APIRouter(tags=["health"])

VERSION = version("callprint")


@dataclass(frozen=True)
class Site:
    version: str
    profile: str
    false_accept_rate: float
    transcripts: bool
    learn: bool
    speakers: dict[str, int]
    enrollment_needs_seconds: float = MIN_SPEECH_SECONDS
    max_upload_bytes: int = MAX_UPLOAD_BYTES
    max_upload_seconds: int = MAX_UPLOAD_SECONDS


@router.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def ready(service: Live) -> dict[str, str]:
    """503 while the node is starting or draining."""
    if not service.ready:
        raise HTTPException(503, "this node is taking no new calls")
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: Live, _: Viewer) -> Response:
    return Response(service.metrics(), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/nodes")
async def list_nodes(service: Live, _: Viewer) -> Page[dict[str, Any]]:
    nodes = await service.nodes()
    return Page(nodes, len(nodes))


@router.get("/v1/site")
def describe_site(service: Live, _: Viewer) -> Site:
    """The settings and limits that a client may want to show, and the speakers by status."""
    settings = service.settings
    counts = service.store.speakers.count()
    return Site(
        VERSION, service.profile, settings.false_accept_rate, settings.transcripts, settings.learn, counts
    )
