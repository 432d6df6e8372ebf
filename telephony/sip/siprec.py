"""A recording session (RFC 7866): a copy of someone else's call, of which we hear the caller alone."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ..call import Details, Participant, TelephonyError
from ..media.offer_answer import MediaSession
from .answered import AnsweredCall
from .config import SipConfig
from .dialog import Dialog
from .identity import user_of, validation
from .message import Message
from .metadata import Metadata, Party
from .transport import Flow

METADATA_TYPES = ("application/rs-metadata+xml", "application/rs-metadata")
MAX_PARTIES_EVER = 1000


class CallerRule:
    """The standard names no caller, so the site says: `participant:N`, counted from 1, or `label:NAME`."""

    def __init__(self, setting: str) -> None:
        if not (match := re.fullmatch(r"participant:([1-9])|label:(\S+)", setting)):
            raise TelephonyError(f"the SIPREC caller must be like participant:1 or label:1, not {setting!r}")
        self.position = int(match[1] or 0)
        self.label: str | None = match[2]

    def pick(self, metadata: Metadata) -> str | None:
        keys = metadata.senders(self.label) if self.label else list(metadata.parties)[self.position - 1 :][:1]
        return keys[0] if len(keys) == 1 else None


class Recording(AnsweredCall):
    def __init__(self, dialog: Dialog, media: MediaSession, config: SipConfig) -> None:
        super().__init__("siprec", dialog, media, config)
        dialog.features = ";+sip.srs"
        self._rule = CallerRule(config.siprec_caller)
        self._metadata = self._proposed = Metadata()
        self._caller: tuple[str, Party] | None = None
        self._label = self._rule.label
        self._others: dict[str, str] = {}  # the address of everyone met who is not the caller, by id
        self._requests: list[
            Message
        ] = []  # the first and the latest: the metadata may come after the headers

    def _negotiate(self, request: Message, flow: Flow) -> Message:
        self._requests[1:] = [request]
        return super()._negotiate(request, flow)

    def _take_body(self, parts: Mapping[str, bytes]) -> None:
        self._proposed = self._metadata
        for kind in METADATA_TYPES:
            if kind in parts:
                if len(self._others) > MAX_PARTIES_EVER:
                    raise ValueError(f"more than {MAX_PARTIES_EVER} participants in one recording")
                self._proposed = self._metadata.updated(parts[kind])

    def _route(self, details: Details) -> None:
        metadata = self._metadata = self._proposed
        key = self._find_caller()
        labels = [stream.remote.label for stream in self.media.streams.values()]
        # A stream with several senders is a mix.
        own = [label for label in labels if label and key and metadata.senders(label) == [key]]
        if not metadata.parties and not self._caller and self._rule.label:
            own = [self._rule.label]
        label = own[0] if own and labels.count(own[0]) == 1 else None
        self._label = label or self._label

        # An accept must not stay on the agent's screen once the person it was about has gone.
        new_sender = not key and any(participant.is_caller for participant in self.participants)
        if key:
            party = metadata.parties[key]
            if self._caller:
                new_sender = (key, party.aor) != (self._caller[0], self._caller[1].aor)
            self._caller = key, party
            self._others |= {other: party.aor for other, party in metadata.parties.items() if other != key}
        for stream in self.media.streams.values():
            if new_sender or stream.remote.label != label:
                stream.deliver_to(None)
        self._set_details(self._describe(details, key), new_sender=new_sender)
        for stream in self.media.streams.values():
            stream.deliver_to(
                self if label and stream.remote.label == label and stream.remote.sends else None
            )

    def _find_caller(self) -> str | None:
        """Once known, the caller is followed by id, so that no reshuffle makes an agent the caller."""
        parties = self._metadata.parties
        if not self._caller:
            return self._rule.pick(self._metadata)
        key = self._caller[0]
        senders = self._metadata.senders(self._label) if self._label else []
        if key in parties and parties[key].present:
            return key
        if (
            len(senders) != 1
            or senders[0] in self._others
            or parties[senders[0]].aor in self._others.values()
        ):
            return None
        return senders[0]

    def _describe(self, details: Details, key: str | None) -> Details:
        # From and To name the recorder's client and us, not the people on the call.
        present = [(other, party) for other, party in self._metadata.parties.items() if party.present]
        aor = self._caller[1].aor if self._caller else ""
        caller = user_of(aor)
        return replace(
            details,
            caller=caller,
            validation=validation(caller, self._details, self._requests, aor),
            callee=next((user_of(party.aor) for other, party in present if key and other != key), None),
            participants=tuple(Participant(party.aor, party.name, other == key) for other, party in present),
        )
