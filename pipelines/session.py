"""One call: takes samples, gives the verdict on the claim, the speaker identified, and alerts."""

from collections import deque
from dataclasses import replace

import numpy as np

from ..models.spectra import Samples
from .decision import thresholds as decisions
from .decision.challenge import Challenge
from .decision.thresholds import ACCEPT, REJECT, UNDECIDED
from .decision.verdict import Candidate, Decision, Policy, Update
from .speakers.accumulator import Evidence, Look
from .speakers.gallery import Gallery
from .speakers.shortlist import Shortlist
from .speakers.tracking import MEMORY_SECONDS

_CANDIDATES = 3
_TRANSCRIPT_WORDS = 200
_DECISIONS: dict[int, Decision] = {REJECT: "reject", UNDECIDED: "undecided", ACCEPT: "accept"}


class Session:
    """Deterministic: only the count of samples is its clock."""

    def __init__(self, gallery: Gallery, policy: Policy, claim: str | None = None) -> None:
        self._gallery, self._policy, self._claim = gallery, policy, claim
        self._engine, self._calibration = gallery.engine, gallery.engine.calibration
        self._evidence = Evidence(self._engine, policy.transcripts or policy.thorough)
        self._shortlist = Shortlist(gallery, self._evidence, policy.shortlist)
        self._attempts: dict[tuple[int, str], int] = {}
        self._decision = np.zeros(1, np.int8)
        self._voice, self._since, self._changed = 0, 0.0, False
        self._match: str | None = None
        self._watched: int | None = None  # the last voice of the call that was on the watchlist
        self._challenge: Challenge | None = None
        self._challenges = 0
        self._words: deque[str] = deque(maxlen=_TRANSCRIPT_WORDS)
        self.relaxed = False  # set under overload: a settled call is then looked at less often
        self._told = self._judge(self._evidence.look())

    def feed(self, samples: Samples) -> list[Update]:
        """An update for every half second of speech, and for any change of verdict."""
        updates = []
        self._shortlist.choose(self._claim, None)
        for look in self._evidence.feed(samples):
            update, told = self._hear(look), self._told
            period = 2.0 if update.reduced else 0.5
            due = update.speech_seconds // period > told.speech_seconds // period
            if due or _verdict(update) != _verdict(told):
                updates.append(update)
                self._told = update
        return updates

    def finish(self) -> Update:
        self._told = self._hear(self._evidence.finish(), final=True)
        return self._told

    def state(self) -> Update:
        self._told = self._judge(self._evidence.look())
        return self._told

    def set_claim(self, speaker: str | None) -> Update:
        """A new claim is judged afresh, on the speech already heard."""
        if speaker != self._claim:
            self._claim = speaker
            self._withdraw()
        return self.state()

    def set_gallery(self, gallery: Gallery) -> Update:
        if gallery.summary(self._claim) != self._gallery.summary(self._claim):
            self._withdraw()
        self._gallery = gallery
        self._shortlist.set_gallery(gallery)
        return self.state()

    def restart(self) -> Update:
        self._evidence.restart()
        return self.state()

    def challenge(self, digits: str, seconds: float) -> Update:
        """From now on there is no accept until these digits are said, in time and in the claimed voice."""
        self._challenges += 1
        self._challenge = Challenge(self._engine, digits, seconds)
        return self.state()

    def _withdraw(self) -> None:
        self._decision[:] = UNDECIDED
        if self._challenge:
            self._challenge.withdraw()

    def _hear(self, look: Look, final: bool = False) -> Update:
        if self._policy.transcripts:
            self._words.extend(word.text for word in self._evidence.words)
        if self._challenge and self._evidence.block:
            self._challenge.feed(self._evidence.block, final, self._is_claimed_voice)
        elif not (final or self._evidence.words) and self._grounds(look) == self._judged[0]:
            return replace(self._judged[1], audio_seconds=look.audio_seconds)
        return self._judge(look)

    def _is_claimed_voice(self, vector: np.ndarray, seconds: float) -> bool:
        """Some digits are too little for the call's own rate, so this check may pass 20 times as many."""
        if self._claim not in self._shortlist.ids:
            return False
        look, at = self._evidence.look(), self._shortlist.ids.index(self._claim)
        alone = replace(look, vector=vector, vector_seconds=seconds, scores=look.scores * np.nan)
        shares = self._shortlist.scorer.shares(alone, self._calibration)
        rate = 20 * self._policy.false_accept_rate * decisions.attempt_share(self._challenges)
        line = self._calibration.accept_threshold(rate, self._shortlist.scorer.targets.peers[at], seconds)
        return shares is not None and bool(shares[at].sum() >= line)

    def _judge(self, look: Look) -> Update:
        if look.voice != self._voice:
            self._voice, self._since, self._changed, self._match = look.voice, look.audio_seconds, True, None
            self._withdraw()
        if self._shortlist.choose(self._claim, look.vector):
            look = self._evidence.look()
        shares = self._shortlist.scorer.shares(look, self._calibration)
        llrs = None if shares is None else shares.sum(1)
        candidates = () if llrs is None else self._screen(look, llrs)
        raised = {
            "watchlist": self._watched is not None,
            "speaker_changed": self._changed,
            "poor_audio": self._evidence.quality.poor,
        }
        update = Update(
            audio_seconds=look.audio_seconds,
            speech_seconds=look.speech_seconds,
            claim=self._claim,
            match=self._match if llrs is not None else None,
            candidates=candidates,
            alerts=tuple(alert for alert, on in raised.items() if on),
            snr_db=self._evidence.quality.snr_db,
            speaker_since=self._since,
            liveness=self._challenge.liveness if self._challenge else "unchecked",
            transcript=" ".join(self._words)
            if self._policy.transcripts and self._engine.profile == "full"
            else None,
        )
        update = self._decide(update, look, shares)
        reduced = self.relaxed and _settled(update, look)
        self._evidence.pace = "relaxed" if reduced else "thorough" if self._policy.thorough else "usual"
        self._judged = self._grounds(look), replace(update, reduced=True) if reduced else update
        return self._judged[1]

    def _grounds(self, look: Look) -> tuple[object, ...]:
        """While these stay the same, as they do in silence, so does the verdict."""
        return (
            look.speech_seconds,
            look.doubt,
            look.scores.tobytes(),
            self._evidence.quality.snr_db,
            self.relaxed,
        )

    def _screen(self, look: Look, llrs: np.ndarray) -> tuple[Candidate, ...]:
        """Tries the caller against everyone, at rates that allow for how many they are."""
        ids, watched, peers = (
            self._shortlist.ids,
            self._shortlist.watched,
            self._shortlist.scorer.targets.peers,
        )
        listed = self._gallery.watched_count

        def best(among: np.ndarray, speakers: int) -> int | None:
            if not among.any() or look.doubt:
                return None
            at = int(np.where(among, llrs, -np.inf).argmax())
            rate = decisions.screening_rate(self._policy.false_accept_rate, speakers)
            line = decisions.accept_threshold(self._calibration, rate, look.voice + 1, look, peers[at])
            return at if llrs[at] >= line else None

        if best(watched, listed) is not None:
            self._watched = look.voice
        if self._watched == look.voice:
            self._match = None
        elif (found := best(~watched, len(self._gallery.ids) - listed)) is not None:
            self._match = ids[found]
        elif self._match not in ids or llrs[at := ids.index(self._match)] <= 0 or watched[at]:
            self._match = None
        frames = look.scores[:, 0].tolist()
        return tuple(
            Candidate(
                ids[at], round(float(llrs[at]), 3), None if np.isnan(frames[at]) else round(frames[at], 4)
            )
            for at in np.argsort(-llrs)[:_CANDIDATES]
        )

    def _decide(self, update: Update, look: Look, shares: np.ndarray | None) -> Update:
        if self._claim is None:
            return update
        if self._claim not in self._gallery.index:
            return replace(update, decision="not_enrolled")
        if self._claim not in self._shortlist.ids:
            return replace(update, decision="undecided", reason="the voiceprint cannot be read")
        if shares is None:
            reason = look.doubt or ("too little speech" if look.voice_seconds else "no speech")
            return replace(update, decision="undecided", reason=reason)
        at, llrs, watched = self._shortlist.ids.index(self._claim), shares.sum(1), self._shortlist.watched
        attempt = self._attempts.setdefault((look.voice, self._claim), len(self._attempts) + 1)
        peers, reject_at = self._shortlist.scorer.targets.peers[at], self._calibration.reject_at
        accept_at = decisions.accept_threshold(
            self._calibration, self._policy.false_accept_rate, attempt, look, peers
        )
        self._decision = decisions.advance(self._decision, llrs[at], accept_at, reject_at, look)
        decision, reason = _DECISIONS[int(self._decision[0])], look.doubt or "not enough evidence"
        if decision == "accept":
            if watched[at] or self._watched == look.voice:
                decision, reason = "undecided", "the voice is on the watchlist"
            elif update.liveness not in ("unchecked", "passed"):
                decision, reason = "undecided", f"challenge {update.liveness}"
        return replace(
            update,
            decision=decision,
            reason=reason if decision == "undecided" else None,
            llr=round(float(llrs[at]), 3),
            accept_at=round(float(accept_at), 3),
            reject_at=reject_at,
            systems=dict(zip(self._calibration.systems, shares[at].round(3).tolist(), strict=True)),
        )


def _settled(update: Update, look: Look) -> bool:
    if look.doubt or update.liveness == "pending":
        return False
    if update.claim is None and update.match:
        return True
    return update.decision in ("accept", "reject") or look.vector_seconds >= MEMORY_SECONDS / 2


def _verdict(update: Update) -> tuple[object, ...]:
    return update.decision, update.match, update.alerts, update.liveness, update.speaker_since, update.reduced
