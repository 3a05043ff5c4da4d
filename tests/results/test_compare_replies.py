"""`compare` fails when more replies are faulty, and runs from before those checks still compare."""

import msgspec
import pytest

from collector.data.record import Record
from collector.results.store import RECORDS
from collector.results.stored_run import open_run
from exporters.report.tables import tables
from tests.support.synthetic_runs import Scene, compare_folders, store_run

SOUND = {"finish_reason": "stop", "empty": False, "repetitive": False, "bad_tool_call": False, "bad_json": False}


def run(folder, number, every=0, **fault):
    """Every so many replies have the fault. Without `every`, the records are as an older version wrote them."""
    path = store_run(folder / str(number), Scene(), number) / RECORDS
    if every:
        records = msgspec.json.Decoder(Record).decode_lines(path.read_bytes())
        fields = [SOUND | (fault if index % every == 0 else {}) for index in range(len(records))]
        changed = [msgspec.structs.replace(record, **each) for record, each in zip(records, fields, strict=True)]
        path.write_bytes(msgspec.json.Encoder().encode_lines(changed))
    return path.parent


@pytest.mark.parametrize(
    ("fault", "figure"),
    [
        ({"empty": True}, "degenerate replies"),
        ({"repetitive": True}, "degenerate replies"),
        ({"bad_tool_call": True}, "broken tool call"),
        ({"bad_json": True}, "not the JSON asked for"),
        ({"finish_reason": "length"}, "cut at the length limit"),
    ],
)
def test_a_rise_beyond_chance_is_a_regression(tmp_path, fault, figure):
    before, alike, worse = (run(tmp_path, number, every, **fault) for number, every in enumerate((60, 45, 8)))
    assert not compare_folders(before, alike, 0.05).regressed
    assert not compare_folders(worse, before, 0.05).regressed
    comparison = compare_folders(before, worse, 0.05)
    assert comparison.regressed and figure in comparison.reasons[0]


def test_an_older_run_has_no_figures_rather_than_zeros(tmp_path):
    old, new = run(tmp_path, 0), run(tmp_path, 1, 8, bad_json=True)
    comparison = compare_folders(old, new, 0.05)
    assert not comparison.regressed and "the first has no such figure" in comparison.warnings[-1]
    assert "Replies" not in [table.title for table in tables(open_run(old).summary)]
    [table] = [table for table in tables(open_run(new).summary) if table.title == "Replies"]
    assert table.rows[0][table.headers.index("not JSON")].bad
