"""A live call on a clock of the test's own, whose worker answers only when told to, and likes every voice."""

import asyncio
from collections import deque
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import numpy as np

from callprint.agent.calls.budget import Budgets
from callprint.agent.calls.live_call import Context, LiveCall
from callprint.agent.settings import Settings
from callprint.agent.store.privacy import Erasure
from callprint.models.pretrained import VOSK
from callprint.pipelines.decision.evidence import Answer, Evidence, Score
from callprint.pipelines.decision.registry import Registry
from callprint.pipelines.workers.messages import SessionLost
from callprint.telephony.call import RATE, Call, Details

from .redis import Heard

HALF_SECOND = np.ones(RATE // 2, np.int16)


async def settle():
    for _ in range(12):
        await asyncio.sleep(0)


class Speakers(Registry):
    def owner_of(self, caller):
        return None


class Session:
    def __init__(self, worker, start, on_lost):
        self.worker, self.start, self.end, self.on_lost = worker, start, start, on_lost
        self.sender = self.voice_start = None

    async def score(self, request):
        reply = asyncio.get_running_loop().create_future()
        self.worker.waiting.append((self, request, dict(self.worker.speakers.summaries), reply))
        if isinstance(result := await reply, Exception):
            raise result
        return result

    async def sample(self, request):
        return None

    def close(self):
        self.worker.session = None


class Worker:
    """It scores a request against the voiceprints that there were when it was sent."""

    def __init__(self, speakers):
        self.speakers, self.waiting, self.session = speakers, deque(), None
        self.audio = []

    def open(self, profile, start, on_lost):
        self.session = Session(self, start, on_lost)
        return self.session

    def answer(self, digits=False, also=()):
        session, request, summaries, reply = self.waiting.popleft()
        if first := request.sender != session.sender:
            session.sender, session.voice_start = request.sender, session.end
        session.end += len(request.samples)
        self.audio.append(request.samples)
        named = [each for each in dict.fromkeys((request.claim, *also)) if each in summaries]
        named = named if session.end > session.start else []
        scores = tuple(Score(each, Registry(summaries).voiceprint_id(each), 40.0, 7.0) for each in named)
        said = scores[0] if digits and not first and request.claim in named else None
        evidence = Evidence(
            request.claim,
            request.sender,
            session.start,
            session.end,
            speech_seconds=(session.end - session.start) / RATE,
            voice_start=session.voice_start,
            voice_seconds=1.0,
            holds=request.holds,
            scores=scores,
            answer=request.challenge and Answer(request.challenge.number, "pending", said),
            reject_at=-4.0,
        )
        if not reply.done():
            reply.set_result([evidence])
        return evidence

    def die(self):
        while self.waiting:
            if not (reply := self.waiting.popleft()[-1]).done():
                reply.set_result(SessionLost())
        if self.session:
            self.session.on_lost()


class Scripted:
    def __init__(self, monkeypatch, models, jobs=None, store=None):
        self.now = 0.0
        clock = SimpleNamespace(monotonic=lambda: self.now)
        monkeypatch.setattr(asyncio.get_running_loop(), "time", clock.monotonic)
        for module in ("callprint.telephony.call", "callprint.agent.calls.scoring"):
            monkeypatch.setattr(f"{module}.time", clock)
        VOSK.path(models).mkdir(exist_ok=True)
        self.speakers = Speakers({name: name.encode() for name in ("alice", "bob", "eve")}, {"eve"})
        self.worker, self.heard, self._tasks = Worker(self.speakers), Heard(), []
        context = Context(
            "node",
            SimpleNamespace(models=models, false_accept_rate=0.001),
            store,
            self.speakers,
            self.worker,
            jobs,
            Mock(),
            Budgets(Mock(claims=AsyncMock(return_value=[])), Settings()),
            Mock(),
            Mock(),
            lambda event, _: self.heard.append(event),
        )
        self.call = Call("sip", "1", Details(claim="alice"))
        self.live = LiveCall(context, self.call, Mock(profile="fast", reduced=False), lambda _: None)

    async def __aenter__(self):
        await self.begin(self.live.run())
        return self

    async def __aexit__(self, *_):
        faults = [task.exception() for task in self._tasks if task.done() and task.exception()]
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        self.live.end()
        assert faults == []

    @property
    def event(self):
        return self.heard[-1]

    async def begin(self, work):
        self._tasks.append(asyncio.create_task(work))
        await settle()

    async def say(self, halves=1):
        for _ in range(halves):
            self.call.put_audio(HALF_SECOND)
        await settle()

    async def answer(self, **how):
        evidence = self.worker.answer(**how)
        await settle()
        return evidence

    async def catch_up(self, **how):
        while self.worker.waiting:
            await self.answer(**how)

    async def talk(self, halves=1, **how):
        await self.say(halves)
        await self.catch_up(**how)

    async def wait(self, seconds):
        self.now += seconds
        await settle()

    async def speakers_changed(self, *erased):
        self.live.speakers_changed(Erasure(set(erased)))
        await settle()
