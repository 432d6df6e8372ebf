"""One live call: what its source, the store and the operators do to its state."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from typing import Any

from ...pipelines.decision.state import CallState, OtherCalls
from ...pipelines.decision.verification import Verification
from ...pipelines.speakers.learning import CallSample
from ...pipelines.workers.pool import WorkerPool
from ...telephony.call import RATE, Call, Samples
from ..bus.cluster import CallError
from ..events import EnrollmentProgress, Event, subjects_of
from ..numbers import to_e164
from ..settings import Settings
from ..speakers.jobs import Jobs
from ..speakers.learning import Learner
from ..store import Store
from ..store.calls import CallSummary
from ..store.directory import Directory
from ..store.privacy import Erasure
from ..store.voices import Enrollment
from .budget import Budgets, CallBudget
from .challenges import Challenger
from .enrollment import CallEnrollment
from .history import History, Timeline
from .prompts import Prompts
from .reporter import Reporter
from .scoring import Admission, CallScoring


@dataclass(frozen=True)
class Context:
    """What the calls on a node share."""

    node: str
    settings: Settings
    store: Store
    directory: Directory
    pool: WorkerPool
    jobs: Jobs
    history: History
    budgets: Budgets
    learner: Learner
    prompts: Prompts
    publish: Callable[[Event, Collection[str]], None]  # with the speakers whose call it is


class LiveCall:
    """Every change goes into the state at once. Only new evidence has to wait for the worker."""

    def __init__(
        self, context: Context, call: Call, admission: Admission, expected_claim: Callable[[Call], str | None]
    ) -> None:
        self.call = call
        self.timeline = Timeline()
        self.forgotten = False
        """Its speaker was erased, or opted out, while it lasted."""
        self._context = context
        self._expected_claim = expected_claim
        self._published = asyncio.Event()
        self._outdated = asyncio.Event()
        self._sample: CallSample | None = None
        self._enrolled = frozenset[str]()
        self._budget = CallBudget(context.budgets, self._take_other_calls)
        controls = {
            "hangup": True,
            "transfer": call.can_transfer,
            "play": call.can_play,
            "challenge": True,
        }
        state, details = self._read_source(CallState(live=True))
        self.reporter = reporter = Reporter(
            Verification(context.directory, context.settings.false_accept_rate, state),
            self._publish,
            self._follow_state,
            node=context.node,
            profile=admission.profile,
            source=call.source,
            external_id=call.external_id,
            controls=[name for name, offered in controls.items() if offered],
            **details,
        )
        self._enrollment = CallEnrollment(
            context.jobs,
            context.store,
            self._report_enrollment,
            self._is_assured,
        )
        self.scoring = CallScoring(call, context.pool, admission, reporter, self._enrollment)
        self._challenger = Challenger(reporter, self.scoring, context.prompts)
        self._note_owner()
        self._budget.set_claim(state.claim)
        reporter.start()

    @property
    def event(self) -> Event:
        return self.reporter.event

    async def run(self) -> None:
        """Returns when the call has ended and all of it has been scored."""
        async with asyncio.TaskGroup() as group:
            background = [group.create_task(work()) for work in (self._follow_source, self._keep_scored)]
            await self.scoring.run()
            for task in background:
                task.cancel()
        if self.call.changed.is_set():
            self._take_source()
        await self._enrollment.finish()
        self._sample = await self.scoring.sample()

    def end(self) -> None:
        self.scoring.close()
        self._challenger.close()
        self._budget.set_claim(None)
        self.reporter.end(end_reason=self.call.end_reason or "fault")
        # An erasure, a lock or an alert may have come while the worker was picking the sample.
        sample = self._sample if self.reporter.verification.sample_request() and not self.forgotten else None
        if sample:
            self._context.learner.add_trials(sample)
        progress = self.event["enrollment"]
        if sample and progress and (progress["state"] == "enrolled" or progress["speaker"] != sample.speaker):
            sample = None  # its speech is stored already, or an operator has called it someone else's
        self._context.history.record(
            self.event, self.timeline, self.reporter.summary, sample, bytes(self.scoring.audio_fingerprint)
        )

    async def until(self, condition: Callable[[Event], object]) -> Event:
        while not condition(self.event):
            self._published.clear()
            await self._published.wait()
        return self.event

    def speakers_changed(self, erasure: Erasure) -> None:
        """An erasure or a lock shows at once, and a new voiceprint when the worker has scored it."""
        subjects = self.reporter.summary.subjects | subjects_of(self.event)
        self.forgotten |= erasure.covers(self.event, subjects)
        if (progress := self.event["enrollment"]) and progress["speaker"] in erasure.speakers:
            self._enrollment.interrupt("the speaker was erased, or opted out")
        self._note_owner()
        self.reporter.change(self.reporter.state.with_claim(self._source_claim(), assigned=False))
        self._outdated.set()

    async def set_claim(self, speaker: str | None) -> None:
        """From here on the source and the caller's number no longer decide the claim."""
        self.reporter.change(self.reporter.state.with_claim(speaker, assigned=True))
        await self._budget.known()
        await self.scoring.rescore()

    def pause(self, paused: bool) -> None:
        self.call.pause(paused)
        self.reporter.update(paused=paused)

    def raise_alert(self, reason: str | None) -> None:
        """For the site's own detector. The first reason given stays."""
        reason = self.event.get("detector_reason") or reason
        self.reporter.change(replace(self.reporter.state, detected=True), detector_reason=reason)

    async def challenge(self, speak: bool) -> Samples | None:
        """Demands fresh digits. With `speak`, returns the prompt for the caller to hear."""
        if self.reporter.state.claim is None:
            raise CallError("a challenge needs a claim: whose voice should say the digits?")
        if speak and not self.call.can_play:
            raise CallError(f"a {self.call.source} call cannot play audio: read the digits out instead")
        return await self._challenger.demand(speak)

    def enroll(self, request: Enrollment) -> None:
        if self._enrollment.active:
            raise CallError("this call is already enrolling a speaker")
        if refusal := _why_not_enroll(self.reporter.state):
            raise CallError(refusal)
        self._enrollment.begin(replace(request, call=self.event["call_id"]), self.scoring.received / RATE)

    async def _follow_source(self) -> None:
        while await self.call.changed.wait():
            self._take_source()

    async def _keep_scored(self) -> None:
        while await self._outdated.wait():
            self._outdated.clear()
            await self.scoring.rescore()

    def _take_source(self) -> None:
        self.call.changed.clear()
        before = self.reporter.state
        state, details = self._read_source(before)
        self._note_owner()
        self.reporter.change(state, **details)
        if state.claim != before.claim:
            self._outdated.set()

    def _read_source(self, state: CallState) -> tuple[CallState, dict[str, Any]]:
        """The state with the source's present sender, number and claim, and its fields of the event."""
        call, expected = self.call, self._expected_claim(self.call)
        state = state.with_claim(expected or self._source_claim(), assigned=bool(expected))
        number = self._number()
        # An accept may rest on a threshold that was only for the earlier number.
        if state.number not in (None, number):
            state = state.withdrawn()
        state = replace(state, number=number, number_failed=bool(call.failed_numbers))
        return state.with_sender(call.sender), {
            "caller": call.caller,
            **call.validation._asdict(),
            "callee": call.callee,
            "headers": dict(call.headers),
            "participants": [asdict(each) for each in call.participants],
        }

    def _number(self) -> str | None:
        if not self.call.caller or self.call.validation.verstat == "failed":
            return None
        return to_e164(self.call.caller, self._context.settings.region)

    def _source_claim(self) -> str | None:
        return self.call.claim or self._context.directory.owner_of(self._number())

    def _note_owner(self) -> None:
        """A call from someone's number is theirs, whatever it claims."""
        if owner := self._context.directory.owner_of(self.call.caller):
            self.reporter.summary.subjects.add(owner)

    def _follow_state(self, old: CallState, new: CallState) -> None:
        if new.claim != old.claim:
            self._budget.set_claim(new.claim)
        if (refusal := _why_not_enroll(new)) and not _why_not_enroll(old):
            self._enrollment.interrupt(refusal)
        elif new.since != old.since:
            self._enrollment.interrupt("part of the call was lost")
        elif new.sender != old.sender or (old.voice_start is not None and new.voice_start != old.voice_start):
            self._enrollment.interrupt("the speaker changed", (new.voice_start or float("inf")) / RATE)

    def _report_enrollment(self, progress: EnrollmentProgress) -> None:
        state, speaker = self.reporter.state, {progress["speaker"]}
        if progress["state"] == "enrolled":
            self._enrolled |= speaker
        enrolled = self._enrolled if progress["state"] == "failed" else self._enrolled | speaker
        self.reporter.change(replace(state, enrolled=enrolled), enrollment=progress)

    def _take_other_calls(self, others: OtherCalls) -> None:
        self.reporter.change(replace(self.reporter.state, other_calls=others))

    def _is_assured(self, speaker: str) -> bool:
        request = self.reporter.verification.sample_request()
        return request is not None and request.speaker == speaker

    def _publish(self, event: Event, summary: CallSummary) -> None:
        self.timeline.add(event)
        self._context.publish(event, summary.subjects)
        self._published.set()
        self._budget.follow(event)


def _why_not_enroll(state: CallState) -> str | None:
    if state.watchlisted:
        return "this voice is on the watchlist"
    if state.replayed:
        return "the audio is a replay"
    return "the site's detector raised an alert" if state.detected else None
