"""One real service for all of these tests, on its own thread, reached over HTTP."""

import uuid
from importlib.resources import files

import httpx
import pytest
from anyio.from_thread import start_blocking_portal

from callprint.agent.node.service import Service
from callprint.agent.settings import load_settings
from callprint.agent.store.tokens import ROLES


@pytest.fixture(scope="package")
def portal():
    with start_blocking_portal() as portal:
        yield portal


@pytest.fixture(scope="package")
def service(portal, tmp_path_factory):
    settings = load_settings(
        home=tmp_path_factory.mktemp("api"),
        profile="builtin",
        workers=1,
        sip_listen="127.0.0.1:0",
        http_listen="127.0.0.1:0",
        embed_origins="https://desk.example.com",
    )
    with portal.wrap_async_context_manager(Service(settings)) as service:
        yield service


@pytest.fixture(scope="package")
def client(service):
    """Makes a client with a new token of that role, or with none. The token's name is in `.name`."""
    clients = []

    def make(role=None):
        made = httpx.Client(
            base_url=f"http://{service.addresses['http']}", timeout=120, trust_env=False, verify=False
        )
        if role in ROLES:
            made.name = uuid.uuid4().hex
            made.headers["Authorization"] = "Bearer " + service.store.tokens.create(
                made.name, role, actor="tester"
            )
        clients.append(made)
        return made

    yield make
    for made in clients:
        made.close()


@pytest.fixture
def admin(client):
    return client("admin")


@pytest.fixture
def operator(client):
    return client("operator")


@pytest.fixture(scope="package")
def clip():
    return lambda name: files("callprint.agent") / "clips" / f"{name}.opus"


@pytest.fixture
def enroll(clip):
    def post(client, speaker, voice="alice-enroll", **fields):
        audio = {"audio": (f"{voice}.opus", clip(voice).read_bytes())}
        return client.post(
            f"/v1/speakers/{speaker}/enrollments", files=audio, data={"consent": "by phone"} | fields
        )

    return post
