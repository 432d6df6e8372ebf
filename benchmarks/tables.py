"""Prints a benchmark's figures as Markdown."""

from collections.abc import Iterable, Sequence


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = (" | ".join(map(str, ("", *row, ""))).strip() for row in (header, ["---"] * len(header), *rows))
    print(f"\n### {title}\n", *lines, sep="\n", flush=True)
