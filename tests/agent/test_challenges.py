"""The caller here has the prompts' own synthetic voice, since that is the one that can say any digits."""

import random

import numpy as np
import pytest
import pytest_asyncio
from support.redis import eventually
from support.service import Line, serving
from support.voices import PROFILE

from callprint.agent import Verifier
from callprint.agent.bus import requests
from callprint.agent.bus.cluster import CallError
from callprint.agent.calls import challenges
from callprint.agent.calls.prompts import Prompts

pytestmark = pytest.mark.asyncio(loop_scope="module")

PROMPTS = Prompts()
RULES = {
    "default": {"transfer": "100"},
    "listen_seconds": 120,
    "rules": [{"when": "known", "challenge": True, "transfer": "200"}],
}


def quiet(seconds):
    return np.zeros(seconds * 8000, np.int16)


def saying(digits):
    return np.concatenate([quiet(1), PROMPTS.challenge(digits)[len(PROMPTS.challenge("")) :], quiet(2)])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(models_dir, tmp_path_factory):
    monkeypatch = pytest.MonkeyPatch()
    monkeypatch.setattr(challenges, "secrets", random.Random(2))
    settings = {"home": tmp_path_factory.mktemp("challenges"), "profile": "fast", "models": models_dir}
    speech = np.concatenate([PROMPTS.greeting, PROMPTS.challenge("0123456789" * 2)])
    with Verifier(**PROFILE | settings) as verifier:
        verifier.enroll("robot", speech, consent="synthetic")
    async with serving(**settings, screening=RULES) as running:
        yield running
    monkeypatch.undo()


async def test_an_operators_challenge_holds_the_accept_until_its_fresh_digits_are_said(running):
    service, heard = running
    line = Line(service, "siprec").say(PROMPTS.greeting)
    await line.heard(heard, type="call.updated")
    with pytest.raises(CallError, match="needs a claim"):
        await service.calls.control(line.external_id, requests.Challenge())
    await service.calls.claim(line.external_id, "robot")
    await line.say(saying("12345" * 2)).heard(heard, decision="accept", liveness="unchecked")

    first = await service.calls.control(line.external_id, requests.Challenge())
    assert (first["decision"], first["liveness"], line.played) == ("undecided", "pending", [])
    failed = await line.say(quiet(26)).heard(heard, liveness="failed")
    assert (failed["decision"], failed["challenge"]) == ("undecided", None)

    second = await service.calls.control(line.external_id, requests.Challenge())
    assert second["challenge"] != first["challenge"]
    ended = await line.say(saying(second["challenge"])).finish(heard)
    assert (ended["decision"], ended["liveness"]) == ("accept", "passed")


class Echoing(Line):
    async def _play(self, samples):
        self.say(samples).played.append(samples)


@pytest.mark.parametrize(
    ("answers", "liveness", "target"), [(True, "passed", "200"), (False, "failed", "100")]
)
async def test_a_rule_speaks_its_challenge_and_the_echo_does_not_pass_it(running, answers, liveness, target):
    service, heard = running
    line = Echoing(service)
    await eventually(lambda: line.played)
    line.say(saying("987" * 2))
    digits = (await line.heard(heard, liveness="pending"))["challenge"]
    await eventually(lambda: len(line.played) == 2)
    assert np.array_equal(line.played[1], PROMPTS.challenge(digits))
    ended = await line.say(saying(digits) if answers else quiet(15)).heard(heard, type="call.ended")
    assert (ended["claim"], ended["liveness"], line.tried) == ("robot", liveness, [target])
