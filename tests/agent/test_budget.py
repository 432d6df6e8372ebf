"""What the other calls on a claim have spent."""

from datetime import UTC, datetime, timedelta
from unittest.mock import AsyncMock, Mock

import pytest
from support.records import ended

from callprint.agent.calls.budget import Budgets, CallBudget, spent
from callprint.agent.calls.history import History, Timeline
from callprint.agent.settings import Settings
from callprint.agent.store import Store
from callprint.agent.store.calls import CallSummary, Claimed
from callprint.agent.store.errors import UnavailableError

NOW, DAY = datetime.now(UTC), timedelta(1)


def ago(hours, accepted=False):
    return Claimed(NOW - timedelta(hours=hours), accepted)


def test_failures_fade_and_an_accept_clears_them():
    assert [spent([ago(hours)] * 4, NOW, DAY) for hours in (0, 12, 24)] == pytest.approx([4, 1, 0])
    assert spent([ago(2), ago(1, accepted=True), ago(0)], NOW, DAY) == 1


async def test_calls_that_fail_side_by_side_spend_it_too_and_genuine_ones_do_not():
    budgets = Budgets(Mock(claims=AsyncMock(return_value=[])), Settings())

    async def begin(claim="alice"):
        call = CallBudget(budgets, (told := []).append)
        call.set_claim(claim)
        await call.known()
        return call, told

    (first, told), (second, _), (third, _), (_, elsewhere) = [await begin(c) for c in ["alice"] * 3 + ["bob"]]
    first.follow(ended("alice", "undecided", llr=-1))
    second.follow(ended("alice", "undecided", llr=-1))
    third.follow(ended("alice", "undecided", llr=3))
    assert [each[-1].failures for each in (told, (await begin())[1], elsewhere)] == [1, 2, 0]
    second.follow(ended("alice", "accept", llr=9))
    assert told[-1].failures == 0


async def test_failures_count_while_the_database_is_away():
    history = History(Mock(calls=Mock(claims=Mock(side_effect=UnavailableError("away")))))
    for event in (
        ended("alice", "reject", llr=-9),
        ended("alice", "undecided"),
        ended("bob", "reject", llr=-9),
    ):
        history.record(event, Timeline(), CallSummary(event))
    assert [each.accepted for each in await history.claims("alice", NOW - DAY)] == [False]


@pytest.mark.parametrize("assured", [False, True])
async def test_calls_that_met_an_assurance_spend_it_but_raise_no_alert(assured):
    history = Mock(claims=AsyncMock(return_value=[Claimed(NOW, False, assured)] * 3))
    call = CallBudget(Budgets(history, Settings()), (told := []).append)
    call.set_claim("alice")
    await call.known()
    assert (told[0].failures > 2, told[0].repeated) == (True, not assured)


@pytest.mark.parametrize("alert", [None, "poor_audio", "replay", "detector", "number_validation_failed"])
async def test_an_accept_on_a_call_with_an_alert_of_fraud_clears_nothing(tmp_path, alert):
    counts = alert in (None, "poor_audio")
    accepted = ended("alice", "accept", llr=9)
    last = accepted | {"decision": "undecided", "alerts": [alert] if alert else []}
    budgets = Budgets(Mock(claims=AsyncMock(return_value=[])), Settings())
    calls = [CallBudget(budgets, (told := []).append) for _ in range(2)]
    for call in calls:
        call.set_claim("alice")
        await call.known()
    summary = CallSummary(accepted)
    for event in (accepted, last):
        calls[0].follow(event)
        summary.add(event)
    assert told[-1].failures == (not counts)
    with Store(tmp_path) as store:
        store.calls.record(last, [accepted], summary)
        assert [each.accepted for each in store.calls.claims("alice", NOW - DAY).values()] == [counts]
