"""One `callprint serve` and one Chromium, whose microphone is Carol."""

import shutil
import socket
import uuid
from contextlib import ExitStack
from functools import partial

import httpx
import numpy as np
import pytest
import soundfile
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect, sync_playwright
from support.peers import free_port
from support.redis import PATIENCE_SECONDS
from support.service import address_of, serve_command
from support.streams import tlv
from support.voices import PROFILE, REAL

from callprint.telephony.dialer import place_call

TOKEN = "the-dashboard-tests-token"


class Site:
    """`desk` is an origin that may frame the call view."""

    profile = "full" if REAL else PROFILE["profile"]

    def __init__(self, portal, home, settings):
        self._settings = {"profile": self.profile, "transcripts": "true"} | settings
        self.profile = self._settings["profile"]
        self.portal, self._home, self._running = portal, home, ExitStack()
        self._address = f"127.0.0.1:{free_port()}"
        self.url, self.desk = f"http://{self._address}", f"http://localhost:{free_port()}"
        self.api = httpx.Client(
            base_url=f"{self.url}/v1",
            headers={"Authorization": f"Bearer {TOKEN}"},
            timeout=PATIENCE_SECONDS,
            trust_env=False,
            event_hooks={"response": [httpx.Response.raise_for_status]},
        )

    def start(self):
        serving = serve_command(
            self._home,
            api_token=TOKEN,
            http_listen=self._address,
            audiosocket_listen="127.0.0.1:0",
            embed_origins=self.desk,
            sip_headers="X-Callprint-Claim",
            **({"failed_claims_limit": 100} | self._settings),
        )
        _, self.said = self._running.enter_context(self.portal.wrap_async_context_manager(serving))

    def kill(self):
        self._running.close()

    def token(self, name, role):
        return self.api.post("/tokens", json={"name": name, "role": role}).json()["token"]


@pytest.fixture(scope="module")
def browser(voices, tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    microphone = tmp_path_factory.mktemp("browser") / "carol.wav"
    soundfile.write(microphone, voices.whole["carol"], 8000)
    flags = [
        "--no-proxy-server",
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
    ]
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=flags) as it,
    ):
        yield it


@pytest.fixture(scope="module")
def settings():
    return {}


@pytest.fixture(scope="module")
def site(browser, voices, settings, tmp_path_factory):
    with start_blocking_portal() as portal:
        site = Site(portal, voices.home(tmp_path_factory.mktemp("site")), settings)
        site.start()
        with site.api:
            yield site
        site.kill()


@pytest.fixture
def visitor(browser, site):
    """A page that is not signed in. A script error, a breach of the CSP or a request elsewhere fails it."""
    faults = []
    with browser.new_context(base_url=site.url) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page = context.new_page()
        ours = (site.url, site.desk, "blob:")
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def page(visitor):
    visitor.goto(f"/#token={TOKEN}")
    expect(visitor.get_by_role("heading", name="Live calls")).to_be_visible()
    return visitor


@pytest.fixture
def dial(site, voices):
    """Starts a SIP call that lasts until its future is cancelled, or the test ends."""
    calls = []

    def dial(voice, caller, claim=None):
        speech = np.tile(voices.call(voice), 30)
        place = partial(place_call, f"sip:{site.said['SIP']}", speech, claim=claim, caller=caller)
        calls.append(site.portal.start_task_soon(place))
        return calls[-1]

    yield dial
    for call in calls:
        call.cancel()


@pytest.fixture
def open_line(site):
    """Starts a silent AudioSocket call, and gives its id."""
    with ExitStack() as lines:

        def open_line():
            line = lines.enter_context(socket.create_connection(address_of(site.said["AudioSocket"])))
            line.sendall(tlv(0x01, (id := uuid.uuid4()).bytes))
            return id

        yield open_line
