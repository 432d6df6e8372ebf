"""What one node can ask of another.

Nodes are upgraded one at a time, so the names and fields here are a protocol: add to them, and change none.
"""

from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...models.errors import CallprintError


@dataclass(frozen=True)
class SetClaim:
    speaker: str | None


@dataclass(frozen=True)
class Pause:
    pass


@dataclass(frozen=True)
class Resume:
    pass


@dataclass(frozen=True)
class HangUp:
    pass


@dataclass(frozen=True)
class Transfer:
    target: str


@dataclass(frozen=True)
class Challenge:
    speak: bool = False


@dataclass(frozen=True)
class Enroll:
    speaker: str
    consent: str
    actor: str
    learn: bool = True


@dataclass(frozen=True)
class RaiseAlert:
    reason: str | None = None


Action = SetClaim | Pause | Resume | HangUp | Transfer | Challenge | Enroll | RaiseAlert


@dataclass(frozen=True)
class Control:
    """Gives the call's event, once the action is done."""

    call_id: str
    action: Action


@dataclass(frozen=True)
class FindCalls:
    """Gives the events of the live calls that go by the reference, or of them all."""

    reference: str | None


@dataclass(frozen=True)
class ViewCalls:
    """Gives the event and timeline of those live calls, and of the last such call that ended lately."""

    reference: str


@dataclass(frozen=True)
class ExpectClaim:
    """For a call that is still to come. With no speaker, it is no longer expected."""

    reference: str
    speaker: str | None


@dataclass(frozen=True)
class GetStatus:
    pass


CallRequest = Control | FindCalls | ViewCalls | ExpectClaim
Request = CallRequest | GetStatus

_ACTIONS = {
    "claim": SetClaim,
    "pause": Pause,
    "resume": Resume,
    "hangup": HangUp,
    "transfer": Transfer,
    "challenge": Challenge,
    "enroll": Enroll,
    "alert": RaiseAlert,
}
_QUESTIONS = {"calls": FindCalls, "views": ViewCalls, "expect": ExpectClaim, "status": GetStatus}
_NAMES = {kind: name for name, kind in (_ACTIONS | _QUESTIONS).items()}
_ADAPTERS = {kind: TypeAdapter(kind) for kind in _NAMES}


def name_of(action: Action) -> str:
    return _NAMES[type(action)]


def to_message(request: Request) -> dict[str, Any]:
    if not isinstance(request, Control):
        return {"request": _NAMES[type(request)], "arguments": asdict(request)}
    action = {"action": name_of(request.action), "details": asdict(request.action)}
    return {"request": "control", "arguments": {"call_id": request.call_id, **action}}


def from_message(message: dict[str, Any]) -> Request:
    try:
        name, arguments = message["request"], message["arguments"]
        if name != "control":
            return _ADAPTERS[_QUESTIONS[name]].validate_python(arguments)
        action = _ADAPTERS[_ACTIONS[arguments["action"]]].validate_python(arguments["details"])
        return Control(str(arguments["call_id"]), action)
    except (KeyError, TypeError, ValidationError):
        raise CallprintError("this node does not know that request; it may need an upgrade") from None
