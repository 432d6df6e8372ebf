"""The SQL record of speakers, voices, calls, tokens and the audit log."""

from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from ..settings import Settings
from .audit import Audit
from .call_fingerprints import CallFingerprints
from .calls import Calls
from .database import Database
from .directory import Directory
from .keys import Keyring
from .learning import Learning
from .privacy import Privacy
from .retention import Retention
from .rotation import KeyRotation
from .schema import state
from .speakers import Speakers
from .tokens import Tokens
from .voices import Voices
from .watchlist import Watchlist


class Store:
    """Synchronous, and safe to share among threads. A pickled store opens its own connections."""

    def __init__(
        self, home: Path, database_url: str | None = None, key: str | None = None, region: str = "US"
    ) -> None:
        self._arguments = home, database_url, key, region
        self.home = home
        self.region = region
        self.keyring = Keyring(home / "key", key)
        self.database = Database(database_url or sa.URL.create("sqlite", database=str(home / "callprint.db")))
        self.audit = Audit(self.database)
        self.calls = Calls(self.database, region)
        self.call_fingerprints = CallFingerprints(self.database, self.keyring)
        self.learning = Learning(self.database, self.keyring)
        self.privacy = Privacy(self.database, region)
        self.retention = Retention(self.database)
        self.rotation = KeyRotation(self.database, self.keyring)
        self.speakers = Speakers(self.database, region)
        self.tokens = Tokens(self.database)
        self.voices = Voices(self.database, self.keyring, region)
        self.watchlist = Watchlist(self.database)
        try:
            self.database.migrate()
            self.check()
        except BaseException:
            self.close()
            raise

    def check(self) -> str | None:
        """Raises unless the database answers and its master key is at hand. Gives that key's id."""
        with self.database.read() as sql:
            key_id = sql.scalar(sa.select(state.c.key_id))
        if key_id:
            self.keyring.require(key_id)
        return key_id

    def directory(self, fingerprint: str | None = None) -> Directory:
        directory = Directory(self.database, self.keyring, self.region, fingerprint)
        directory.refresh()
        return directory

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, self._arguments


def open_store(settings: Settings) -> Store:
    key = settings.key.get_secret_value() if settings.key else None
    return Store(settings.home, settings.database_url, key, settings.region)
