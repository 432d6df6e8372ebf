"""Who a SIP request says is calling."""

import re
from collections.abc import Iterable

from ..call import Details, unless_withheld
from ..verstat import FAILED, UNSTATED, Validation, is_same_number, may_be_same_number, validation_of
from .fields import Uri, name_address
from .message import Message

CLAIM_HEADER = "X-Callprint-Claim"

_VERSTAT = re.compile(r";verstat=([\w-]*)", re.IGNORECASE)


def user_of(address: str) -> str | None:
    """The number or user name in a URI or header value; None if it is withheld."""
    try:
        uri = Uri.parse(name_address(address)[0] if "<" in address else address)
    except ValueError:
        return None
    return None if uri.host == "anonymous.invalid" else unless_withheld(uri.user)


def _is_private(request: Message) -> bool:
    wishes = ";".join(request.all("Privacy")).lower().replace(",", ";").split(";")
    return not {"id", "user", "header"}.isdisjoint(map(str.strip, wishes))


def _asserted(request: Message) -> str | None:
    """The address by which the request names the caller. Within a dialog, From does not."""
    if asserted := request.items("P-Asserted-Identity"):
        return next((value for value in asserted if "tel:" in value), asserted[0])
    return None if request.tag("To") else request.get("From")


def _verstats(address: str) -> list[str]:
    """Carriers put the parameter before the @, after the host or after the URI. A display name has none."""
    uri, after = name_address(address) if "<" in address else (address, {})
    return [*_VERSTAT.findall(uri), after.get("verstat", "")]


def validation(caller: str | None, earlier: Details, requests: Iterable[Message], *aors: str) -> Validation:
    """What the requests and addresses say of this number. An earlier status can only turn to failed."""
    if caller is None:
        return UNSTATED
    addresses, verstats, attestations = list(aors), [], []
    for request in requests:
        addresses += request.items("P-Asserted-Identity") + ([] if request.tag("To") else request.all("From"))
        if is_same_number(user_of(_asserted(request) or "") or "", caller):
            verstats += request.items("X-Twilio-VerStat")
            attestations += request.items("P-Attestation-Indicator") + request.items("Attestation-Info")
    for address in addresses:
        number, said = user_of(address) or "", _verstats(address)
        if (may_be_same_number if validation_of(said) == FAILED else is_same_number)(number, caller):
            verstats += said
    stated = validation_of(verstats, attestations)
    stands = caller == earlier.caller and earlier.validation.verstat and stated != FAILED
    return earlier.validation if stands else stated


def updated(details: Details, request: Message, header_names: Iterable[str]) -> Details:
    """`details` with whatever this request states; what it leaves out stays as it was."""
    claims = set(request.all(CLAIM_HEADER))
    if len(claims) > 1:
        raise ValueError(f"more than one {CLAIM_HEADER}")
    caller = user_of(address) if (address := _asserted(request)) else details.caller
    caller = None if _is_private(request) else caller
    headers = {name: ", ".join(values) for name in header_names if (values := request.all(name))}
    return Details(
        caller=caller,
        callee=details.callee if request.tag("To") else user_of(request.get("To")),
        claim=(claims.pop() or None) if claims else details.claim,
        headers=tuple((dict(details.headers) | headers).items()),
        participants=details.participants,
        validation=validation(caller, details, [request]),
    )
