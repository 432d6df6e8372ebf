import asyncio
import os
import signal
import stat
import sys
import tempfile
from pathlib import Path

import pytest
from redis.asyncio import Redis
from redis.exceptions import ConnectionError
from support.redis import eventually

from callprint.agent.bus.embedded_redis import embedded_redis
from callprint.models.errors import CallprintError


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory(suffix=" a#b") as folder:
        yield Path(folder)


async def info(url):
    try:
        async with Redis.from_url(url) as redis:
            return await redis.info("server")
    except ConnectionError:
        return None


async def test_only_this_user_can_reach_it_and_the_url_is_stable(home):
    async with embedded_redis(home) as url:
        assert (await info(url))["tcp_port"] == 0
        assert stat.S_IMODE((home / "run").stat().st_mode) == 0o700
        assert stat.S_IMODE((home / "run/redis.sock").stat().st_mode) == 0o600
    assert await info(url) is None
    async with embedded_redis(home) as again:
        assert again == url


async def test_a_second_service_or_a_long_path_gets_a_server_of_its_own(home):
    async with embedded_redis(home) as a, embedded_redis(home) as b, embedded_redis(home / ("x" * 150)) as c:
        assert len({(await info(url))["process_id"] for url in (a, b, c)}) == 3


async def test_it_is_started_again_when_killed(home):
    async with embedded_redis(home) as url:
        pid = (await info(url))["process_id"]
        os.kill(pid, signal.SIGKILL)
        assert (await eventually(lambda: info(url)))["process_id"] != pid


async def test_an_installation_without_the_server_says_what_to_set(home, monkeypatch):
    monkeypatch.setattr("importlib.metadata.files", lambda _: [])
    with pytest.raises(CallprintError, match="set CALLPRINT_REDIS_URL"):
        async with embedded_redis(home):
            pass


async def test_it_dies_with_its_service(home):
    program = """
import asyncio, pathlib, sys
from callprint.agent.bus.embedded_redis import embedded_redis
async def main():
    async with embedded_redis(pathlib.Path(sys.argv[1])) as url:
        print(url, flush=True)
        await asyncio.Event().wait()
asyncio.run(main())
"""
    service = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, home, stdout=asyncio.subprocess.PIPE
    )
    url = (await service.stdout.readline()).decode().strip()
    assert await info(url)
    service.kill()
    await service.wait()

    async def gone():
        return await info(url) is None

    assert await eventually(gone)
