"""The inside of a worker process, and the messages that it trades with the pool."""

import contextlib
import logging
import pickle
import signal
import socket
import sys
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...models.errors import CallprintError
from ...models.spectra import RATE
from ..decision.verdict import Policy
from ..profiles import Profile

log = logging.getLogger(__name__)

KEPT_DETAILS = 256


class SessionLost(Exception):
    """The session's evidence is gone, with its worker or through a fault in it."""


@dataclass(frozen=True)
class WorkerSetup:
    profile: Profile
    models: Path
    home: Path
    policy: Policy
    load_detail: Callable[[str, str], bytes | None]
    """Takes the models' fingerprint and a speaker. It is pickled, and called in the worker."""
    rehearsal: NDArray[np.int16]
    """Some speech to run before the first call, so that no caller waits for a model to load."""


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(8) + data


def merge(summaries: dict[str, bytes], changed: Mapping[str, bytes | None]) -> None:
    for speaker, summary in changed.items():
        if summary is None:
            summaries.pop(speaker, None)
        else:
            summaries[speaker] = summary


class _Host:
    """Each public method is a request that the pool can make."""

    def start(self, setup: WorkerSetup) -> tuple[str, dict[Profile, float]]:
        """The models' fingerprint, and the CPU that a second of speech takes in each profile on offer."""
        # Imported here to keep the models out of the process that owns the sockets.
        from ..engine import Engine
        from ..session import Session
        from ..speakers.gallery import Gallery

        engine = Engine(setup.profile, setup.models, setup.home)
        self._load_detail = partial(setup.load_detail, engine.fingerprint)
        self._details: dict[str, bytes] = {}
        self._make_gallery = partial(Gallery, engine, load_detail=self._detail)
        self._make_session = partial(Session, policy=setup.policy)
        self._summaries: dict[str, bytes] = {}
        self._sessions: dict[int, tuple[Profile, Session]] = {}
        self._outdated: set[int] = set()
        self._rehearsal: NDArray[np.int16] | None = setup.rehearsal
        self._engines: dict[Profile, Engine] = {
            each.profile: each for each in (engine, engine.without_words()) if each
        }
        self._take(self._make_gallery({}))
        return engine.fingerprint, {
            profile: self._cost(profile, setup.rehearsal) for profile in self._engines
        }

    def set_speakers(self, changed: Mapping[str, bytes | None], watchlist: Collection[str]) -> None:
        merge(self._summaries, changed)
        self._details = {speaker: held for speaker, held in self._details.items() if speaker not in changed}
        gallery = self._make_gallery(dict(self._summaries), watchlist=watchlist)
        session = self._make_session(gallery)  # loads what every call needs, while the database is there
        if gallery.ids and self._rehearsal is not None:  # scoring a speaker is compiled on first use
            session.feed(self._rehearsal)
            self._rehearsal = None
        self._take(gallery)

    def open(self, key: int, profile: Profile, claim: str | None) -> None:
        self._sessions[key] = profile, self._make_session(self._galleries[profile], claim=claim)

    def relax(self, key: int, relaxed: bool) -> None:
        self._sessions[key][1].relaxed = relaxed

    def call(self, key: int, method: str, arguments: tuple[object, ...]) -> Any:
        profile, session = self._sessions[key]
        if key in self._outdated:
            self._outdated.remove(key)
            session.set_gallery(self._galleries[profile])
        return getattr(session, method)(*arguments)

    def close(self, key: int) -> None:
        self._sessions.pop(key, None)

    def _take(self, gallery: Any) -> None:
        self._galleries = {profile: gallery.with_engine(engine) for profile, engine in self._engines.items()}
        self._outdated = set(self._sessions)

    def _cost(self, profile: Profile, speech: NDArray[np.int16]) -> float:
        self._make_session(self._galleries[profile]).feed(speech)  # the first run loads and compiles
        session, started = self._make_session(self._galleries[profile]), time.process_time()
        session.feed(speech)
        return (time.process_time() - started) * RATE / len(speech)

    def _detail(self, speaker: str) -> bytes | None:
        """Kept across galleries, so that one enrollment does not have every voiceprint read again."""
        if detail := self._details.pop(speaker, None) or self._load_detail(speaker):
            self._details[speaker] = detail
        if len(self._details) > KEPT_DETAILS:
            del self._details[next(iter(self._details))]
        return detail


def main() -> None:
    """Answers until the pool's end of the socket closes, as it does however the service dies."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager signals us too, while calls still drain
    host = _Host()
    pool = socket.socket(fileno=int(sys.argv[1]))
    pool.setblocking(True)
    with contextlib.suppress(ConnectionError), pool.makefile("rb") as requests:
        while size := int.from_bytes(requests.read(8)):
            wants_reply, method, *arguments = pickle.loads(requests.read(size))
            try:
                result = getattr(host, method)(*arguments)
            except Exception as error:
                if method == "set_speakers":
                    raise  # going on would score against voices that have been erased
                if not isinstance(error, CallprintError):
                    log.exception("Fault in a worker")
                result = SessionLost(str(error))
            if wants_reply:
                pool.sendall(frame(result))
