"""Manifests: tables that list recordings, with who speaks in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path

from ...models.errors import CallprintError

MAX_BYTES = 256 << 20
_HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"
_ROLES = {"enroll": "enroll", "enrol": "enroll", "test": "test", "traffic": "traffic"}
_GENDERS = {"f": "F", "female": "F", "m": "M", "male": "M", "x": None, "other": None, "unknown": None}


class ManifestError(CallprintError):
    """A manifest, or one row of it, that cannot be understood."""


@dataclass(frozen=True)
class Row:
    """One recording. `audio` is as the manifest spells it, and `path` is where that leads."""

    line: int
    audio: str
    path: Path
    speaker: str | None = None
    role: str | None = None
    gender: str | None = None
    condition: str | None = None
    session: str | None = None
    text: str | None = None
    consent: str | None = None
    name: str | None = None
    number: str | None = None
    channel: int | None = None


_COLUMNS = {field.name for field in fields(Row)} - {"line", "path"}


def read_manifest(path: Path, on_bad_row: Callable[[ManifestError], None] | None = None) -> list[Row]:
    """A bad row raises, unless `on_bad_row` is there to take its error. No audio is opened."""
    records = _records(path)
    line, titles = next(records)
    header = [title.lower() for title in titles]
    for column in header:
        if column in _COLUMNS and header.count(column) > 1:
            raise ManifestError(f"{path}, line {line}: the column {column} appears twice")
        if meant := get_close_matches(column, _COLUMNS.difference(header), n=1, cutoff=0.8):
            raise ManifestError(f"{path}, line {line}: unknown column {column!r}; did you mean {meant[0]}?")
    rows: list[Row] = []
    spellings: dict[str, str] = {}
    bad_rows = 0
    for line, cells in records:
        if cells == titles:  # two manifests joined end to end
            continue
        try:
            row = _row(path.parent, line, header, cells)
            if row.speaker and row.speaker != (
                first := spellings.setdefault(row.speaker.lower(), row.speaker)
            ):
                raise ValueError(f"speaker {row.speaker!r} is spelled {first!r} above; use one spelling")
            rows.append(row)
        except ValueError as cause:
            error = ManifestError(f"{path}, line {line}: {cause}")
            if on_bad_row is None:
                raise error from None
            on_bad_row(error)
            bad_rows += 1
    if not rows and not bad_rows:
        raise ManifestError(f"{path}: lists no recordings under its header")
    return rows


def _records(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The header, then every row that is not empty, each with the line it starts on."""
    lines = io.StringIO(_text(path), newline="").readlines()
    start, separator = _find_header(path, lines)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ManifestError(f"{path}, line {line}: a quotation mark is out of place ({error})") from None


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ManifestError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB; split it")
        return path.read_bytes().decode("utf-8-sig")
    except OSError as error:
        raise ManifestError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ManifestError(f"{path}: not UTF-8 text; save it as CSV UTF-8") from None


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The line and separator that give the most known columns, so that a title is not taken for it."""
    known: dict[tuple[int, str], int] = {}
    for index, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for separator in _SEPARATORS:
            titles = {cell.strip().strip('"').strip().lower() for cell in line.split(separator)}
            if "audio" in titles:
                known[index, separator] = len(titles & _COLUMNS)
    if not known:
        raise ManifestError(f"{path}: found no header row with a column named audio")
    return max(known, key=known.__getitem__)


def _row(folder: Path, line: int, header: list[str], cells: list[str]) -> Row:
    if any(cells[len(header) :]):
        raise ValueError("more cells than the header has; put quotes around text that holds the separator")
    values = {
        column: cell for column, cell in zip(header, cells, strict=False) if cell and column in _COLUMNS
    }
    audio = values.pop("audio", "")
    if not audio or "\0" in audio:
        raise ValueError("names no audio file")
    path = folder / audio.replace("\\", "/")
    if not path.suffix and not path.exists():  # such as a row of totals
        raise ValueError(f"{audio!r} is not an audio file")
    values = {column: cell.replace("\N{NO-BREAK SPACE}", " ") for column, cell in values.items()}
    role = _choice("role", values.pop("role", None), _ROLES)
    gender = _choice("gender", values.pop("gender", None), _GENDERS)
    channel = _channel(values.pop("channel", None))
    if "condition" in values:
        values["condition"] = values["condition"].lower()
    return Row(line, audio, path, role=role, gender=gender, channel=channel, **values)


def _choice(column: str, cell: str | None, choices: dict[str, str] | dict[str, str | None]) -> str | None:
    if cell is None:
        return None
    if cell.lower() not in choices:
        raise ValueError(f"{column} is {cell!r}; it must be empty or one of {', '.join(choices)}")
    return choices[cell.lower()]


def _channel(cell: str | None) -> int | None:
    if cell is None:
        return None
    if not (whole := re.fullmatch(r"0*([1-9][0-9]?)([.,]0+)?", cell)):
        raise ValueError(f"channel is {cell!r}; it must be a number, counting from 1")
    return int(whole[1])
