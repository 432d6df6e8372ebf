import numpy as np
import pytest
from support.calls import audio_of, noise

from callprint.telephony.call import (
    MAX_BACKLOG_ITEMS,
    MAX_BACKLOG_SAMPLES,
    Call,
    Details,
    DetailsChanged,
    Dtmf,
    TelephonyError,
)


def new_call():
    return Call("test", "id", Details())


async def test_items_keep_their_order_and_the_last_samples_are_delivered():
    call, samples = new_call(), noise(0.1)
    call.put_audio(samples[:100])
    call.put(Dtmf("1"))
    call.update(claim="alice")
    call.update(claim="alice")
    call.put_audio(samples[100:])
    call.end("peer_hangup")
    call.put_audio(noise(1))
    first, key, change, rest = [item async for item in call]
    assert (len(first), key, change) == (100, Dtmf("1"), DetailsChanged())
    assert np.array_equal(audio_of([first, rest]), samples)


async def test_an_unread_call_holds_a_bounded_backlog():
    call, second = new_call(), noise(1)
    for _ in range(200):
        call.put_audio(second)
    call.end("peer_hangup")
    assert len(audio_of([item async for item in call])) == MAX_BACKLOG_SAMPLES
    assert call.sender == 1


async def test_a_flood_of_events_ends_the_call_rather_than_losing_one():
    call = new_call()
    for _ in range(MAX_BACKLOG_ITEMS + 1):
        call.put(Dtmf("1"))
    assert call.end_reason == "overrun"


async def test_a_missing_control_says_so():
    with pytest.raises(TelephonyError, match="cannot be transferred"):
        await new_call().transfer("100")
    with pytest.raises(TelephonyError, match="cannot play"):
        await new_call().play(noise(0.1))
