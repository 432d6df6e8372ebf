"""What the routes share."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Protocol

from fastapi import Depends, Query, Request, UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict

from ...models.errors import CallprintError
from ...pipelines.decision.thresholds import KindThreshold
from ...pipelines.frontend.audio import RATE, read_audio
from ...pipelines.profiles import Profile
from ...pipelines.speakers.voiceprint import Recording
from ...telephony.streams.whip import WhipEndpoint
from ..calls.cluster_calls import ClusterCalls
from ..settings import Settings
from ..speakers.jobs import Jobs
from ..speakers.sync import SpeakerSync
from ..store import Store
from .gate import MAX_UPLOAD_SECONDS


class Node(Protocol):
    """What the API needs of the node that serves it."""

    settings: Settings
    profile: Profile
    store: Store
    calls: ClusterCalls
    speakers: SpeakerSync
    jobs: Jobs
    whip: WhipEndpoint

    @property
    def ready(self) -> bool: ...

    def metrics(self) -> bytes: ...

    async def thresholds(self) -> Sequence[KindThreshold]: ...

    async def nodes(self) -> list[dict[str, Any]]: ...


async def _node(request: Request) -> Node:
    return request.app.state.service


async def _store(request: Request) -> Store:
    return request.app.state.service.store


Live = Annotated[Node, Depends(_node)]
Records = Annotated[Store, Depends(_store)]

Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


def _instant(time: datetime) -> datetime:
    if not 1970 <= time.year < 9999:
        raise ValueError("the year is out of range")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


Instant = Annotated[datetime, AfterValidator(_instant)]


class Body(BaseModel):
    """A misspelt field is an error, not a default."""

    model_config = ConfigDict(extra="forbid", str_max_length=2000)


@dataclass(frozen=True)
class Upload:
    name: str
    data: bytes

    @staticmethod
    async def of(file: UploadFile) -> "Upload":
        return Upload((file.filename or "audio")[-200:], await file.read())


def decode(uploads: Sequence[Upload], channel: int | None) -> list[Recording]:
    recordings, seconds = [], 0.0
    for upload in uploads:
        samples = read_audio(
            io.BytesIO(upload.data), channel, name=upload.name, max_seconds=MAX_UPLOAD_SECONDS
        )
        if (seconds := seconds + len(samples) / RATE) > MAX_UPLOAD_SECONDS:
            raise CallprintError(
                f"the files together are longer than the limit of {MAX_UPLOAD_SECONDS} seconds"
            )
        recordings.append(Recording(samples, None, upload.name))
    return recordings
