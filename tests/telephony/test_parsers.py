from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.parsers import EXAMPLES, PARSERS

from callprint.telephony.media.rtp import Packet

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

TROUBLE = [
    *(bytes([byte]) for byte in b'\0\r\n\t ",:;<>=@[{\\-\xff'),
    b"\r\n\r\n",
    b"9" * 30,
    "²\u2028".encode(),
]
edits = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 12), st.sampled_from(TROUBLE) | st.binary(max_size=4)),
    min_size=1,
    max_size=3,
)


@pytest.mark.parametrize("name", PARSERS)
def test_the_examples_are_good(name):
    for example in EXAMPLES[name]:
        PARSERS[name](example)


@pytest.mark.parametrize("name", PARSERS)
@seeded
@given(st.data(), edits)
def test_damaged_input_is_parsed_or_refused(name, data, edits):
    text = data.draw(st.sampled_from(EXAMPLES[name]))
    for position, removed, inserted in edits:
        position %= len(text) + 1
        text = text[:position] + inserted + text[position + removed :]
    with suppress(ValueError):
        PARSERS[name](text)


def test_a_long_bad_address_does_not_stall_the_sdp_parser():
    # Backtracking over this line would take hours.
    with pytest.raises(ValueError, match="c= line"):
        PARSERS["sdp"](b"v=0\r\nc=IN IP4 " + b"a" * 2_000_000 + b" b")


@seeded
@given(
    st.builds(
        Packet,
        st.integers(0, 63) | st.integers(96, 127),
        st.integers(0, 2**16 - 1),
        *[st.integers(0, 2**32 - 1)] * 2,
        st.binary(),
        st.booleans(),
    )
)
def test_rtp_round_trips(packet):
    assert Packet.parse(bytes(packet)) == packet
