"""Line charts as inline SVG, styled by the page that holds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

_WIDTH, _HEIGHT = 440, 330
_LEFT, _RIGHT, _TOP, _BOTTOM = 54, 426, 10, 284
COLORS = 6  # the page defines classes c0 to c5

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


def chart(title: str, note: str, x: Axis, y: Axis, lines: Sequence[Line], *, diagonal: bool = False) -> str:
    marks = [_grid(x, y)]
    if diagonal:
        marks.append(f'<path class="guide" d="M{_LEFT} {_BOTTOM}L{_RIGHT} {_TOP}"/>')
    legend = []
    for index, line in enumerate(lines):
        style = f"c{index % COLORS}" + (" dashed" if index >= COLORS else "")
        marks.append(f'<g class="series {style}">{_line(line, x, y)}</g>')
        legend.append(f'<li><i class="{style}"></i>{escape(line.name)}</li>')
    return (
        f"<figure><figcaption><h3>{escape(title)}</h3><p>{escape(note)}</p></figcaption>"
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(title)}">'
        f'{"".join(marks)}</svg><ul class="legend">{"".join(legend)}</ul></figure>'
    )


def _grid(x: Axis, y: Axis) -> str:
    marks = []
    for tick, at in zip(x.ticks, x.place(x.ticks, _LEFT, _RIGHT), strict=True):
        marks.append(f'<path class="grid" d="M{at:.1f} {_TOP}V{_BOTTOM}"/>')
        marks.append(f'<text x="{at:.1f}" y="{_BOTTOM + 17}">{tick:g}</text>')
    for tick, at in zip(y.ticks, y.place(y.ticks, _BOTTOM, _TOP), strict=True):
        marks.append(f'<path class="grid" d="M{_LEFT} {at:.1f}H{_RIGHT}"/>')
        marks.append(f'<text class="end" x="{_LEFT - 7}" y="{at + 4:.1f}">{tick:g}</text>')
    marks.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 7}">{escape(x.title)}</text>')
    marks.append(
        f'<text transform="translate(13 {(_TOP + _BOTTOM) / 2}) rotate(-90)">{escape(y.title)}</text>'
    )
    return "".join(marks)


def _line(line: Line, x: Axis, y: Axis) -> str:
    across, down = x.place(line.x, _LEFT, _RIGHT), y.place(line.y, _BOTTOM, _TOP)
    # One point to a pixel keeps the page small however many trials there are.
    points = dict.fromkeys(zip(np.rint(across).astype(int), np.rint(down).astype(int), strict=True))
    dots = (f'<circle cx="{a}" cy="{b}" r="3"/>' for a, b in points if line.dots)
    return f'<polyline points="{" ".join(f"{a},{b}" for a, b in points)}"/>{"".join(dots)}'
