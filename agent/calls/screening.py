"""Live screening: greet an answered call, listen, and send it where the rules say."""

import asyncio
import contextlib
import logging

from ...pipelines.decision.policy import ASSURANCE_STEPS
from ...telephony.call import Call, TelephonyError
from ..events import Event, ScreeningProgress
from ..rules import BARRING_ALERTS, Rule, Screening, is_barred
from .live_call import LiveCall
from .prompts import Prompts

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0


class Screener:
    """Whatever goes wrong, the call takes the default. If that fails too, it rings and tries again."""

    def __init__(self, rules: Screening, prompts: Prompts, live: LiveCall) -> None:
        self._rules = rules
        self._prompts = prompts
        self._live = live
        self._deciding = asyncio.create_task(self._decide())

    def give_up(self) -> None:
        self._deciding.cancel()

    async def run(self) -> None:
        call, default = self._live.call, self._rules.default
        try:
            await asyncio.wait([self._deciding])
            if not self._deciding.cancelled():
                await self._follow(self._deciding.result())
        except Exception:
            log.exception("Fault while screening a call; it takes the default")
        finally:
            self._deciding.cancel()
        if not call.ended:
            with contextlib.suppress(Exception):
                self._announce("default", default.transfer, self._live.event["priority"] or default.priority)
            await _insist(call, default.transfer, self._prompts)

    async def _decide(self) -> Rule | None:
        live = self._live
        live.reporter.update(
            screening=ScreeningProgress(state="listening", rule=None, action=None, target=None)
        )
        # An alert's rule does not wait for the greeting or a challenge to finish.
        async with asyncio.TaskGroup() as group:
            ways = group.create_task(self._wait_for_alert()), group.create_task(self._listen())
            await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
            for way in ways:
                way.cancel()
        return next(way.result() for way in ways if not way.cancelled())

    async def _listen(self) -> Rule | None:
        await self._live.call.play(self._prompts.greeting)
        rule = await self._wait_for_rule()
        return await self._challenge(rule) if rule and rule.challenge else rule

    async def _wait_for_alert(self) -> Rule | None:
        def is_due(event: Event) -> bool:
            return (rule := self._first(event)) is not None and rule.is_for_alert and self._is_ready(event)

        return self._first(await self._live.until(is_due))

    async def _wait_for_rule(self) -> Rule | None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._rules.listen_seconds):
                await self._live.until(self._is_ready)
        return self._first(self._live.event)

    def _is_ready(self, event: Event) -> bool:
        """A rule waits, until the time is up, while the call may yet go to one that outranks it."""
        if (rule := self._first(event)) is None:
            return False
        if rule.when == "accept":
            return self._first({**event, "decision": "accept", "assurance": min(ASSURANCE_STEPS)}) is rule
        if rule.when in ("known", *BARRING_ALERTS):
            return True
        watching = any(each.when == "watchlist" for each in self._rules.rules)
        return not (watching and self._live.reporter.verification.verdict.watchlist_open)

    async def _challenge(self, rule: Rule) -> Rule | None:
        live = self._live
        if rule.when == "known":
            await live.set_claim(live.event["match"])
        if (prompt := await live.challenge(speak=True)) is not None:
            await live.call.play(prompt)
        event = await live.until(lambda event: self._first(event) or event["liveness"] != "pending")
        return await self._wait_for_rule() if event["liveness"] == "passed" else self._first(event)

    def _first(self, event: Event) -> Rule | None:
        fitting = [rule for rule in self._rules.rules if rule.applies(event)]
        return min(fitting, key=lambda rule: rule.rank, default=None)

    async def _follow(self, chosen: Rule | None) -> None:
        """An alert may have come since the rule was chosen, or come while its transfer fails."""
        live = self._live
        if chosen and not is_barred(live.event):
            await self._act(chosen)
        else:
            chosen = None
        if (
            not live.call.ended
            and is_barred(live.event)
            and (rule := self._first(live.event))
            and rule is not chosen
        ):
            await self._act(rule)

    async def _act(self, rule: Rule) -> None:
        default, call = self._rules.default, self._live.call
        target = None if rule.hangup else rule.transfer or default.transfer
        self._announce(rule.name or rule.when, target, rule.priority)
        try:
            await (_transfer(call, target) if target else _leave(call))
        except TelephonyError as error:
            log.warning("A screened call takes the default: %s", error)

    def _announce(self, rule: str, target: str | None, priority: str | None) -> None:
        action = "transfer" if target else "hangup"
        progress = ScreeningProgress(state="decided", rule=rule, action=action, target=target)
        self._live.reporter.update(screening=progress, priority=priority)


async def _transfer(call: Call, target: str) -> None:
    """A source that cannot transfer gives the call back to its dialplan, which reads the target from us."""
    if call.can_transfer:
        await call.transfer(target)
    await _leave(call)


async def _leave(call: Call) -> None:
    await call.hangup()
    await call.wait_ended()


async def _insist(call: Call, target: str, prompts: Prompts) -> None:
    while not call.ended:
        try:
            await _transfer(call, target)
        except Exception as error:
            if not call.ended:
                log.error("The default transfer failed, and will be tried again: %s", error)
                ringing = call.play(prompts.ringing), asyncio.sleep(RETRY_SECONDS)
                await asyncio.gather(*ringing, return_exceptions=True)
