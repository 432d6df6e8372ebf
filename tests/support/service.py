"""A home with two voices enrolled, a service on it, and calls that a test speaks into."""

import asyncio
import json
import shutil
import sys
import uuid
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import jsonschema

from callprint.agent import Verifier
from callprint.agent.events import event_schema
from callprint.agent.node.service import Service
from callprint.agent.settings import load_settings
from callprint.telephony.call import Call, Details, TelephonyError

from .peers import as_g711
from .redis import PATIENCE_SECONDS, eventually, subscriber
from .voices import CALLS_START, PEOPLE, PROFILE, long_recording

NUMBERS = {"alice": "+14155550101", "bob": "+14155550102"}
LOCAL = {"sip_listen": "127.0.0.1:0", "http_listen": "127.0.0.1:0", "workers": 1}
REPEATING = {"allow_replays": True}  # the tests play the same few calls many times
ENROLLED_SAMPLES = 20 * 8000


class Voices:
    """Alice and Bob are enrolled on the start of a recording, and `call` with a later part of it."""

    def __init__(self, template):
        self.whole = {name: long_recording(id) for name, id in PEOPLE.items()}
        self._template = template
        with Verifier(home=self._template, **PROFILE) as verifier:
            for name, number in NUMBERS.items():
                verifier.enroll(name, self.enrollment(name), consent="for the tests", numbers=[number])

    def enrollment(self, name):
        return self.whole[name][:ENROLLED_SAMPLES]

    def call(self, name, seconds=None):
        seconds = seconds or (10 if name == "carol" else 6)
        return as_g711(self.whole[name][CALLS_START * 8000 :][: seconds * 8000])

    def home(self, folder):
        return Path(shutil.copytree(self._template, folder / "home"))


check_event = jsonschema.Draft202012Validator(event_schema() | {"additionalProperties": False}).validate


@asynccontextmanager
async def serving(home, **settings):
    """Yields the service and what a Redis subscriber hears of it, which must fit the published schema."""
    async with (
        Service(load_settings(home=home, **(PROFILE | LOCAL | REPEATING | settings))) as service,
        subscriber(service.redis_url) as heard,
    ):
        yield service, heard
    for event in heard:
        check_event(event)


def scored(live):
    evidence = live.reporter.verification.evidence
    return max(evidence.end if evidence else 0, live.reporter.state.since)


class Line(Call):
    """A call with no network behind it. A transfer to a target in `busy` fails."""

    can_play = can_transfer = True

    def __init__(self, service, source="sip", busy=(), **details):
        super().__init__(source, str(uuid.uuid4()), Details(**details))
        self.busy, self.tried, self.played = set(busy), [], []
        self._service = service
        self.answering = asyncio.create_task(service.answer(self))

    def say(self, samples):
        for start in range(0, len(samples), 160):
            self.put_audio(samples[start : start + 160])
        return self

    def heard(self, heard, **fields):
        return heard.wait(external_id=self.external_id, **fields)

    async def caught_up(self):
        """The call's state once all that was said, in whole half seconds, has been scored."""
        (live,) = await eventually(lambda: self._service._switchboard._find(self.external_id))
        await eventually(lambda: scored(live) > self._received - 4000)
        return live.event

    async def finish(self, heard):
        self.end("peer_hangup")
        await self.answering
        return await self.heard(heard, type="call.ended")

    async def transfer(self, target):
        self.tried.append(target)
        if target in self.busy:
            raise TelephonyError("486 Busy Here")
        self.end("transferred")

    async def _play(self, samples):
        self.played.append(samples)


def start_command(*arguments, **options):
    program = "from callprint.agent.cli import main; main()"
    return asyncio.create_subprocess_exec(
        sys.executable, "-P", "-c", program, *map(str, arguments), **options
    )


@asynccontextmanager
async def serve_command(home, *arguments, **settings):
    """Yields `callprint serve` as a process, and the addresses that it printed."""
    config = home / "callprint.toml"
    config.write_text(
        "".join(
            f"{name} = {json.dumps(value)}\n"
            for name, value in (PROFILE | LOCAL | REPEATING | settings).items()
        )
    )
    process = await start_command(
        "serve", "--home", home, "--config", config, *arguments, stdout=asyncio.subprocess.PIPE
    )
    try:
        said = await asyncio.wait_for(process.stdout.readuntil(b"Ready\n"), PATIENCE_SECONDS)
        yield process, dict(line.split(": ", 1) for line in said.decode().splitlines()[:-1])
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def address_of(text):
    host, _, port = text.rpartition(":")
    return host, int(port)


def llrs(events):
    """By the half second of audio at which each was given."""
    return {
        event["audio_seconds"]: event["llr"]
        for event in events
        if event["type"] == "call.updated" and event["llr"] is not None
    }
