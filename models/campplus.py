"""The CAM++ speaker network (Wang et al., 2023) up to its pooling, and the filterbanks that it reads."""

from functools import partial

import numpy as np

from .graph import MaskingLayers, T, residual_block
from .spectra import Floats, Mask, centred, mel_bank, povey, powers, windows

BANDS = 80
_WINDOW = povey(400)
_BANK = mel_bank(BANDS, 20, 8000, 16000, 257)


def filterbanks(signal: Floats, wanted: Mask | slice = slice(None)) -> Floats:
    """Kaldi's log mel filterbanks of 16 kHz samples in -1..1, for the frames wanted."""
    every = windows(signal, 400, 160)
    frames = centred(every[wanted])
    frames -= 0.97 * np.concatenate([frames[:, :1], frames[:, :-1]], 1)
    # BLAS rounds differently for another number of rows, and bfloat16 would magnify that.
    spectra = np.zeros((len(every), len(_BANK)), np.float32)
    spectra[wanted] = powers(frames * _WINDOW, 512)
    return np.log(np.maximum((spectra @ _BANK)[wanted], np.finfo(np.float32).eps))


def campplus_trunk(net: MaskingLayers[T], x: T) -> list[T]:
    """512 values for every second frame. Their mean and deviation feed `xvector.dense`."""

    def activate(x: T, name: str) -> T:
        return net.relu(net.norm(x, f"xvector.{name}.batchnorm"))

    def gate(layer: str, context: T) -> T:
        hidden = net.relu(net.conv(context, f"{layer}.linear1", 64))
        return net.sigmoid(net.conv(hidden, f"{layer}.linear2", 32))

    x = net.relu(net.norm(net.conv(x, "head.conv1", 32, (3, 3)), "head.bn1"))
    for layer in ("head.layer1", "head.layer2"):
        x = residual_block(net, residual_block(net, x, f"{layer}.0", 32, (2, 1)), f"{layer}.1", 32)
    x = net.relu(net.norm(net.conv(x, "head.conv2", 32, (3, 3), (2, 1)), "head.bn2"))
    x = activate(net.conv(net.fold(x), "xvector.tdnn.linear", 128, (1, 5), (1, 2)), "tdnn.nonlinear")
    for block, (depth, dilation, channels) in enumerate([(12, 1, 256), (24, 2, 512), (16, 2, 512)], 1):
        for index in range(1, depth + 1):
            name = f"block{block}.tdnnd{index}"
            narrow = net.conv(activate(x, f"{name}.nonlinear1"), f"xvector.{name}.linear1", 128)
            narrow = activate(narrow, f"{name}.nonlinear2")
            layer = f"xvector.{name}.cam_layer"
            local = net.conv(narrow, f"{layer}.linear_local", 32, (1, 3), dilation=dilation)
            x = net.join([x, net.mask(local, narrow, 100, partial(gate, layer))])
        x = net.conv(activate(x, f"transit{block}.nonlinear"), f"xvector.transit{block}.linear", channels)
    return [activate(x, "out_nonlinear")]
