import os
import resource
import signal
import stat
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support.postgres import postgres
from support.records import MODELS, add, noise

from callprint.agent.store import Store, schema
from callprint.agent.store.errors import UnavailableError

WRITER = """
import sys
from pathlib import Path
from callprint.agent.store import Store
from support.records import add, noise
store = Store(Path(sys.argv[1]), sys.argv[2] or None)
for n in range(int(sys.argv[4])):
    add(store, f"{sys.argv[3]}{n}", noise(n))
    print(f"{sys.argv[3]}{n}", flush=True)
    if n % 3 == 2:
        store.rotation.rotate(actor="tester")
"""


def writer(home, url, prefix, count, **options):
    command = [sys.executable, "-c", WRITER, home, url or "", prefix, str(count)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, **options)


def test_the_migrations_build_the_schema(store):
    assert store.database.revision() == schema.REVISION
    with store.database.read() as sql:
        assert compare_metadata(MigrationContext.configure(sql), schema.metadata) == []


def test_opening_a_current_store_does_not_load_alembic(sqlite):
    code = "import sys, pathlib; from callprint.agent.store import Store; Store(pathlib.Path(sys.argv[1]));"
    subprocess.run(
        [sys.executable, "-c", code + "assert 'alembic' not in sys.modules", sqlite.home], check=True
    )


def test_a_store_from_a_newer_version_is_refused(sqlite):
    with sqlite.database.write() as sql:
        sql.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UnavailableError, match="newer Callprint"):
        Store(sqlite.home)


def test_files_are_private(sqlite):
    add(sqlite, "alice")
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (sqlite.home, *sqlite.home.iterdir())}
    assert modes == {"sqlite": 0o700, "key": 0o600} | {
        f"callprint.db{end}": 0o600 for end in ("", "-wal", "-shm")
    }


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(KeyError), store.database.change():
        raise KeyError
    with store.database.change() as change:
        assert change.number == 1


def test_processes_create_fill_and_rotate_one_store_at_once(tmp_path, url):
    writers = [writer(tmp_path / "home", url, prefix, 6) for prefix in "abc"]
    acknowledged = [speaker for each in writers for speaker in each.communicate()[0].split()]
    assert len(acknowledged) == 18
    with Store(tmp_path / "home", url) as store:
        assert store.directory(MODELS).summaries.keys() == set(acknowledged)


@pytest.mark.parametrize("survivors", [3, 7])
def test_every_acknowledged_enrollment_survives_a_kill(tmp_path, survivors):
    with writer(tmp_path, None, "s", 10_000) as process:
        acknowledged = [process.stdout.readline().strip() for _ in range(survivors)]
        process.kill()
        acknowledged += process.stdout.read().split()
    with Store(tmp_path) as store:
        for speaker in acknowledged:
            [recording] = store.voices.read(speaker).recordings
            assert (recording.samples == noise(int(speaker[1:])).samples).all()


def test_a_disk_with_no_room_fails_clearly_and_loses_nothing(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (900_000, 900_000))

    output, errors = writer(
        tmp_path, None, "s", 1000, stderr=subprocess.PIPE, preexec_fn=limit_files
    ).communicate()
    assert "UnavailableError: cannot use the database" in errors.splitlines()[-1]
    with Store(tmp_path) as store:
        assert store.directory(MODELS).summaries.keys() == set(output.split()) != set()
        assert store.speakers.search().total == len(output.split())


ROTATION = """
import os, resource, signal, sys
from pathlib import Path
from callprint.agent.store import Store, database, keys, rotation
store = Store(Path(sys.argv[1]), sys.argv[2] or None)
def kill(*_, **__): os.kill(os.getpid(), signal.SIGKILL)
def leave_room(size): resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
exec(sys.argv[3])
store.rotation.rotate(actor="tester")
"""


def rotate_through(fault, store, url):
    """Gives how the process ended, and whether the key changed. Every voice must be there either way."""
    for n in range(3):
        add(store, f"s{n}", noise(n))
    before = store.check()
    command = [sys.executable, "-B", "-c", ROTATION, store.home, url or "", fault]
    process = subprocess.run(command, capture_output=True, text=True)
    with Store(store.home, url) as after:
        rotated = after.check() != before
        after.rotation.retire(actor="tester")
        after.rotation.rotate(actor="tester")
        for n in range(3):
            assert (after.voices.read(f"s{n}").recordings[0].samples == noise(n).samples).all()
    return process, rotated


@pytest.mark.parametrize(
    ("step", "takes_effect"),
    [("keys.Keyring.wrap", False), ("rotation.note", False), ("database.Database.scrub", True)],
    ids=["key saved", "keys rewrapped", "committed"],
)
def test_a_kill_during_rotation_loses_no_voice(store, url, step, takes_effect):
    process, rotated = rotate_through(f"{step} = kill", store, url)
    assert (process.returncode, rotated) == (-signal.SIGKILL, takes_effect)


@pytest.mark.parametrize(("room", "error"), [(60, "cannot write"), (1000, "cannot use the database")])
def test_rotation_with_no_room_fails_clearly_and_loses_no_voice(sqlite, room, error):
    process, rotated = rotate_through(f"leave_room({room})", sqlite, None)
    assert f"UnavailableError: {error}" in process.stderr.splitlines()[-1]
    assert not rotated


def test_a_rotation_is_acknowledged_though_the_disk_fills_just_after_it(sqlite):
    fault = "scrub = store.database.scrub; store.database.scrub = lambda: leave_room(0) or scrub()"
    process, rotated = rotate_through(fault, sqlite, None)
    assert (process.returncode, rotated) == (0, True)
    assert "still to be wiped" in process.stderr


def test_while_postgres_is_down_speakers_stay_known_and_writes_fail(tmp_path):
    with Store(tmp_path, postgres().new_database()) as store:
        add(store, "alice", numbers=["+14155550100"])
        directory = store.directory(MODELS)
        postgres().stop()
        try:
            with pytest.raises(UnavailableError, match="cannot use the database"):
                add(store, "bob")
            with pytest.raises(UnavailableError):
                directory.refresh()
            assert directory.owner_of("+14155550100") in directory.summaries
        finally:
            postgres().start()
        add(store, "bob")
        assert directory.refresh() == {"bob"}


@pytest.mark.parametrize(
    "bad", ["nonsense", "mysql://host/name", "sqlite://", "postgresql://u:hunter2@/x?host=/none"]
)
def test_a_bad_url_is_explained_without_its_password(tmp_path, bad):
    with pytest.raises(UnavailableError, match="database") as caught:
        Store(tmp_path, bad)
    assert "hunter2" not in str(caught.value)
