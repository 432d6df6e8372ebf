"""What a call can be found by, besides our own id."""

import re

from ...telephony.call import Call
from ...telephony.sip.identity import user_of
from ...telephony.verstat import may_be_same_number
from ..events import Event


def references(call: Call) -> set[str]:
    """A participant goes by address or by user part."""
    addresses = [participant.aor for participant in call.participants]
    users = [re.split("[@;]", address.partition(":")[2])[0] for address in addresses]
    return {call.external_id, *call.headers.values(), *addresses, *users} - {""}


def claimable_references(call: Call) -> set[str]:
    """A claim that is meant for a number does not go to a call on which that number failed validation."""
    return {
        each for each in references(call) if not any(_names(each, number) for number in call.failed_numbers)
    }


def is_claimable(event: Event, reference: str) -> bool:
    """The same, for a call on any node."""
    return event.get("verstat") != "failed" or not _names(reference, event["caller"] or "")


def _names(reference: str, number: str) -> bool:
    return may_be_same_number(user_of(reference) or reference, number)
