"""Engines, galleries and calls for tests of the core, each made once."""

from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from callprint.agent.calls.reporter import Reporter
from callprint.pipelines.decision.policy import Policy
from callprint.pipelines.decision.registry import Registry
from callprint.pipelines.decision.state import CallState
from callprint.pipelines.decision.verification import Verification
from callprint.pipelines.engine import Engine
from callprint.pipelines.enrollment import derive
from callprint.pipelines.session import Session
from callprint.pipelines.speakers.accumulator import Accumulator
from callprint.pipelines.speakers.gallery import Gallery

from .voices import MODELS, PROFILE, REAL, enrollment

RATE = 8000


@cache
def engine_of(profile, models=Path("no-models")):
    return Engine(profile, models, Path("no-home"))


def usual_engine():
    """The one that goes with the voices."""
    return engine_of(PROFILE["profile"], MODELS) if REAL else engine_of(PROFILE["profile"])


@cache
def voiceprint(engine, speaker):
    return derive(engine, [enrollment(speaker)])


def gallery_of(engine, speakers, watchlist=()):
    """`speakers` are those of `voices`, or map ids to them."""
    speakers = speakers if isinstance(speakers, dict) else {speaker: speaker for speaker in speakers}
    prints = {name: voiceprint(engine, speaker) for name, speaker in speakers.items()}
    summaries = {name: made.summary for name, made in prints.items()}
    return Gallery(engine, summaries, lambda name: prints[name].detail, watchlist)


class Call:
    """A session with its verification. Each method gives the events, with their fields as attributes."""

    def __init__(self, gallery, claim=None, **policy):
        policy, self._events = Policy(**{"allow_replays": not REAL} | policy), []
        self.session, self._sender = Session(gallery, policy), 0
        self._registry = Registry(dict(gallery.registry.summaries), set(gallery.registry.watchlist))
        self._call = Verification(self._registry, policy.false_accept_rate, CallState(claim))
        self._reporter = Reporter(self._call, self._note, call_id="1")
        self._reporter.start()

    def feed(self, samples):
        count = len(self._events)
        for evidence in self.session.score(self._call.request(samples, sender=self._sender)):
            self._reporter.take(evidence)
        return self._events[count:]

    def state(self, final=False):
        (evidence,) = self.session.score(self._call.request(sender=self._sender, final=final))
        self._reporter.absorb(evidence)
        self._reporter.repeat()
        return self._events[-1]

    def finish(self):
        return self.state(final=True)

    def set_claim(self, speaker):
        self._call.change(self._call.state.with_claim(speaker, assigned=True))
        return self.state()

    def set_gallery(self, gallery):
        vars(self._registry).update(vars(gallery.registry))
        self.session.set_gallery(gallery)
        return self.state()

    def new_sender(self):
        self._sender += 1
        self._call.change(self._call.state.with_sender(self._sender))
        return self.state()

    def challenge(self, digits, seconds):
        self._call.change(self._call.state.challenged(digits, 0, seconds))
        return self.state()

    def _note(self, event, _):
        self._events.append(SimpleNamespace(**event | {"time": None}))


def run(gallery, samples, claim=None, **policy):
    call = Call(gallery, claim, **policy)
    return [*call.feed(samples), call.finish()]


def accumulate(engine, models, samples):
    """Each step of a call against these targets."""
    accumulator = Accumulator(engine, Policy())
    accumulator.set_targets(models)
    return list(accumulator.feed(samples, final=True))


def scaled(sound, rms=3000):
    return np.clip(sound / sound.std() * rms, -32768, 32767).astype(np.int16)
