"""The networks that we train ourselves. All read the 40 log mels of `spectra`."""

import numpy as np

from .graph import Layers, Pair, T, residual_block
from .spectra import Floats

GATE_FRAMES = 100
DIGIT_FRAMES = 150
DIGIT_STATES = 120  # of silence and the CMU dictionary's 39 phones
SPEAKER_CHANNELS = 640
SPEAKER_DIMENSIONS = 192


def _unit(
    net: Layers[T], x: T, name: str, channels: int, kernel: Pair, stride: Pair = (1, 1), dilation: int = 1
) -> T:
    return net.relu(net.norm(net.conv(x, name, channels, kernel, stride, dilation), f"{name}.bn"))


def gate_input(mels: Floats) -> Floats:
    """The last second of log mels, (..., frames, bands), relative to its peak."""
    return np.maximum(mels - mels.max((-2, -1), keepdims=True), -16) / 4 + 2


def speech_gate(net: Layers[T], x: T) -> list[T]:
    """The log odds, for every second frame, that someone is speaking."""
    x = _unit(net, x, "stem", 8, (3, 3), (2, 2))
    x = _unit(net, net.fold(x), "fold", 64, (1, 1))
    for dilation in (1, 2, 4, 8, 12):
        x = net.add(x, _unit(net, x, f"time{dilation}", 64, (1, 3), dilation=dilation))
    return [net.norm(net.conv(x, "out", 1), "out.bn")]


def digit_network(net: Layers[T], x: T) -> list[T]:
    """The logit of each phone state, for every second frame. It reads what `gate_input` gives."""
    x = _unit(net, x, "stem", 24, (5, 5), (2, 2))
    x = _unit(net, x, "bands", 32, (3, 3), (2, 1))
    x = _unit(net, net.fold(x), "fold", 160, (1, 1))
    for index, dilation in enumerate((1, 2, 4, 8, 4, 2, 1)):
        x = net.add(x, _unit(net, x, f"time{index}", 160, (1, 3), dilation=dilation))
    return [net.norm(net.conv(x, "out", DIGIT_STATES), "out.bn")]


def speaker_trunk(net: Layers[T], x: T) -> list[T]:
    """A description of the voice for every fourth frame, and the weight that pooling gives to each value."""
    x = _unit(net, x, "stem", 32, (5, 5), (2, 2))
    for index, (channels, stride) in enumerate([(32, (1, 1)), (64, (2, 2)), (64, (2, 1))]):
        x = residual_block(net, x, f"block{index}", channels, stride)
    x = _unit(net, net.fold(x), "fold", 256, (1, 1))
    for dilation in (1, 2):
        x = net.add(x, _unit(net, x, f"time{dilation}", 256, (1, 3), dilation=dilation))
    attention = net.conv(_unit(net, x, "attend", 64, (1, 1)), "weigh", SPEAKER_CHANNELS)
    return [_unit(net, x, "out", SPEAKER_CHANNELS, (1, 1)), net.sigmoid(net.norm(attention, "weigh.bn"))]
