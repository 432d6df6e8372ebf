import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.calls import audio_of, noise
from support.sip_peer import Rtp

from callprint.telephony.call import Dtmf
from callprint.telephony.media.codecs import A_LAW, CODECS, MU_LAW
from callprint.telephony.media.rtp import Packet, Receiver

SAMPLES = noise(1)


class Items(list):
    put = put_audio = list.append


def received(packets):
    items = Items()
    receiver = Receiver(items)
    receiver.codecs, receiver.event_types = {0: CODECS["PCMU"], 8: CODECS["PCMA"]}, {101}
    for packet in packets:
        receiver.push(Packet.parse(packet))
    receiver.flush()
    return items


def test_contributors_extension_and_padding_are_skipped():
    data = (
        bytes.fromhex("b288 0001 00000002 00000003" + "aa" * 8 + "bede0001 11223344") + b"voice" + b"\0\0\3"
    )
    assert Packet.parse(data) == Packet(8, 1, 2, 3, b"voice", marker=True)


@pytest.mark.parametrize("start", ["", "4000", "80c8", "8f00", "9000", "a000"])
def test_what_is_not_whole_rtp_is_refused(start):
    with pytest.raises(ValueError, match="RTP"):
        Packet.parse(bytes.fromhex(start) + b"\xff" * 11)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 5), min_size=50, max_size=50), st.sets(st.integers(1, 48), max_size=8))
def test_reordering_and_repeats_across_a_wrap_change_nothing_and_loss_is_zeros(delays, lost):
    packets = Rtp().packets(SAMPLES)
    order = [
        index for index in sorted(range(50), key=lambda index: index + delays[index]) if index not in lost
    ]
    expected = SAMPLES.reshape(-1, 160).copy()
    expected[list(lost)] = 0
    arrivals = [packets[index] for index in order for _ in range(1 + (delays[index] == 3))]
    assert np.array_equal(audio_of(received(arrivals)), expected.ravel())


def test_a_new_ssrc_or_a_jump_in_sequence_loses_nothing():
    first, second = Rtp(), Rtp(sequence=9, timestamp=77)
    packets = first.packets(SAMPLES[:3200]) + second.packets(SAMPLES[3200:4800])
    second.sequence += 20000
    assert np.array_equal(audio_of(received(packets + second.packets(SAMPLES[4800:]))), SAMPLES)


def test_one_stray_packet_costs_nothing():
    packets = Rtp().packets(SAMPLES)
    packets.insert(20, Rtp().packets(noise(0.02, seed=1))[0])
    assert np.array_equal(audio_of(received(packets)), SAMPLES)


def test_the_payload_type_picks_the_decoder_at_any_packet_time():
    rtp = Rtp()
    packets = [
        rtp.packet(b"\x11" * 80, 0, 80),
        rtp.packet(b"\x40", 13, 400),
        rtp.packet(b"\x11" * 480, 0, 480),
    ]
    heard = audio_of(received([*packets, rtp.packet(b"\x11" * 160, 8)]))
    mu, a = MU_LAW.decode(b"\x11")[0], A_LAW.decode(b"\x11")[0]
    assert heard.tolist() == [mu] * 80 + [0] * 400 + [mu] * 480 + [a] * 160


def test_timestamps_cannot_conjure_hours_of_silence():
    rtp = Rtp()
    assert (
        len(audio_of(received([rtp.packet(b"\x11" * 160, duration=72000) for _ in range(500)]))) < 40 * 8000
    )


def test_each_key_press_is_reported_once():
    rtp, packets = Rtp(), []
    for key in 1, 1, 11:
        packets += [rtp.packet(bytes([key, flags, 0, 160]), 101, 0) for flags in (10, 10, 138, 138, 138)]
        rtp.timestamp += 1600
    assert received(packets) == [Dtmf("1"), Dtmf("1"), Dtmf("#")]
