"""The geometry of a line chart, in pixels. report.html draws it as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

probit = np.vectorize(lambda percent: NormalDist().inv_cdf(percent / 100), otypes=[float])


@dataclass(frozen=True)
class Axis:
    """Runs from the first tick to the last. Values beyond them are drawn at the edge."""

    title: str
    ticks: Sequence[float]
    warp: Callable[[NDArray[np.float64]], NDArray[np.float64]] = np.asarray

    def place(self, values: ArrayLike, start: float, end: float) -> NDArray[np.float64]:
        ends = np.array([self.ticks[0], self.ticks[-1]], float)
        return np.interp(self.warp(np.clip(values, *ends)), self.warp(ends), [start, end])


@dataclass(frozen=True)
class Line:
    name: str
    x: ArrayLike
    y: ArrayLike
    dots: bool = False


def ticks_to(top: float) -> list[float]:
    """A few round numbers from zero to at least `top`."""
    top = max(top, 1.0)
    unit = 10 ** np.floor(np.log10(top / 6))
    step = next(float(unit * size) for size in (1, 2, 5, 10) if unit * size * 6 >= top)
    return [step * index for index in range(int(np.ceil(top / step)) + 1)]


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    x: Axis
    y: Axis
    lines: Sequence[Line]
    diagonal: bool = False

    width: ClassVar = 440
    height: ClassVar = 330
    left: ClassVar = 54
    right: ClassVar = 426
    top: ClassVar = 10
    bottom: ClassVar = 284

    def x_ticks(self) -> list[tuple[float, float]]:
        """Each tick's value and position."""
        return list(zip(self.x.ticks, self.x.place(self.x.ticks, self.left, self.right), strict=True))

    def y_ticks(self) -> list[tuple[float, float]]:
        return list(zip(self.y.ticks, self.y.place(self.y.ticks, self.bottom, self.top), strict=True))

    def points(self, line: Line) -> list[tuple[int, int]]:
        """One point to a pixel, which keeps the page small however many trials there are."""
        across = self.x.place(line.x, self.left, self.right)
        down = self.y.place(line.y, self.bottom, self.top)
        return list(dict.fromkeys(zip(np.rint(across).astype(int), np.rint(down).astype(int), strict=True)))
