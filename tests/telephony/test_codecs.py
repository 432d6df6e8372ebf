from io import BytesIO

import numpy as np
import pytest
import soundfile
from support.calls import likeness, warble
from support.streams import frames

from callprint.telephony.media.codecs import A_LAW, CODECS, MU_LAW, PcmStream


@pytest.mark.parametrize(("law", "subtype"), [(MU_LAW, "ULAW"), (A_LAW, "ALAW")])
def test_g711_agrees_with_libsndfile(law, subtype):
    codes = bytes(range(256))
    expected, _ = soundfile.read(
        BytesIO(codes), dtype="int16", samplerate=8000, channels=1, format="RAW", subtype=subtype
    )
    assert np.array_equal(law.decode(codes), expected)
    assert np.array_equal(law.decode(law.encode(expected)[0]), expected)


@pytest.mark.parametrize("name", CODECS)
def test_every_codec_carries_audio_at_8_khz(name):
    sender, receiver, sent = CODECS[name].coder(), CODECS[name].coder(), warble(1)
    heard = np.concatenate(
        [receiver.decode(payload) for part in frames(sent) for payload in sender.encode(part)]
    )
    assert abs(len(heard) - len(sent)) <= 200
    assert likeness(heard, sent) > 0.9


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_pcm_is_the_same_however_it_is_cut(rate):
    data, stream = warble(1, rate).tobytes(), PcmStream(rate)
    whole = PcmStream(rate).decode(data)
    assert np.array_equal(np.concatenate([stream.decode(part) for part in frames(data, 333)]), whole)
    assert likeness(whole, warble(1)) > 0.99
