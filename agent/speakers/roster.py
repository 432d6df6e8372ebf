"""The models and the store together, for work that is done in one process."""

import logging
from functools import cached_property
from typing import Self

from ...pipelines.decision.policy import Policy
from ...pipelines.engine import Engine
from ...pipelines.speakers.gallery import Gallery
from ..settings import Settings
from ..store import Store, open_store
from ..store.directory import Directory
from ..store.errors import UnavailableError
from ..store.thresholds import audit_thresholds

logger = logging.getLogger(__name__)


def policy_of(settings: Settings) -> Policy:
    return Policy(
        settings.false_accept_rate,
        settings.shortlist,
        settings.transcripts,
        settings.thorough,
        settings.learn,
        settings.allow_replays,
    )


class Roster:
    """One engine's gallery, kept in step with the store. It is read on first use."""

    def __init__(self, store: Store, engine: Engine, policy: Policy) -> None:
        self.store, self.engine, self.policy = store, engine, policy
        self._gallery: Gallery | None = None
        self._audited: object = None

    @classmethod
    def open(cls, settings: Settings) -> Self:
        engine = Engine(settings.profile, settings.models, settings.home)
        return cls(open_store(settings), engine, policy_of(settings))

    @cached_property
    def directory(self) -> Directory:
        return self.store.directory(self.engine.fingerprint)

    @property
    def gallery(self) -> Gallery:
        if self._gallery is None:
            directory = self.directory
            self._gallery = Gallery(
                self.engine, directory.summaries, self._detail, directory.watchlist, self._calls
            )
        return self._gallery

    def refresh(self) -> set[str]:
        """Names the speakers who changed. If any did, `gallery` is a new one."""
        if changed := self.directory.refresh():
            self._gallery = None
        return changed

    def audit_thresholds(self) -> None:
        """Before they are used for a verdict. A node does this for its own calls."""
        if (thresholds := self.gallery.thresholds) is not self._audited:
            audit_thresholds(self.store.database, self.engine.fingerprint, thresholds.kinds)
            self._audited = thresholds

    def _calls(self, speaker: str) -> bytes | None:
        try:
            return self.store.call_fingerprints.joined(speaker)
        except UnavailableError as error:
            logger.warning("%s", error)
            return None

    def _detail(self, speaker: str) -> bytes | None:
        try:
            voiceprint = self.store.voices.voiceprint(speaker, self.engine.fingerprint)
        except UnavailableError as error:
            logger.warning("%s", error)
            return None
        return voiceprint.detail if voiceprint else None
