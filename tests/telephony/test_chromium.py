import asyncio
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import soundfile
from support.calls import likeness, until, warble
from support.peers import running

from callprint.telephony.streams.whip import WhipConfig, WhipEndpoint

CLIENT = Path(__file__).resolve().parents[2] / "deploy" / "webrtc" / "call.js"
PAGE = b"""<script type="module">
import { call } from "/call.js";
const hangUp = await call("/whip", "token");
while (!(await fetch("/enough")).ok) await new Promise((resolve) => setTimeout(resolve, 100));
await hangUp();
</script>"""
FLAGS = [
    "--headless",
    "--no-sandbox",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-features=WebRtcHideLocalIpsWithMdns,MediaRouter",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
]


async def test_chromium_with_a_file_as_its_microphone(started, listener, tmp_path):
    endpoint = await started(WhipEndpoint(WhipConfig(), listener))
    loop, enough = asyncio.get_running_loop(), asyncio.Event()

    class Site(BaseHTTPRequestHandler):
        def reply(self, status, kind, body, location=""):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Location", location)
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            if self.path == "/call.js":
                self.reply(200, "text/javascript", CLIENT.read_bytes())
            else:
                self.reply(200 if self.path == "/" or enough.is_set() else 404, "text/html", PAGE)

        def do_POST(self):
            offer = self.rfile.read(int(self.headers["Content-Length"]))
            answer = asyncio.run_coroutine_threadsafe(endpoint.offer(offer), loop).result()
            self.reply(201, "application/sdp", answer.sdp.encode(), f"/whip/{answer.id}")

        def do_DELETE(self):
            loop.call_soon_threadsafe(endpoint.delete, self.path.removeprefix("/whip/"))
            self.reply(200, "text/plain", b"")

    soundfile.write(tmp_path / "microphone.wav", warble(0.5, 48000), 48000)
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as site:
        serving = loop.run_in_executor(None, site.serve_forever, 0.05)
        options = (
            f"--user-data-dir={tmp_path}/profile",
            f"--use-file-for-fake-audio-capture={tmp_path}/microphone.wav",
        )
        try:
            async with running(
                "chromium", *FLAGS, *options, f"http://127.0.0.1:{site.server_port}/", folder=tmp_path
            ):
                heard = await listener.started()
                # The file plays in a loop; a busy machine may garble some turns of it.
                await until(lambda: np.any(last := heard.audio[-8000:]) and likeness(last, warble(0.5)) > 0.6)
                enough.set()
                assert (await heard.ended()).call.end_reason == "peer_hangup"
        finally:
            site.shutdown()
            await serving
