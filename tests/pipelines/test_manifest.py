from dataclasses import replace

import pytest

from callprint.pipelines.evaluation import manifest
from callprint.pipelines.evaluation.manifest import ManifestError, Row, read_manifest

CLEAN = 'audio,speaker,role,gender,channel,name\na/1.wav,007,enroll,F,2,"Zoë, A."\nb.wav,bob,test,M,,\n'


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "list.csv", **options)

    return read


def test_rows_hold_what_the_manifest_says(read, tmp_path):
    assert read(CLEAN) == [
        Row(2, "a/1.wav", tmp_path / "a/1.wav", "007", "enroll", "F", channel=2, name="Zoë, A."),
        Row(3, "b.wav", tmp_path / "b.wav", "bob", "test", "M"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("ë;", "ë,"),
        CLEAN.replace(",", "\t").replace("ë\t", "ë,"),
        CLEAN.replace(",", ", ").replace("ë, ", "ë,"),
        "Enrolled audio, March\n\n" + CLEAN,
        "Audio\n\n" + CLEAN,
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        "sep=,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("audio,speaker", '"AUDIO", Speaker ').replace("enroll,F,2", "Enroll,female,2.0"),
        CLEAN.replace("M,,\n", "M"),
        CLEAN.replace("b.wav", CLEAN.splitlines()[0] + "\nb.wav"),
    ],
)
def test_a_manifest_as_people_save_it_reads_like_a_clean_one(read, text):
    assert [replace(row, line=0) for row in read(text)] == [replace(row, line=0) for row in read(CLEAN)]


def test_paths_may_be_absolute_or_from_windows(read, tmp_path):
    first, second = read(f"audio\n{tmp_path / 'x' / 'a.wav'}\ncalls\\b c.wav\n")
    assert first.path == tmp_path / "x" / "a.wav"
    assert (second.audio, second.path) == ("calls\\b c.wav", tmp_path / "calls" / "b c.wav")


def test_lines_are_counted_as_an_editor_counts_them(read):
    rows = read('Title\n\naudio,text\na.wav,"two\nlines"\n\nb.wav,\n')
    assert [(row.line, row.text) for row in rows] == [(4, "two\nlines"), (7, None)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header row"),
        ("file,speaker\na.wav,alice\n", "column named audio"),
        ("audio,speaker\n", "lists no recordings"),
        ("audio,speaker,Speaker\na.wav,x,y\n", "column speaker appears twice"),
        ("audio,speaker,chanel\na.wav,x,2\n", "did you mean channel"),
        ("audio,speaker\n,alice\n", "line 2: names no audio"),
        ("audio,speaker\na.wav,alice\nTotal,\n", "line 3: 'Total' is not an audio file"),
        ("audio,speaker\na.wav,alice\nb.wav,Alice\n", "line 3: speaker 'Alice' is spelled 'alice' above"),
        ("audio,role\na.wav,train\n", "line 2: role is 'train'"),
        ("audio,gender\na.wav,2\n", "line 2: gender is '2'"),
        ("audio,channel\na.wav,0\n", "line 2: channel is '0'"),
        ("audio,name,consent\na.wav,Smith, A.,yes\n", "line 2: more cells"),
        ('audio,text\na.wav,"open\nb.wav,x\n', "line 2: a quotation mark"),
    ],
)
def test_errors_name_the_line_and_the_cause(read, text, cause):
    with pytest.raises(ManifestError, match=cause):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_with_the_remedy(read, encoding):
    with pytest.raises(ManifestError, match="save it as CSV UTF-8"):
        read(CLEAN, encoding)


def test_bad_rows_can_be_listed_without_stopping(read):
    errors = []
    rows = read("audio,channel\na.wav,left\nb.wav,1\n,2\n", on_bad_row=errors.append)
    assert [row.audio for row in rows] == ["b.wav"]
    assert [str(error).split(", ")[1][:6] for error in errors] == ["line 2", "line 4"]


def test_a_missing_or_oversized_manifest(read, tmp_path, monkeypatch):
    with pytest.raises(ManifestError, match="No such file"):
        read_manifest(tmp_path / "gone.csv")
    monkeypatch.setattr(manifest, "MAX_BYTES", 20)
    with pytest.raises(ManifestError, match="larger than the limit"):
        read(CLEAN)


def test_the_development_set(speech):
    rows = read_manifest(speech / "dev.csv")
    assert sum(row.role == "test" for row in rows) == 427
    assert len({row.speaker for row in rows if row.role == "enroll"}) == 59
    assert all(row.path.is_file() for row in rows)
