"""The event stream on the wire."""

import asyncio
import json
import signal

import httpx
import numpy as np
from support.redis import eventually
from support.service import serve_command

from callprint.agent.api import stream
from callprint.telephony.dialer import place_call

MINUTE_OF_SILENCE = np.zeros(60 * 8000, np.int16)


def test_the_stream_gives_a_retry_time_heartbeats_and_events_in_lines_that_end_in_lf(
    service, portal, operator, monkeypatch
):
    monkeypatch.setattr(stream, "HEARTBEAT_SECONDS", 0.05)
    with operator.stream("GET", "/v1/events") as answer:
        assert answer.headers["Content-Type"] == "text/event-stream; charset=utf-8"
        assert answer.headers["X-Accel-Buffering"] == "no"
        portal.call(place_call, f"sip:{service.addresses['sip']}", MINUTE_OF_SILENCE[:800])
        text, pieces = "", answer.iter_text()
        while not ('"call.ended"' in text and text.endswith(": alive\n\n")):
            text += next(pieces)
    retry, *messages, _ = text.split("\n\n")
    assert retry == "retry: 1000" and "\r" not in text
    events = [json.loads(each.removeprefix("data: ")) for each in messages if each != ": alive"]
    assert (events[0]["type"], events[-1]["type"]) == ("call.started", "call.ended")


def test_a_reader_that_leaves_leaves_no_task_behind(portal, operator):
    def watchers():
        return [task for task in asyncio.all_tasks() if task.get_coro().__name__ == "_until_revoked"]

    with operator.stream("GET", "/v1/events") as answer:
        lines = answer.iter_lines()
        assert next(lines) == "retry: 1000"
        assert portal.call(watchers)
    assert portal.call(eventually, lambda: not watchers())


async def test_a_stream_lasts_through_a_drain_and_then_ends_whole(tmp_path):
    headers = {"Authorization": "Bearer long-enough-to-let-me-in"}
    async with (
        serve_command(tmp_path, profile="builtin", api_token="long-enough-to-let-me-in") as (serve, said),
        httpx.AsyncClient(base_url=said["HTTP"], headers=headers, trust_env=False, timeout=60) as http,
        http.stream("GET", "/v1/events") as answer,
    ):
        events = (json.loads(line[6:]) async for line in answer.aiter_lines() if line.startswith("data: "))
        dialing = asyncio.create_task(place_call(f"sip:{said['SIP']}", MINUTE_OF_SILENCE))
        url = f"/v1/calls/{(await anext(events))['call_id']}"
        serve.send_signal(signal.SIGTERM)
        assert (await serve.stdout.readline()).startswith(b"Stopping")
        await asyncio.sleep(1)  # sse-starlette looks for a server's exit twice a second
        assert (await http.post(f"{url}/hangup")).status_code == 200
        assert [event["type"] async for event in events][-1] == "call.ended"
        await asyncio.gather(dialing, return_exceptions=True)
        assert await serve.wait() == 0
