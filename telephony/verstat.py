"""The carrier's word on a caller's number (STIR/SHAKEN), from the texts in which carriers give it."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, cast

Verstat = Literal["passed", "failed", "unvalidated"]
Attestation = Literal["A", "B", "C"]

# 3GPP TS 24.229 section 7.2A.20 has three values. Twilio and some carriers add to them after a hyphen.
_WORST_FIRST: dict[str, Verstat] = {
    "TN-VALIDATION-FAILED": "failed",
    "NO-TN-VALIDATION": "unvalidated",
    "TN-VALIDATION-PASSED": "passed",
}
_VALUE = re.compile(f"({'|'.join(_WORST_FIRST)})(?:-([ABC]))?(-.*)?")
_LEAST_DIGITS = 7


class Validation(NamedTuple):
    verstat: Verstat | None = None
    attestation: Attestation | None = (
        None  # only with `passed`: the level in an unchecked signature is no proof
    )


UNSTATED, FAILED = Validation(), Validation("failed")


def validation_of(verstats: Iterable[str], attestations: Iterable[str] = ()) -> Validation:
    """Where they disagree the worst holds, so that a value added by the caller cannot outvote the carrier."""
    found = [match for text in verstats if (match := _VALUE.fullmatch(text.strip().upper()))]
    verstat = next((name for value, name in _WORST_FIRST.items() if any(m[1] == value for m in found)), None)
    # A diverted call is signed by the carrier that forwarded it, which does not know the caller.
    if verstat != "passed" or any(match[3] == "-DIVERTED" for match in found):
        return Validation(cast(Verstat | None, verstat))
    levels = {*(match[2] for match in found), *(text.strip(' "').upper() for text in attestations)}
    return Validation("passed", cast(Attestation | None, max(levels & {"A", "B", "C"}, default=None)))


def is_same_number(one: str, other: str) -> bool:
    return _plain(one) == _plain(other)


def may_be_same_number(one: str, other: str) -> bool:
    """Also where one lacks the country code. It is too loose for anything in a caller's favour."""
    short, long = sorted((_plain(each).lstrip("+0") for each in (one, other)), key=len)
    return short == long or (len(short) >= _LEAST_DIGITS and long.isdigit() and long.endswith(short))


def _plain(number: str) -> str:
    return re.sub(r"[-.() ]", "", number)
