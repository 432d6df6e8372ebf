"""The tables. A change here needs a migration and a new REVISION."""

import re
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, Float, ForeignKey, LargeBinary, Table

REVISION = "0003"

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """Callers choose their own names and headers, and neither SQL nor JSON takes every Python string."""
    return _UNSTORABLE.sub("\ufffd", text)


class Text(sa.TypeDecorator[str]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and storable(value)


class Time(sa.TypeDecorator[datetime]):
    """UTC, which SQLite would otherwise forget."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def now() -> datetime:
    return datetime.now(UTC)


metadata = sa.MetaData()

# One row. Every change to a speaker raises `change`, which also puts those writers in a queue.
state = Table(
    "state",
    metadata,
    Column("change", sa.BigInteger, nullable=False),
    Column("key_id", Text),
    Column("needs_scrub", Boolean, nullable=False),
)

speakers = Table(
    "speakers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text),
    Column("search", Text, nullable=False, default=""),
    Column("enrolled", Boolean, nullable=False, default=False),
    Column("locked", Boolean, nullable=False, default=False),
    Column("opted_out", Boolean, nullable=False, default=False),
    Column("legal_basis", Text),
    Column("watched_until", Time),
    Column("speech_seconds", Float, nullable=False, default=0.0),
    Column("created_at", Time, nullable=False),
    Column("updated_at", Time, nullable=False),
    Column("last_used_at", Time, nullable=False),
    Column("change", sa.BigInteger, nullable=False, index=True),
    Column("voice_change", sa.BigInteger, nullable=False, default=0),
    Column("wrapped_key", LargeBinary),
    Column("learn", Boolean),  # null for whoever has not been asked
)

numbers = Table(
    "numbers",
    metadata,
    Column("speaker", Text, ForeignKey("speakers.id"), primary_key=True),
    Column("number", Text, primary_key=True, index=True),
)

recordings = Table(
    "recordings",
    metadata,
    Column("id", Text, primary_key=True),
    Column("speaker", Text, ForeignKey("speakers.id"), nullable=False, index=True),
    Column("position", sa.Integer, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("seconds", Float, nullable=False),
    Column("consented", Boolean, nullable=False),
    Column("notes", LargeBinary, nullable=False),
    Column("speech", LargeBinary, nullable=False),
    Column("status", Text, nullable=False, server_default="enrolled"),  # see `recordings.Status`
    Column("call", Text, index=True),  # that added it to a voice which was already enrolled
    Column("waiting_since", Time, index=True),
)

voiceprints = Table(
    "voiceprints",
    metadata,
    Column("speaker", Text, ForeignKey("speakers.id"), primary_key=True),
    Column("fingerprint", Text, primary_key=True),
    Column("summary", LargeBinary, nullable=False),
    Column("detail", LargeBinary, nullable=False),
    Column("from_calls", LargeBinary),  # the rest of the summary, after the embedding
)

call_fingerprints = Table(
    "call_fingerprints",
    metadata,
    Column("speaker", Text, ForeignKey("speakers.id"), primary_key=True),
    Column("call", Text, primary_key=True, index=True),  # which may have left the history
    Column("ended_at", Time, nullable=False),
    Column("fingerprint", LargeBinary, nullable=False),
)

SEALED = (voiceprints, recordings, call_fingerprints)  # with the speaker's own key
OF_A_SPEAKER = (*SEALED, numbers)

# As last audited. Those in force are worked out from the voiceprints.
thresholds = Table(
    "thresholds",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("kinds", sa.JSON, nullable=False),
)

erasures = Table(
    "erasures",
    metadata,
    Column("speaker", Text, primary_key=True),
    Column("erased_at", Time, nullable=False),
    Column("change", sa.BigInteger, nullable=False, index=True),
)

calls = Table(
    "calls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("ended_at", Time, nullable=False, index=True),
    Column("source", Text, nullable=False),
    Column("external_id", Text, index=True),
    Column("caller", Text),
    Column("caller_number", Text, index=True),
    Column("callee", Text),
    Column("claim", Text, index=True),
    Column("match", Text),
    Column("decision", Text, nullable=False),
    Column("ever_accepted", Boolean, nullable=False),
    Column("decided_seconds", Float),
    Column("alerts", Text, nullable=False),
    Column("mark", Text),
    Column("event", sa.JSON, nullable=False),
    Column("timeline", sa.JSON, nullable=False),
)

# Every speaker that a call's record names, so that export and erasure find them all.
mentions = Table(
    "mentions",
    metadata,
    Column("speaker", Text, primary_key=True),
    Column("call", Text, ForeignKey("calls.id"), primary_key=True, index=True),
    Column("subject", Boolean, nullable=False),  # and not only a candidate
    Column("rejected", Boolean, nullable=False),
    Column("undecided", Boolean, nullable=False, server_default=sa.false()),  # though the claim was scored
    Column("accepted", Boolean, nullable=False, server_default=sa.false()),
    sa.Index("ix_mentions_subject", "speaker", "subject"),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_at", Time, nullable=False),
    Column("revoked_at", Time),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("token", Text, nullable=False),
    Column("expires_at", Time, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Time, nullable=False, index=True),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("speaker", Text, index=True),
    Column("detail", sa.JSON, nullable=False),
)
