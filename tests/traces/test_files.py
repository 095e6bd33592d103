"""Files as people, Windows and spreadsheets save them."""

import csv
import io
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgestack_core.api.judge_input import apply_changes
from judgestack_core.domain.times import parse_moment
from judgestack_core.errors import JudgestackError
from judgestack_core.files.labels import read_labels
from judgestack_core.files.traces import read_traces

TRACES = [
    {"id": "a", "input": "Café, please;\nthanks", "output": 'He said "no"'},
    {"id": "b", "input": "q", "output": "r"},
]
CSV = 'id,input,output\na,"Café, please;\nthanks","He said ""no"""\nb,q,r\n'
LINES = "".join(json.dumps(each) + "\n" for each in TRACES)


def read(text):
    return list(read_traces(io.BytesIO(text if isinstance(text, bytes) else text.encode())))


def separated_by(delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([TRACES[0].keys(), *(each.values() for each in TRACES)])
    return text.getvalue()


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes about the input"])
    sheet = book.create_sheet("Traces")
    for row in (["Support traces"], [], ["ID", "Input", "Output"], *(list(each.values()) for each in TRACES), []):
        sheet.append(row)
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        *(CSV, "\ufeff" + CSV, CSV + "\n,,\n", CSV.replace("id,input,output", "ID, Input ,OUTPUT")),
        *(
            f"Support traces, March\n\n{CSV}",
            f"Output\n{CSV}",
            "sep=;\n" + separated_by(";"),
            separated_by("\t"),
            separated_by("|"),
        ),
        *(
            LINES,
            "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
            json.dumps(TRACES, indent=2),
            json.dumps({"traces": TRACES}),
        ),
        "\n".join(json.dumps(each, indent=2) for each in TRACES),
        *(CSV.encode(encoding) for encoding in ("cp1252", "utf-16", "utf-16-le", "utf-16-be")),
        separated_by("\t").encode("utf-16"),
        pytest.param(CSV.replace("output\n", "output\n" + "\n" * 100_000).encode("cp1252"), id="accent far down"),
        pytest.param(workbook(), id="workbook"),
    ],
)
def test_every_way_of_saving_gives_the_same_traces(text):
    assert [row.fields for row in read(text)] == TRACES


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-25 14:30",
        "25/03/2024 14:30",
        "3/25/2024 2:30 PM",
        "25.03.2024 14:30",
        "March 25, 2024 14:30",
        "2024/03/25 15:30+01:00",
        "1711377000000",
    ],
)
def test_dates_are_read_however_they_are_spelt(written):
    assert parse_moment(read(f'input,timestamp\nq,"{written}"')[0].fields["timestamp"]) == 1711377000


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("input,timestamp\nq,01/02/2024", "could be more than one date"),
        ("input,timestamp\nq,March 2024", "could be more than one date"),
        ("input,timestamp\nq,45376.6", "is not a date"),
        ("input,output\nq,yes, it is", "3 values for 2 columns"),
        ('input,output\nq,"never closed\nq,r', "check its quotes"),
        ("input,Input\nq,r", "twice"),
        ("foo,bar\n1,2", "the columns are ['foo', 'bar']"),
        (f"```csv\n{CSV}```", "Markdown fence"),
        (f"// exported\n{LINES}", "a comment"),
        (b"PK\x03\x04 but no workbook", "not an .xlsx workbook"),
        ('[{"input": "q"}, {', "not valid JSON after item 1"),
    ],
)
def test_what_cannot_be_read_for_sure_says_why(text, named):
    try:
        problem = read(text)[0].problem
    except JudgestackError as error:
        problem = error.message
    assert named in problem


def test_labels_take_a_decimal_comma_and_other_column_names():
    spec = apply_changes(None, {"name": "n", "prompt": "p", "score_max": 5000})
    rows = list(
        read_labels(io.BytesIO(b"Trace ID;Score;Labeled by\n007;4,5;ada\nb;1,234;\nc;4.5E+02;\n"), spec.verdict_type)
    )
    assert rows[0].fields == {"trace_id": "007", "value": 4.5, "labelled_by": "ada"}
    assert "1,234" in rows[1].problem
    assert rows[2].fields["value"] == 450


@given(
    st.lists(
        st.sampled_from([*',;\t"\r\n{}[]:1 \0é', "input", "timestamp", "observations", '"traces"', "null"]), max_size=25
    ).map("".join)
)
def test_no_file_raises_anything_but_our_own_error(text):
    try:
        rows = read(text)
    except JudgestackError:
        return
    assert all(row.problem or row.fields["id"] for row in rows)
