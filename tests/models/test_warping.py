import numpy as np

from callprint.models.features import CONTEXT
from callprint.models.warping import WarpedCepstra, warp


def features(mels, speech=None):
    cepstra, speech = WarpedCepstra(), np.ones(len(mels), bool) if speech is None else speech
    return np.concatenate(
        [cepstra.feed(mels[at : at + 50], speech[at : at + 50]) for at in range(0, len(mels), 50)]
    )


def test_ranks_become_normal_quantiles():
    window = np.array([[7], [-2], [100], [8]], np.float32)
    # The quantiles of 3/8, 1/8, 7/8 and 5/8.
    np.testing.assert_allclose(warp(window, window)[:, 0], [-0.3186, -1.1503, 1.1503, 0.3186], atol=2e-3)


def test_a_fixed_line_and_sound_outside_the_band_change_nothing():
    rng = np.random.default_rng(0)
    mels = rng.normal(size=(600, 40)).astype(np.float32)
    coloured = 2 * mels + rng.normal(size=40).astype(np.float32)
    coloured[:, :4] = rng.normal(0, 9, (600, 4))  # under 270 Hz
    warped = features(mels)
    assert warped.shape == (600 - 2 * CONTEXT, 24)
    assert np.abs(features(coloured) - warped).mean() < 1e-4
    np.testing.assert_allclose(warped.std(0), 1, atol=0.1)


def test_only_speech_frames_come_out():
    speech = np.zeros(150, bool)
    speech[98:103] = True
    assert len(features(np.random.default_rng(0).normal(size=(150, 40)).astype(np.float32), speech)) == 5
