"""The inside of a worker process. It holds sessions and models, and opens no database."""

import contextlib
import logging
import pickle
import signal
import socket
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from cachetools import LRUCache

from ...models.errors import CallprintError
from ...models.spectra import RATE
from ..decision.evidence import ScoreRequest
from ..engine import Engine
from ..profiles import Profile
from ..session import Session
from ..speakers import challenge
from ..speakers.gallery import Gallery
from ..speakers.site_thresholds import SiteThresholds
from .messages import (
    HEADER_BYTES,
    Close,
    GetSample,
    GetThresholds,
    LoadCalls,
    LoadDetail,
    Open,
    Ping,
    Question,
    Ready,
    ScoreAudio,
    SessionLost,
    SetSpeakers,
    Start,
    encode,
)

log = logging.getLogger(__name__)

KEPT_DETAILS = 256


class _Channel:
    def __init__(self, descriptor: str) -> None:
        self._socket = socket.socket(fileno=int(descriptor))
        self._socket.setblocking(True)
        self._file = self._socket.makefile("rb")

    def send(self, message: object) -> None:
        self._socket.sendall(encode(message))

    def receive(self) -> Any:
        if not (size := int.from_bytes(self._file.read(HEADER_BYTES))):
            raise ConnectionResetError
        return pickle.loads(self._file.read(size))


class _Host:
    def __init__(self, node: _Channel) -> None:
        self._node = node
        self._summaries: dict[str, bytes] = {}
        # Kept across galleries, so that one enrollment does not have every voiceprint read again.
        self._details = LRUCache[str, bytes](KEPT_DETAILS)
        self._sessions: dict[int, tuple[Profile, Session]] = {}
        self._outdated: set[int] = set()
        self._measurer = ThreadPoolExecutor(1, "thresholds")
        self._measuring: dict[Profile, Future[SiteThresholds]] = {}

    def handle(self, message: object) -> object:
        match message:
            case ScoreAudio(key, request):
                return self._session(key).score(request)
            case Open(key, profile, start):
                self._take_thresholds()
                self._sessions[key] = profile, Session(self._galleries[profile], self._policy, start)
            case Close(key):
                self._sessions.pop(key, None)
            case GetSample(key, request):
                return self._session(key).sample(request)
            case GetThresholds():
                self._take_thresholds()
                return None if self._measuring else self._galleries[self._engine.profile].thresholds.kinds
            case SetSpeakers():
                self._set_speakers(message)
            case Start():
                return self._start(message)
            case Ping():
                pass
            case _:
                raise TypeError(message)

    def _start(self, setup: Start) -> Ready:
        self._engine = engine = Engine(setup.profile, setup.models, setup.home)
        self._engines = [each for each in (engine, engine.without_words()) if each]
        self._policy, self._warm_up = setup.policy, ScoreRequest(setup.warm_up)
        self._has_scored = False
        challenge.warm_up(engine)
        self._take(Gallery(engine, {}, self._detail))
        return Ready(engine.fingerprint, {each.profile: self._cost(each.profile) for each in self._engines})

    def _set_speakers(self, change: SetSpeakers) -> None:
        change.apply(self._summaries)
        for speaker in change.changed.keys() & self._details.keys():
            del self._details[speaker]
        gallery = self._galleries[self._engine.profile]
        if gallery.registry.watchlist == set(change.watchlist) and gallery.learn(change.changed):
            self._outdated = set(self._sessions)
            self._measure(gallery.sample)
            return
        gallery = Gallery(self._engine, self._summaries, self._detail, change.watchlist, self._calls)
        # This loads the models that every call needs, while the database is there to give them.
        request = self._warm_up
        if self._has_scored or not gallery.ids:  # scoring a speaker is compiled on first use
            request = request._replace(samples=request.samples[:0])
        Session(gallery, self._policy).score(request)
        self._has_scored |= bool(gallery.ids)
        self._take(gallery)

    def _measure(self, sample: tuple[bytes, ...]) -> None:
        """On a thread, so that no call waits. Until then, new calls get the earlier thresholds."""
        self._take_thresholds()
        for earlier in self._measuring.values():
            earlier.cancel()
        self._measuring = {
            engine.profile: self._measurer.submit(SiteThresholds.of, engine, sample)
            for engine in self._engines
        }

    def _take_thresholds(self) -> None:
        for profile, measuring in list(self._measuring.items()):
            if measuring.done():
                self._galleries[profile].thresholds = self._measuring.pop(profile).result()

    def _session(self, key: int) -> Session:
        profile, session = self._sessions[key]
        if key in self._outdated:
            self._outdated.remove(key)
            session.set_gallery(self._galleries[profile])
        return session

    def _take(self, gallery: Gallery) -> None:
        self._galleries = {engine.profile: gallery.with_engine(engine) for engine in self._engines}
        self._outdated, self._measuring = set(self._sessions), {}

    def _cost(self, profile: Profile) -> float:
        gallery = self._galleries[profile]
        Session(gallery, self._policy).score(self._warm_up)  # the first run loads and compiles
        session, started = Session(gallery, self._policy), time.process_time()
        session.score(self._warm_up)
        return (time.process_time() - started) * RATE / len(self._warm_up.samples)

    def _detail(self, speaker: str) -> bytes | None:
        if speaker not in self._details:
            self._node.send(LoadDetail(speaker, self._engine.fingerprint))
            if detail := self._node.receive():
                self._details[speaker] = detail
        return self._details.get(speaker)

    def _calls(self, speaker: str) -> bytes | None:
        self._node.send(LoadCalls(speaker))
        return self._node.receive()


def main() -> None:
    """Answers until the pool's end of a socket closes, as it does however the service dies."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager signals us too, while calls still drain
    pool, host = _Channel(sys.argv[1]), _Host(_Channel(sys.argv[2]))
    with contextlib.suppress(ConnectionError):
        while True:
            message = pool.receive()
            try:
                result = host.handle(message)
            except Exception as error:
                # After a failed SetSpeakers, going on would score against voices that have been erased.
                if isinstance(message, SetSpeakers) or isinstance(error, ConnectionError):
                    raise
                if not isinstance(error, CallprintError):
                    log.exception("Fault in a worker")
                result = SessionLost(str(error))
            if isinstance(message, Question):
                pool.send(result)


if __name__ == "__main__":
    main()
