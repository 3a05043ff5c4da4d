"""The format of recordings, and the rolling files of a state folder."""

import gzip
import json
import resource

import pytest
from msgspec import structs

from collector.base.errors import ConfigError
from collector.data.observation import ProbeFinished, ScrapeFinished, ServerDetected, UsersOpen
from collector.data.record import Record
from collector.data.snapshot import Histogram, Scrape, Snapshot
from collector.history.recording import encode_line, read_recording
from collector.history.rolling import RollingRecording, recording_files
from tests.support.programs import ROOT
from tests.support.recordings import IDENTITY, lines, observations, recording

FAILED_SCRAPE = {"at": 5, "target": "t", "snapshot": None}
SAMPLE = list(observations((1, 1)))


def read(*paths):
    notes = []
    return [entry.observation for entry in read_recording(paths, notes)], notes


@pytest.fixture
def read_bytes(tmp_path):
    def write_and_read(data, name="r.jsonl"):
        (tmp_path / name).write_bytes(data)
        return read(tmp_path / name)

    return write_and_read


@pytest.mark.parametrize(
    "save",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
    ],
    ids=["as written", "byte-order mark", "CRLF", "blank lines", "no last newline"],
)
def test_what_was_written_is_read(read_bytes, save):
    assert read_bytes(save(recording(SAMPLE))) == (SAMPLE, [])


def test_a_line_has_no_text_and_no_default():
    texts = dict.fromkeys(("prompt", "reply", "error"), "private")
    record = Record(started_at=1, mode="plain", outcome="invalid", duration_seconds=2, **texts)
    line = json.loads(encode_line(ProbeFinished("t", 3, "p", record), 3, starts_file=True))
    kept = {"started_at": 1, "mode": "plain", "outcome": "invalid", "duration_seconds": 2}
    assert line == {"at": 3, "target": "t", "format": 3, "probe": "p", "record": kept}


def test_groups_answers_and_open_requests_are_kept(read_bytes):
    written = [
        ServerDetected("t", 0, structs.replace(IDENTITY, group="h100")),
        ScrapeFinished("t", Scrape(1, 0, None, "the server did not answer")),
        ScrapeFinished("t", Scrape(2, 0, Snapshot(prompts_counted_on_arrival=True))),
        ScrapeFinished("t", Scrape(3, 0, None, "the scrape failed", answered=True)),
        UsersOpen("t", 4, 0),
        UsersOpen("t", 5, 9000),
    ]
    assert read_bytes(recording(written)) == (written, [])


def test_an_older_failed_scrape_is_unanswered_only_once_its_page_has_been_read(tmp_path):
    (tmp_path / "a").write_bytes(lines(FAILED_SCRAPE | {"format": 1}, FAILED_SCRAPE | {"snapshot": {}}))
    (tmp_path / "b").write_bytes(lines(FAILED_SCRAPE | {"format": 2}, FAILED_SCRAPE | {"target": "other"}))
    found, _ = read(tmp_path / "a", tmp_path / "b")
    assert [each.scrape.answered for each in found if each.scrape.snapshot is None] == [True, False, True]


@pytest.mark.parametrize(
    "name",
    [
        "state-format-1/recording-00000001.jsonl.gz",
        "recording-format-2/users.jsonl",
        "recording-format-3/outage.jsonl",
    ],
)
def test_every_format_opens_whole(name):
    path = ROOT / "tests/history" / name
    found, notes = read(path)
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert (len(found), notes) == (data.count(b"\n"), [])


def test_the_stored_recording_of_format_3_keeps_its_meaning():
    found, _ = read(ROOT / "tests/history/recording-format-3/outage.jsonl")
    scrapes = [each.scrape for each in found if isinstance(each, ScrapeFinished)]
    assert found[0].identity.group == "h100"
    assert found[1].record.grouped_by_server
    assert [each.longest_context_tokens for each in found if isinstance(each, UsersOpen)] == [1200, 1450, 0]
    assert [each.answered for each in scrapes if each.snapshot is None] == [True] + [False] * 10


def test_a_line_has_no_buckets():
    snapshot = Snapshot(histograms={"queue": Histogram(2, 3, ((1, 1),))})
    line = json.loads(encode_line(ScrapeFinished("t", Scrape(3, 0.1, snapshot)), 3, starts_file=False))
    assert line == {"at": 3, "target": "t", "snapshot": {"histograms": {"queue": {"count": 2, "sum": 3}}}}


@pytest.mark.parametrize(
    ("kind", "snapshot", "expected"),
    [
        ("tgi", {}, True),
        ("vllm", {}, False),
        ("unheard-of", {}, False),
        ("tgi", {"prompts_counted_on_arrival": False}, False),
    ],
)
def test_the_profile_says_when_prompts_are_counted_unless_the_line_does(read_bytes, kind, snapshot, expected):
    data = lines({"at": 0, "target": "t", "server": {"kind": kind}}, {"at": 1, "target": "t", "snapshot": snapshot})
    found, _ = read_bytes(data)
    assert found[1].scrape.snapshot.prompts_counted_on_arrival is expected


@pytest.mark.parametrize(
    ("second_line", "words"),
    [
        (b'{"at": 6, "targ\n', "is not one JSON object"),
        (b"\xff\xfe\n", "is not UTF-8 text"),
        (b"[1]\n", "Expected `object`"),
        (lines({"at": "noon", "target": "t", "snapshot": None}), r"\$\.at"),
        (lines({"at": 6, "target": "t"}), "exactly one of"),
        (lines(FAILED_SCRAPE | {"open": {"longest_context_tokens": 0}}), "exactly one of"),
        (lines({"at": 6, "target": "t", "open": {"longest_context_tokens": -1}}), "longest_context_tokens"),
        (lines({"at": 6, "target": "t", "record": {}}), "missing required field"),
        (lines(FAILED_SCRAPE | {"at": 2}), "goes back by 3.0 s"),
        (lines(FAILED_SCRAPE | {"at": 1.8e12}), "time in seconds"),
        (lines(FAILED_SCRAPE | {"format": 4}), "upgrade tokenpulse"),
        (lines({"format": 4, "at": [1, 2]}), "upgrade tokenpulse"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named(read_bytes, second_line, words):
    with pytest.raises(ConfigError, match=rf"r\.jsonl:2: .*{words}"):
        read_bytes(lines(FAILED_SCRAPE) + second_line)


def test_a_tiny_disorder_is_tolerated(read_bytes):
    found, _ = read_bytes(lines(FAILED_SCRAPE, FAILED_SCRAPE | {"at": 4.9}))
    assert [each.scrape.at for each in found] == [5, 4.9]


def test_a_last_line_that_is_cut_off_gets_a_note(read_bytes):
    found, [note] = read_bytes(recording(SAMPLE)[:-20])
    assert found == SAMPLE[:-1]
    assert f"r.jsonl:{len(SAMPLE)}: the last line is cut off" in note


def test_gzip_data_that_is_cut_off_gets_a_note(read_bytes):
    found, [note] = read_bytes(gzip.compress(recording(SAMPLE))[:-40], "r.jsonl.gz")
    assert 0 < len(found) < len(SAMPLE)
    assert found == SAMPLE[: len(found)]
    assert "cut off" in note


def test_a_name_that_promises_gzip_must_keep_the_promise(read_bytes):
    with pytest.raises(ConfigError, match="is not valid gzip data"):
        read_bytes(recording(SAMPLE), "r.jsonl.gz")


def test_the_rolling_files_stay_within_their_bound_and_each_stands_alone(tmp_path):
    rolling = RollingRecording(tmp_path, most_bytes=32_000)
    history = list(observations((120, 1)))
    for observation in history:
        rolling.append(observation, IDENTITY)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 32_000
    files = recording_files(tmp_path)
    assert [path.suffix for path in files] == [".gz"] * (len(files) - 1) + [".jsonl"]
    for path in files:
        assert read(path)[0][0].identity == IDENTITY
    kept = [each for each in read(*files)[0] if not isinstance(each, ServerDetected)]
    assert 50 < len(kept) < len(history) - 1
    assert kept == history[-len(kept) :]


def test_a_new_process_compresses_what_a_killed_one_left(tmp_path):
    for observation in SAMPLE[1:3]:
        RollingRecording(tmp_path).append(observation, None)
    assert recording_files(tmp_path) == [
        tmp_path / "recording-00000001.jsonl.gz",
        tmp_path / "recording-00000002.jsonl",
    ]
    assert read(*recording_files(tmp_path)) == (SAMPLE[1:3], [])


def test_a_late_observation_is_written_in_time_order(tmp_path):
    rolling = RollingRecording(tmp_path)
    for at in (50, 20):
        rolling.append(structs.replace(SAMPLE[1], at=at), None)
    assert [each.at for each in read(*recording_files(tmp_path))[0]] == [50, 50]


def test_a_write_that_fails_midway_leaves_no_broken_line(tmp_path):
    rolling = RollingRecording(tmp_path)
    rolling.append(SAMPLE[0], IDENTITY)
    [path] = recording_files(tmp_path)
    usual_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 30, usual_limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            rolling.append(SAMPLE[1], IDENTITY)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual_limits)
    rolling.append(SAMPLE[2], IDENTITY)
    assert read(path) == ([SAMPLE[0], SAMPLE[2]], [])
