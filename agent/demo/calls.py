"""A whole service in a temporary home, calling itself with synthetic voices."""

import asyncio
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from ...models.errors import CallprintError
from ...pipelines.frontend.audio import RATE, read_audio
from ...pipelines.profiles import Profile
from ...telephony.dialer import place_call
from ..bus.publisher import CHANNEL
from ..calls.prompts import CLIPS
from ..events import Event
from ..node.service import Service
from ..settings import Address, Settings
from ..verifier import Verifier
from .dashboard import offer_dashboard

ENROLLED = ("alice", "bob")
CALLS = {
    "alice": "Alice calls",
    "bob": "Bob calls, claiming to be Alice",
    "stranger": "A stranger with a voice like hers calls, claiming to be Alice",
}
LINGER_SECONDS = 2  # of audio, after a decision
PATIENCE_SECONDS = 60


def run_demo(
    models: Path,
    profile: Profile | None,
    say: Callable[[str], None],
    show: Callable[[Event], None],
    conclude: Callable[[dict[str, Event]], None],
    dashboard: bool,
) -> None:
    """`conclude` gets each caller's last event. No settings are read, so the user's store is never met."""

    async def serve(settings: Settings) -> None:
        async with Service(settings) as service:
            conclude(await _place_calls(service, say, show))
            if dashboard:
                await offer_dashboard(service, say)

    anywhere = Address("127.0.0.1", 0)
    with tempfile.TemporaryDirectory(prefix="callprint-demo-") as home:
        settings = Settings(
            home=Path(home),
            models=models,
            profile=profile,
            workers=1,
            allow_replays=dashboard,  # whose sample calls repeat
            sip_listen=anywhere,
            http_listen=anywhere,
        )
        with Verifier(settings) as verifier:
            say(f"Profile: {verifier.engine.profile}. Every voice in this demo is synthetic.")
            for speaker in ENROLLED:
                verifier.enroll(speaker, CLIPS / f"{speaker}-enroll.opus", consent="a synthetic voice")
                say(f"Enrolled {speaker}.")
        asyncio.run(serve(settings))


async def _place_calls(
    service: Service, say: Callable[[str], None], show: Callable[[Event], None]
) -> dict[str, Event]:
    async with Redis.from_url(service.redis_url) as redis, redis.pubsub() as events:
        await events.subscribe(CHANNEL)
        uri = f"sip:{Address(*service.addresses['sip'])}"
        say(f"Answering at {uri}. The lines below arrive from Redis, on {CHANNEL}.")
        endings = {}
        for voice, story in CALLS.items():
            say(f"\n{story}:")
            endings[voice] = await _call(uri, voice, events, show)
        return endings


async def _call(uri: str, voice: str, events: PubSub, show: Callable[[Event], None]) -> Event:
    samples = read_audio(CLIPS / f"{voice}-call.opus")
    caller = asyncio.create_task(place_call(uri, samples, claim="alice"))
    listener = asyncio.create_task(_follow(events, show, hang_up=caller.cancel))
    try:
        async with asyncio.timeout(len(samples) / RATE + PATIENCE_SECONDS):
            await asyncio.wait([caller])
            if not caller.cancelled():
                caller.result()
            return await listener
    except TimeoutError:
        raise CallprintError("the call's last event never arrived from Redis") from None
    finally:
        caller.cancel()
        listener.cancel()


async def _follow(events: PubSub, show: Callable[[Event], None], hang_up: Callable[[], object]) -> Event:
    """Shows a line a second, and hangs up soon after a decision."""
    undecided_until, on_the_line, shown = 0.0, True, None
    while True:
        if not (message := await events.get_message(ignore_subscribe_messages=True, timeout=None)):
            continue
        event: Event = json.loads(message["data"])
        if shown != (now := (int(event["audio_seconds"]), event["decision"])):
            shown = now
            show(event)
        if event["type"] == "call.ended":
            return event
        if event["decision"] == "undecided":
            undecided_until = event["audio_seconds"]
        elif on_the_line and event["audio_seconds"] >= undecided_until + LINGER_SECONDS:
            on_the_line = False
            hang_up()
