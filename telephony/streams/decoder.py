"""A vendor's decoder does no I/O, and raises ValueError on a message that makes no sense."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ..call import Details, Dtmf, Samples, unless_withheld
from ..verstat import validation_of

MAX_TEXT_LENGTH = 1024


@dataclass(frozen=True)
class Start:
    external_id: str
    values: Mapping[str, Any]

    def details(self, header_names: Iterable[str]) -> Details:
        return Details(
            caller=unless_withheld(text(self.values, "caller")),
            callee=text(self.values, "callee") or None,
            claim=text(self.values, "claim") or None,
            headers=tuple((name, value) for name in header_names if (value := text(self.values, name))),
            validation=validation_of(
                [text(self.values, "verstat"), text(self.values, "StirVerstat")],
                [text(self.values, "attestation")],
            ),
        )


@dataclass(frozen=True)
class Stop:
    pass


Event = Start | Samples | Dtmf | Stop


class Decoder(Protocol):
    source: str

    def decode(self, message: str | bytes) -> Iterator[Event]: ...


def json_object(message: str | bytes) -> dict[str, Any]:
    try:
        return member({"message": json.loads(message)}, "message")
    except (RecursionError, ValueError):
        raise ValueError("not a JSON object") from None


def member(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := values.get(name, {}), dict):
        raise ValueError(f"{name} is not an object")
    return value


def text(values: Mapping[str, Any], name: str) -> str:
    value = values.get(name) or ""
    if not (isinstance(value, str) and value.isprintable() and len(value) <= MAX_TEXT_LENGTH):
        raise ValueError(f"{name} is not a short line of text")
    return value.strip()
