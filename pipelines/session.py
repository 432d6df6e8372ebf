"""The path from samples to verdict. Files, the evaluator and live calls all take it.

A `Session` is the arithmetic: it turns samples into evidence, and may run in another process. `decide` turns
that evidence and the call's state into the verdict.
"""

from collections import deque
from collections.abc import Iterator

from ..models.spectra import Samples
from .decision.evidence import Answer, Evidence, SampleRequest, ScoreRequest
from .decision.policy import Policy
from .decision.registry import Registry
from .decision.state import CallState, Challenge
from .decision.verdict import Verdict, likeliest
from .decision.verification import Verification
from .frontend.blocks import Block
from .speakers.accumulator import Accumulator, Statistics
from .speakers.challenge import ChallengeRecognizer
from .speakers.gallery import Gallery
from .speakers.learning import CallSample
from .speakers.replays import ReplayCheck
from .speakers.sampling import Sampler
from .speakers.scoring import evidence_of
from .speakers.shortlist import Shortlist

_TRANSCRIPT_WORDS = 200


def verify(
    gallery: Gallery, policy: Policy, samples: Samples, claim: str | None, registry: Registry | None = None
) -> Iterator[Verdict]:
    """A recording as one call: a verdict for each half second, and one at its end."""
    call = Verification(registry or gallery.registry, policy.false_accept_rate, CallState(claim))
    for evidence in Session(gallery, policy).score(call.request(samples, final=True)):
        yield call.take(evidence)


class Session:
    """Deterministic: only the count of samples is its clock. It begins at the call's sample `start`."""

    def __init__(self, gallery: Gallery, policy: Policy, start: int = 0) -> None:
        self._gallery = gallery
        self._accumulator = Accumulator(gallery.engine, policy, start)
        self._shortlist = Shortlist(gallery, self._accumulator, policy.shortlist)
        self._sampler = Sampler(keep_audio=policy.learn)
        self._replays = None if policy.allow_replays else ReplayCheck()
        self._start, self._holds = start, 0
        self._sender: int | None = None
        self._challenge: ChallengeRecognizer | None = None
        transcribing = policy.transcripts and gallery.engine.profile == "full"
        self._words = deque[str](maxlen=_TRANSCRIPT_WORDS) if transcribing else None

    def set_gallery(self, gallery: Gallery) -> None:
        self._gallery = gallery
        self._shortlist.set_gallery(gallery)

    def score(self, request: ScoreRequest) -> list[Evidence]:
        """Evidence for each half second completed; or, if there is none, the evidence as it stands."""
        accumulator = self._accumulator
        if self._sender not in (None, request.sender):
            accumulator.restart()
        if self._holds != request.holds:
            accumulator.resume()
        self._sender, self._holds, accumulator.reduced = request.sender, request.holds, request.reduced
        if self._replays:
            self._replays.enrolled = request.enrolled
        self._follow(request.challenge)
        self._shortlist.choose(request.claim, None)

        evidence = []
        for step in accumulator.feed(request.samples, request.final):
            if self._words is not None:
                self._words.extend(word.text for word in step.words)
            self._sampler.feed(step)
            if self._replays:
                self._replays.feed(step.statistics.heard, step.statistics.voice_start)
            evidence.append(self._weigh(request, step.statistics, step.block, step.final))
        return evidence or [self._weigh(request, accumulator.statistics())]

    def sample(self, request: SampleRequest) -> CallSample | None:
        """What the call, now over, adds to the claimed voiceprint and to the site's thresholds."""
        if request.speaker not in (ids := self._shortlist.ids):
            return None
        scores = self._accumulator.statistics().scores[[ids.index(request.speaker)]]
        return self._sampler.sample(self._gallery, request, scores)

    def _follow(self, challenge: Challenge | None) -> None:
        if challenge is None:
            self._challenge = None
        elif self._challenge is None or self._challenge.challenge != challenge:
            self._challenge = ChallengeRecognizer(self._gallery.engine, challenge)

    def _weigh(
        self, request: ScoreRequest, statistics: Statistics, block: Block | None = None, final: bool = False
    ) -> Evidence:
        if self._shortlist.choose(request.claim, statistics.embedding):
            statistics = self._accumulator.statistics(statistics.heard)
        scores, systems = self._shortlist.scores(statistics, request.claim)
        evidence = evidence_of(statistics, self._gallery.engine.calibration)._replace(
            claim=request.claim,
            sender=request.sender,
            holds=request.holds,
            start=self._start,
            transcript=None if self._words is None else " ".join(self._words),
            scores=scores,
            systems=systems,
            unreadable=self._shortlist.unreadable,
            answer=self._answer(request.claim, statistics, block, final),
            speakers=len(self._gallery.ids) - self._gallery.watched_count,
            listed=self._gallery.watched_count,
            same_gender=self._shortlist.thresholds.same_gender,
        )
        return self._checked(evidence)

    def _checked(self, evidence: Evidence) -> Evidence:
        """Against the stored audio of the claim, and of whoever could be given the match."""
        if (check := self._replays) is None:
            return evidence
        gallery, scores = self._gallery, evidence.scores
        best = likeliest(scores or (), gallery.registry)[:1]
        scores = scores and tuple(
            check.checked(score, evidence, gallery.stored_audio)
            if score.speaker == evidence.claim or score in best
            else score._replace(may_be_replay=True)
            for score in scores
        )
        return evidence._replace(scores=scores, replayed=check.replayed)

    def _answer(
        self, claim: str | None, statistics: Statistics, block: Block | None, final: bool
    ) -> Answer | None:
        if (recognizer := self._challenge) is None:
            return None
        check, scores = self._replays, []
        for said in recognizer.feed(block, statistics.end, final) if block else ():
            score = self._shortlist.score_alone(claim, statistics, said.voice, said.seconds)
            if score and (check is None or check.check_words(score, said.digits, self._gallery.stored_audio)):
                scores.append(score)
        best = max(scores, key=lambda score: score.llr - score.threshold, default=None)
        return Answer(recognizer.challenge.number, recognizer.progress, best)
