"""The connection to Redis."""

from redis.asyncio import BlockingConnectionPool, Redis

from ...models.errors import CallprintError

REDIS_SECONDS = 5.0


def connect(url: str) -> Redis:
    try:
        timeouts = dict.fromkeys(("timeout", "socket_timeout", "socket_connect_timeout"), REDIS_SECONDS)
        return Redis.from_pool(BlockingConnectionPool.from_url(url, **timeouts))
    except ValueError:
        raise CallprintError(
            "redis_url must be redis://HOST:PORT, rediss://HOST:PORT or unix://PATH"
        ) from None
