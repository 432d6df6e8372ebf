"""Runs a network of `models.networks` in PyTorch, and the loop that trains it."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from ...models.graph import Pair

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_CHECKPOINT_STEPS = 500


class TorchLayers(nn.Module):
    """Creates each layer when the network first asks for it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleDict()

    def layer(self, name: str, create: Callable[[], nn.Module]) -> nn.Module:
        key = name.replace(".", "/")
        if key not in self.layers:
            self.layers[key] = create().to(DEVICE)
        return self.layers[key]

    def conv(
        self,
        x: Tensor,
        name: str,
        channels: int,
        kernel: Pair = (1, 1),
        stride: Pair = (1, 1),
        dilation: int = 1,
    ) -> Tensor:
        # The filters are kept as a matrix, which is what the Muon optimizer works on.
        matrix = self.layer(name, lambda: nn.Linear(x.shape[1] * math.prod(kernel), channels, bias=False))
        filters = matrix.get_parameter("weight").view(channels, -1, *kernel)
        padding = (kernel[0] // 2, kernel[1] // 2 * dilation)
        y = nn.functional.conv2d(x, filters, None, stride, padding, (1, dilation))
        return y.contiguous(memory_format=torch.channels_last)

    def norm(self, x: Tensor, name: str) -> Tensor:
        return self.layer(name, lambda: nn.BatchNorm2d(x.shape[1]))(x)

    def relu(self, x: Tensor) -> Tensor:
        return x.relu()

    def sigmoid(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a + b

    def fold(self, x: Tensor) -> Tensor:
        return x.flatten(1, 2).unsqueeze(2)

    def weights(self) -> dict[str, np.ndarray]:
        """Kernels at half precision, which halves the wheel; statistics in full."""
        return {
            name.replace("/", "."): value.cpu().numpy().astype(np.float16 if value.ndim == 2 else np.float32)
            for name, value in self.layers.state_dict().items()
            if value.ndim and not name.startswith("classes")
        }


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalized momentum. PyTorch's own needs bfloat16, which many processors lack."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            ahead = matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.1), 0.9)
            tall = ahead.shape[0] > ahead.shape[1]
            wide = (ahead.T if tall else ahead) / (ahead.norm() + 1e-7)
            for _ in range(5):  # Newton-Schulz, with the coefficients of Jordan et al. (2024)
                gram = wide @ wide.T
                wide = wide.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445)
            matrix.mul_(1 - 0.1 * group["lr"])
            matrix.sub_(wide.T if tall else wide, alpha=0.2 * group["lr"] * math.sqrt(max(matrix.shape)))


def fit(net: TorchLayers, loss: Callable[[float], Tensor], steps: int, checkpoint: Path, label: str) -> None:
    """Minimize loss(progress), going on from the checkpoint if there is one."""
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    loss(0)
    filters = [
        p for name, p in net.layers.named_parameters() if p.ndim == 2 and not name.startswith("classes")
    ]
    rest = [p for p in net.parameters() if not any(p is other for other in filters)]
    optimizers = [
        Muon(filters, {}),
        torch.optim.AdamW(rest, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]
    parts, done = [net, *optimizers], 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint, DEVICE)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
        torch.manual_seed(done)
    bar = tqdm(range(done, steps), label, steps, initial=done, disable=None)
    for step in bar:
        net.zero_grad()
        value = loss(step / steps)
        value.backward()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 3e-3 * min((step + 1) / (0.02 * steps), 1 - step / steps)
            optimizer.step()
        if (step + 1) % _CHECKPOINT_STEPS == 0:
            bar.set_postfix(loss=f"{value.item():.3f}")
            partial = checkpoint.with_suffix(".partial")
            torch.save((step + 1, *(part.state_dict() for part in parts)), partial)
            partial.replace(checkpoint)
