"""Nodes reach each other through Redis: requests with replies, and every node's events."""

import asyncio
import contextlib
import json
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Self

from redis.asyncio import Redis
from redis.exceptions import RedisError

from ...models.errors import CallprintError
from ..events import Event
from ..store.errors import ConflictError, NotFoundError, UnavailableError
from .publisher import CHANNEL, RETRY_SECONDS
from .requests import Request, from_message, to_message

log = logging.getLogger(__name__)

INBOX = "callprint-node:"
REPLY_SECONDS = 2.0
PING_SECONDS = 5.0
MAX_REQUESTS = 1_000
MAX_UNREAD = 5_000


class CallError(CallprintError):
    """The call cannot do what was asked."""


class NoSuchCall(CallError):
    """No node has such a call."""


# The errors that keep their kind from node to node, the narrowest first.
_KINDS = {
    kind.__name__: kind
    for kind in (NoSuchCall, CallError, NotFoundError, ConflictError, UnavailableError, CallprintError)
}

Handler = Callable[[Request], Awaitable[Any]]


class Subscription:
    """Events as they happen. Iteration ends when the service stops or the reader falls too far behind."""

    def __init__(self) -> None:
        self._unread: asyncio.Queue[Event | None] = asyncio.Queue()
        self._open = True

    def put(self, event: Event) -> None:
        if self._unread.qsize() >= MAX_UNREAD:
            while not self._unread.empty():
                self._unread.get_nowait()
            self.end()
        elif self._open:
            self._unread.put_nowait(event)

    def end(self) -> None:
        self._open = False
        self._unread.put_nowait(None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if (event := await self._unread.get()) is None:
            raise StopAsyncIteration
        return event


class Cluster:
    """This node is always reached directly, so it answers for its own calls while Redis is away."""

    def __init__(self, redis: Redis, node: str, handler: Handler) -> None:
        self._redis: Any = redis
        self._node = node
        self._handler = handler
        self._replies: dict[str, asyncio.Future[dict[str, Any]]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._subscriptions: set[Subscription] = set()
        self._relay: asyncio.Task[None] | None = None

    async def ask(self, node: str, request: Request, seconds: float = REPLY_SECONDS) -> Any:
        if node == self._node:
            return await self._handler(request)
        key = uuid.uuid4().hex
        self._replies[key] = asyncio.get_running_loop().create_future()
        message = {"key": key, "from": self._node, **to_message(request)}
        try:
            async with asyncio.timeout(seconds):
                await self._redis.publish(INBOX + node, json.dumps(message))
                reply = await self._replies[key]
        except (RedisError, OSError):
            raise CallError(f"node {node} did not answer") from None
        finally:
            del self._replies[key]
        if "error" in reply:
            raise _KINDS.get(reply["kind"], CallError)(reply["error"])
        return reply["result"]

    async def ask_all(self, request: Request) -> list[Any]:
        """The results of the nodes that answer, this one first."""
        nodes = {self._node: None}
        with contextlib.suppress(RedisError, OSError):
            async with asyncio.timeout(REPLY_SECONDS):
                for inbox in await self._redis.pubsub_channels(INBOX + "*"):
                    nodes[inbox.decode().removeprefix(INBOX)] = None
        asked = (self.ask(node, request) for node in nodes)
        results = await asyncio.gather(*asked, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException) and not isinstance(result, CallError):
                raise result
        return [result for result in results if not isinstance(result, CallError)]

    async def run(self) -> None:
        try:
            async for message in self._listen(INBOX + self._node):
                if "request" not in message:
                    if (reply := self._replies.get(message.get("key", ""))) and not reply.done():
                        reply.set_result(message)
                elif len(self._answering) < MAX_REQUESTS:
                    task = asyncio.create_task(self._answer(message))
                    self._answering.add(task)
                    task.add_done_callback(self._answering.discard)
        finally:
            for task in self._answering:
                task.cancel()

    @contextlib.contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        subscription = Subscription()
        self._subscriptions.add(subscription)
        self._relay = self._relay or asyncio.create_task(self._relay_events())
        try:
            yield subscription
        finally:
            self._subscriptions.remove(subscription)
            if self._relay and not self._subscriptions:
                self._relay.cancel()
                self._relay = None

    def deliver(self, event: Event) -> None:
        for subscription in self._subscriptions:
            subscription.put(event)

    def end_subscriptions(self) -> None:
        for subscription in self._subscriptions:
            subscription.end()

    async def _relay_events(self) -> None:
        async for event in self._listen(CHANNEL):
            if event.get("node", self._node) != self._node:
                self.deliver(event)

    async def _answer(self, message: dict[str, Any]) -> None:
        try:
            reply = {"result": await self._handler(from_message(message))}
        except CallprintError as error:
            kind = next(name for name, kind in _KINDS.items() if isinstance(error, kind))
            reply = {"error": str(error), "kind": kind}
        with contextlib.suppress(RedisError, OSError):
            await self._redis.publish(INBOX + message["from"], json.dumps({"key": message["key"], **reply}))

    async def _listen(self, channel: str) -> AsyncIterator[Any]:
        """The JSON objects sent to a channel, across any number of lost connections."""
        while True:
            with contextlib.suppress(RedisError, OSError):
                async with self._redis.pubsub() as pubsub:
                    await pubsub.subscribe(channel)
                    pinged = False
                    while (message := await pubsub.get_message(timeout=PING_SECONDS)) or not pinged:
                        if pinged := message is None:
                            await pubsub.ping()
                        elif message["type"] == "message" and (body := _parse(message["data"])):
                            yield body
            await asyncio.sleep(RETRY_SECONDS)


def _parse(data: bytes) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError):
        if isinstance(body := json.loads(data), dict):
            return body
    log.warning("Ignored a message on Redis that is not ours")
    return None
