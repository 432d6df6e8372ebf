"""The audio fingerprints of accepted calls."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "call_fingerprints",
        sa.Column("speaker", sa.Text(), nullable=False),
        sa.Column("call", sa.Text(), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["speaker"], ["speakers.id"]),
        sa.PrimaryKeyConstraint("speaker", "call"),
    )
    op.create_index("ix_call_fingerprints_call", "call_fingerprints", ["call"])
