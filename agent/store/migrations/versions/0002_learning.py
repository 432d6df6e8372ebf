"""Speech learned from calls, the site's own thresholds, and the outcome of every claim.

People who are already enrolled did not consent to learning, so it is off for them.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("speakers", sa.Column("learn", sa.Boolean(), nullable=True))
    for flag in ("undecided", "accepted"):
        op.add_column("mentions", sa.Column(flag, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index("ix_mentions_subject", "mentions", ["speaker", "subject"])
    op.add_column("recordings", sa.Column("status", sa.Text(), nullable=False, server_default="enrolled"))
    op.add_column("recordings", sa.Column("call", sa.Text(), nullable=True))
    op.add_column("recordings", sa.Column("waiting_since", sa.DateTime(), nullable=True))
    op.create_index("ix_recordings_call", "recordings", ["call"])
    op.create_index("ix_recordings_waiting_since", "recordings", ["waiting_since"])
    op.add_column("voiceprints", sa.Column("from_calls", sa.LargeBinary(), nullable=True))
    op.create_table(
        "thresholds",
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("kinds", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("fingerprint"),
    )
