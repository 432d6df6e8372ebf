"""Adds a phone stream for another language, from transcribed speech and a pronunciation lexicon."""

import re
import shutil
import tempfile
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadpoolctl import threadpool_limits

from ...models.acoustics import Acoustics
from ...models.calibration import read_calibrations, write_calibrations
from ...models.errors import CallprintError
from ...models.lexicon import Lexicon
from ...models.shipped import load_arrays, save_arrays
from ..evaluation.manifest import Row
from ..frontend.blocks import load_gate
from ..systems.phonetic import stream_names
from .corpus import Corpus
from .monophones import train_monophones, transcribed_utterances
from .sessions import simulated_sessions
from .streams import background, fuse_streams

MAX_LEXICON_BYTES, MAX_PHONES = 64 << 20, 200
_LEAST_SPEAKERS = 4
_SEPARATORS = re.compile(r"[\t,;|]")
_PROBABILITY = re.compile(r"\d*\.\d+")
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def read_pronunciations(path: Path) -> dict[str, list[str]]:
    """Each line is a word and its phones. A word's first pronunciation is the one used."""
    if path.stat().st_size > MAX_LEXICON_BYTES:
        raise CallprintError(f"{path}: larger than the limit of {MAX_LEXICON_BYTES >> 20} MB")
    try:
        text = unicodedata.normalize("NFC", path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise CallprintError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    pronunciations: dict[str, list[str]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        entry = "" if line.startswith(";;;") else line.partition("#")[0].replace('"', " ")
        columns = [column.split() for column in _SEPARATORS.split(entry) if column.strip()]
        if any(len(column) > 1 for column in columns[1:-1]):
            raise CallprintError(
                f"{path}, line {number}: a column follows the phones; keep only word and phones"
            )
        cells = [cell for column in columns for cell in column]
        if phones := [cell for cell in cells[1:] if not _PROBABILITY.fullmatch(cell)]:
            pronunciations.setdefault(_folded(cells[0]), phones)
    if not pronunciations:
        raise CallprintError(f"{path}: no line has a word followed by its phones, with spaces between them")
    return pronunciations


def prepared(rows: Sequence[Row], pronunciations: dict[str, list[str]]) -> tuple[list[Row], Lexicon]:
    """The rows, keeping the transcripts that the lexicon covers, and a lexicon of just their words.

    Words are respelled in Latin letters, since the aligner splits text by the rules of English.
    """
    transcripts = [_words(row.text or "") for row in rows]
    covered = [words if all(word in pronunciations for word in words) else [] for words in transcripts]
    if len({row.speaker for row, words in zip(rows, covered, strict=True) if words}) < _LEAST_SPEAKERS:
        missing = [word for words in transcripts for word in words if word not in pronunciations]
        raise CallprintError(
            f"a stream needs at least {_LEAST_SPEAKERS} speakers with a `text` that the lexicon covers"
            + (f"; it lacks {missing[0]!r}, for one" if missing else "")
        )
    lexicon = Lexicon.of({_latin(word): pronunciations[word] for words in covered for word in words})
    if len(lexicon.phones) - 1 > MAX_PHONES:
        raise CallprintError(
            f"the lexicon has {len(lexicon.phones) - 1} phones, over the limit of {MAX_PHONES}; "
            "put spaces between a word's phones"
        )
    texts = (" ".join(map(_latin, words)) or None for words in covered)
    return [replace(row, text=text) for row, text in zip(rows, texts, strict=True)], lexicon


def add_stream(
    name: str, rows: Sequence[Row], noises: Sequence[Path], lexicon: Lexicon, weights: Path, out: Path
) -> list[str]:
    """Writes `weights` with the stream to `out`, which changes only at the end. Gives all the streams."""
    if not re.fullmatch(r"[a-z0-9-]{1,40}", name):
        raise CallprintError("a stream's name is 1 to 40 lower-case letters, digits or hyphens")
    if not shutil.which("sox"):
        raise CallprintError("training needs SoX with its AMR codec (Debian: sox and libsox-fmt-base)")
    names, gate = list(dict.fromkeys([*stream_names(weights), name])), load_gate(weights)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch, threadpool_limits(1, "blas"):
        folder, corpus = Path(scratch, "weights"), Corpus(rows, noises)
        folder.mkdir()
        for file in filter(Path.is_file, weights.iterdir()):
            shutil.copyfile(file, folder / file.name)
        acoustics = train_monophones(transcribed_utterances(corpus, lexicon, gate), len(lexicon.phones))
        sessions = simulated_sessions(corpus, Acoustics.of(load_arrays(weights, "acoustics")), gate)
        save_arrays(folder, f"stream-{name}", acoustics.arrays() | background(sessions, acoustics))
        fuse_streams(sessions, names, folder)
        outdated = ("phonetic", "fusion")
        kept = [c for c in read_calibrations(folder) if not any(s.startswith(outdated) for s in c.systems)]
        write_calibrations(folder, kept)
        shutil.copytree(folder, out, dirs_exist_ok=True)
    return names


def _folded(word: str) -> str:
    return unicodedata.normalize("NFC", word.lower()).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _words(text: str) -> list[str]:
    punctuation = "".join(char for char in set(text) if unicodedata.category(char).startswith("P"))
    return [_folded(bare) for word in text.split() if (bare := word.strip(punctuation))]


def _latin(word: str) -> str:
    return word.encode().hex().translate(_LETTERS)
