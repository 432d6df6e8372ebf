import asyncio
import os
import re
import sys

import httpx
from support.redis import PATIENCE_SECONDS
from support.service import serving

from callprint.agent.demo.dashboard import offer_dashboard


async def test_the_offered_link_shows_sample_calls_until_enter_is_pressed(tmp_path, monkeypatch):
    said = []
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        async with serving(tmp_path) as (service, heard), httpx.AsyncClient(trust_env=False) as client:
            offer = asyncio.create_task(offer_dashboard(service, said.append))
            await heard.wait(type="call.started", claim="alice")
            page, token = re.search(r"(http://\S+)#token=(\S+)", "".join(said)).groups()
            assert "<title>Callprint" in (await client.get(page)).text
            calls = await client.get(f"{page}v1/calls", headers={"Authorization": f"Bearer {token}"})
            assert calls.json()["total"] >= 1 and not offer.done()
            keys.write(b"\n")
            await asyncio.wait_for(offer, PATIENCE_SECONDS)
            await heard.wait(type="call.ended", claim="alice")
