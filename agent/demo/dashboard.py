"""The end of the demo: the dashboard, with sample calls to watch."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import Callable

import numpy as np

from ...pipelines.frontend.audio import RATE, read_audio
from ...pipelines.speakers.voiceprint import Recording
from ...telephony.call import Samples, TelephonyError
from ...telephony.dialer import place_call
from ..calls.prompts import CLIPS
from ..node.service import Service
from ..speakers.enrolling import enroll_speaker
from ..speakers.roster import Roster
from ..store.voices import Enrollment

PAUSE_SECONDS = 2
# The caller's number, the claim, and who speaks in turn.
SAMPLE_CALLS = (
    ("+12025550111", "alice", ["alice"]),
    ("+12025550147", "bob", ["stranger"]),
    ("+12025550123", "bob", ["alice"]),
    ("+12025550168", "alice", ["alice", "bob"]),
    ("+12025550102", None, ["bob"]),
)


async def offer_dashboard(service: Service, say: Callable[[str], None]) -> None:
    """Returns on Enter, Ctrl-C or SIGTERM."""
    loop, finished = asyncio.get_running_loop(), asyncio.Event()
    await service.jobs.run(_watchlist_stranger)
    await service.speakers.refresh()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, finished.set)

    def read_enter() -> None:
        loop.remove_reader(sys.stdin)
        sys.stdin.readline()
        finished.set()

    if sys.stdin.isatty():
        loop.add_reader(sys.stdin, read_enter)
    token = service.token_file.read_text().strip()
    say('\nSample calls are running. Watch them on the dashboard, and call in yourself under "Try it":')
    say(f"\n  http://{service.addresses['http']}/#token={token}\n")
    say(f"Press {'Enter' if sys.stdin.isatty() else 'Ctrl-C'} to finish. Nothing from the demo is kept.")
    uri = f"sip:{service.addresses['sip']}"
    async with asyncio.TaskGroup() as group:
        callers = [
            group.create_task(_keep_calling(uri, caller, claim, _speech(voices), turn * PAUSE_SECONDS))
            for turn, (caller, claim, voices) in enumerate(SAMPLE_CALLS)
        ]
        await finished.wait()
        for task in callers:
            task.cancel()


def _speech(voices: list[str]) -> Samples:
    clips = [read_audio(CLIPS / f"{voice}-call.opus") for voice in voices]
    return np.concatenate([*(clip[: 8 * RATE] for clip in clips[:-1]), clips[-1]])


def _watchlist_stranger(roster: Roster) -> None:
    recordings = [Recording(_speech(["stranger"]), None, "An earlier call")]
    request = Enrollment("known-fraudster", recordings, "demo", legal_basis="a synthetic voice")
    enroll_speaker(roster, request)


async def _keep_calling(uri: str, caller: str, claim: str | None, samples: Samples, delay: float) -> None:
    await asyncio.sleep(delay)
    while True:
        with contextlib.suppress(TelephonyError):  # a busy machine refuses calls
            await place_call(uri, samples, claim=claim, caller=caller)
        await asyncio.sleep(PAUSE_SECONDS)
