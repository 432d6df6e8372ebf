"""Random things happen to a live call, and a model of the rules says whether it may be accepted.

The worker likes every voice, so only the call's state can withhold an accept.
"""

import random
from collections import Counter, deque

import pytest
from support.scripted import Scripted, settle

from callprint.agent.calls.challenges import GRACE_SECONDS, SHOWN_SECONDS
from callprint.agent.calls.scoring import STALL_SECONDS
from callprint.telephony.call import SenderChanged

CALLS, STEPS = 12, 150
WEIGHTS = {
    **{"say": 8, "answer": 10, "catch_up": 6, "wait": 3, "pause": 1},
    **{"claim": 2, "source_claim": 1, "sender": 1, "lose_worker": 1, "challenge": 0.6, "watchlist": 0.08},
    **{"lock": 0.5, "erase": 0.5, "enroll": 2},
}


class Model:
    """Does things to the call, and keeps its own account of them."""

    def __init__(self, call, rng):
        self.call, self.rng = call, rng
        self.claimed, self.assigned, self.senders = "alice", False, 0
        self.evidence = None
        self.unscored = deque()  # when each half second that is still to be scored arrived
        self.liveness, self.challenges, self.deadline = "unchecked", 0, None
        self.listed = False

    def may_accept(self):
        evidence, speakers = self.evidence, self.call.speakers
        return (
            evidence is not None
            and self.claimed in speakers.summaries
            and (evidence.claim, evidence.sender) == (self.claimed, self.senders)
            and any(self._is_present(score) for score in evidence.scores)
            and not (self.unscored and self.call.now - self.unscored[0] > STALL_SECONDS)
            and self.liveness in ("unchecked", "passed")
            and not self.listed
        )

    async def say(self):
        count = self.rng.randint(1, 6)
        self.unscored += [self.call.now] * count
        await self.call.say(count)

    async def answer(self, also=()):
        if not self.call.worker.waiting:
            return
        request = self.call.worker.waiting[0][1]
        self.evidence = evidence = await self.call.answer(digits=self.rng.random() < 0.5, also=also)
        if len(request.samples):
            self.unscored.popleft()
        self.listed |= any(score.speaker == "eve" for score in evidence.scores)
        answer = evidence.answer
        in_time = self.liveness == "pending" and answer and answer.challenge == self.challenges
        if in_time and evidence.sender == self.senders and answer.score and self._is_present(answer.score):
            self.liveness = "passed"

    async def catch_up(self):
        while self.call.worker.waiting:
            await self.answer()

    async def watchlist(self):
        await self.answer(also=["eve"])

    async def wait(self):
        await self.call.wait(self.rng.choice([0.3, 1.1, 4.7]))
        if self.liveness == "pending" and self.call.now >= self.deadline:
            self.liveness = "failed"

    async def pause(self):
        self.call.live.pause(self.rng.random() < 0.5)

    async def claim(self):
        self._take(self.rng.choice(["alice", "alice", "bob", "bob", "nobody", None]))
        self.assigned = True
        await self.call.begin(self.call.live.set_claim(self.claimed))

    async def source_claim(self):
        self.call.call.update(claim=(claim := self.rng.choice(["alice", "bob"])))
        if not self.assigned:
            self._take(claim)

    async def sender(self):
        self.senders += 1
        self.liveness = "failed" if self.liveness in ("pending", "passed") else self.liveness
        self.call.call.put(SenderChanged())

    async def lose_worker(self):
        worker = self.call.worker
        if worker.session:
            self.evidence = None
            self.liveness = "unavailable" if self.liveness in ("pending", "passed") else self.liveness
            if any(len(request.samples) for _, request, *_ in worker.waiting):
                self.unscored.popleft()
            worker.die()

    async def challenge(self):
        if self.claimed:
            self.liveness, self.challenges = "pending", self.challenges + 1
            self.deadline = self.call.now + SHOWN_SECONDS + GRACE_SECONDS
            await self.call.begin(self.call.live.challenge(speak=False))

    async def lock(self):
        await self._change("locked", None)

    async def erase(self):
        await self._change("not_enrolled", None)

    async def enroll(self):
        await self._change("enrolled", self.rng.randbytes(16))

    async def _change(self, standing, summary):
        speaker, speakers = self.rng.choice(["alice", "bob"]), self.call.speakers
        speakers.standings[speaker] = standing
        if speakers.summaries.pop(speaker, None) != summary and speaker == self.claimed:
            self._withdraw()
        speakers.summaries |= {speaker: summary} if summary else {}
        await self.call.speakers_changed(*[speaker] * (standing == "not_enrolled"))

    def _is_present(self, score):
        return (score.speaker, score.voiceprint) == (
            self.claimed,
            self.call.speakers.summaries.get(self.claimed),
        )

    def _take(self, claim):
        if claim != self.claimed:
            self._withdraw()
        self.claimed = claim

    def _withdraw(self):
        self.liveness = "failed" if self.liveness == "passed" else self.liveness


@pytest.mark.parametrize("seed", range(8))
async def test_an_accept_needs_fresh_evidence_for_the_present_claim_and_sender(monkeypatch, tmp_path, seed):
    rng, seen = random.Random(seed), Counter()
    for _ in range(CALLS):
        async with Scripted(monkeypatch, tmp_path) as call:
            model, steps = Model(call, rng), rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS)
            for count, step in enumerate(steps, 1):
                before = len(call.heard)
                await getattr(model, step)()
                await settle()
                event, story = call.event, " ".join(steps[:count])
                assert (event["decision"] == "accept") == model.may_accept(), story
                assert (event["claim"], event["liveness"]) == (model.claimed, model.liveness), story
                assert ("watchlist" in event["alerts"]) == model.listed, story
                if step != "catch_up" and not model.may_accept():  # nor did one appear for a moment
                    assert all(each["decision"] != "accept" for each in call.heard[before:]), story
                seen[event["reason"] or event["decision"]] += 1
            assert [each["seq"] for each in call.heard] == list(range(1, len(call.heard) + 1))
    assert seen["accept"] > 100
    assert {"scoring has fallen behind", "the speaker changed", "challenge pending"} <= set(seen)
