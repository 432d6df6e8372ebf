"""Moving the store to a new master key."""

import sqlalchemy as sa

from .audit import note
from .database import Database
from .errors import ConflictError
from .keys import Keyring
from .schema import speakers, state


class KeyRotation:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring

    def rotate(self, *, actor: str) -> str:
        """Wraps every speaker's key with a new master key, in one transaction, and gives its id.

        The new key is the first one supplied, or else is made and saved beside the old before any use.
        """
        with self._database.change() as change:
            key_id = self._keyring.ids()[0] if self._keyring.supplied else self._keyring.add()
            if key_id == change.key_id:
                raise ConflictError("put a new key first in CALLPRINT_KEY, on every node: NEW,OLD")
            held = sa.select(speakers.c.id, speakers.c.wrapped_key).where(speakers.c.wrapped_key.is_not(None))
            rewrapped = [
                {"speaker": speaker, "wrapped_key": self._keyring.wrap(key_id, speaker, key)}
                for speaker, wrapped in change.sql.execute(held)
                for key in [self._keyring.unwrap(speaker, wrapped)]
            ]
            if rewrapped:
                change.sql.execute(
                    speakers.update().where(speakers.c.id == sa.bindparam("speaker")), rewrapped
                )
            change.sql.execute(state.update().values(key_id=key_id, needs_scrub=True))
            note(change.sql, actor, "key_rotated", key=key_id)
        self._database.scrub()
        return key_id

    def retire(self, *, actor: str) -> list[str]:
        """Destroys the master keys that only old backups need, and names them."""
        if self._keyring.supplied:
            raise ConflictError("the keys come from CALLPRINT_KEY: take the old ones out of it")
        with self._database.change() as change:
            retired = [key_id for key_id in self._keyring.ids() if key_id != change.key_id]
            if not change.key_id or not retired:
                return []
            note(change.sql, actor, "keys_retired", keys=retired)
            self._keyring.keep_only(change.key_id)
            return retired
