import contextlib
import gzip

import numpy as np
import pytest
from astropy.table import Table
from exosift import InputError, _tables
from exosift._tables import columns, read_records, read_text_table
from hypothesis import given, settings
from hypothesis import strategies as st

CLEAN = "time,flux\n1.5,20.25\n2.5,-30.5\n3.5,4000\n"
SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", "  ").replace(".", ","),
    "quoted decimal commas": 'time,flux\n"1,5","20,25"\n"2,5","-30,5"\n"3,5",4000\n',
    "aligned with tabs": "time\tflux\n1.5\t\t20.25\n2.5\t-30.5\n3.5\t\t4000\n",
    "titles": "My star, 2 nights\nExported,2024\n\n" + CLEAN,
    "excel's separator line": "sep=,\n" + CLEAN,
    "comments": "# a, b\n" + CLEAN.replace("\n2.5", "\n# gap\n,\n\n2.5") + "# end",
    "commented headings": "# made by hand\n# " + CLEAN.replace(",", " "),
    "a row of units": CLEAN.replace("flux\n", "flux\nd,e-/s\n"),
    "a row of no units": CLEAN.replace("flux\n", "flux\n-,-\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quotes and case": '"Time (d)", "FLUX"\n"1.5", "20.25"\n"2.5", "-30.5"\n"3.5", "4000"',
    "fortran": "time flux\n1.5D0 2.025D+01\n2.5d0 -3.05D1\n3.5D0 4D3\n",
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, *required):
        (tmp_path / "table.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        path = tmp_path / "table.txt"
        return read_records(path, required) if required else read_text_table(path)

    return write_and_read


@pytest.mark.parametrize("name", SAME)
def test_every_way_of_saving_gives_the_same_columns(read, name):
    table = read(SAME[name])
    assert table.width == 2
    assert table.numbers("time").tolist() == [1.5, 2.5, 3.5]
    assert table.numbers(1).tolist() == [20.25, -30.5, 4000]


@pytest.mark.parametrize(
    "text", ["1.5\n-2.25\n", "angle\n1,5\n-2,25\n", "1,50\n-2,25\n0,05", "1.5 # start\n-2.25"]
)
def test_one_column(read, text):
    table = read(text)
    assert (table.width, table.numbers(0)[:2].tolist()) == (1, [1.5, -2.25])


def test_units_join_the_headings_and_titles_are_notes(read):
    table = read("Model 7b\nwavelength,flux\nnm,Jy\n1.0,2.0\n# air\n")
    assert table.names == ["wavelength (nm)", "flux (Jy)"]
    assert "Model 7b" in table.notes
    assert "# air" in table.notes


def test_missing_cells_are_nan(read):
    table = read("a,b\n,1.5\n#N/A,2.5\n3,n/a\n4,5\n")
    np.testing.assert_array_equal(table.numbers("a"), [np.nan, np.nan, 3, 4])
    np.testing.assert_array_equal(table.numbers("b"), [1.5, 2.5, np.nan, 5])


@pytest.mark.parametrize(
    "text",
    [
        'Jobs\nName;Job;Note\nrun #2;detect;"a; b"\n;;\n# c;detect\nb;eclipse\n',
        '\ufeffsep=,\r\n"Name","Job","Note"\r\nrun #2,detect,"a;\nb",\r\nb, eclipse, n/a',
        '# %ECSV 1.0\nName Job Note\n"run #2"  detect "a; b"\nb\teclipse ""\n',
        "# Name\tJob\tNote\nrun #2\tdetect\ta; b\nb\teclipse\t-\n",
    ],
)
def test_records_of_words(read, text):
    rows = [[(name, " ".join(c.split())) for name, c in row] for row in read(text, "name", "job")]
    assert rows == [
        [("Name", "run #2"), ("Job", "detect"), ("Note", "a; b")],
        [("Name", "b"), ("Job", "eclipse"), ("Note", "")],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,note\na,b\n", "no column named job"),
        ("name,job\n", "no rows"),
        ("name,job\n\na,b,c\n", "line 3 has 3 cells"),
        ('name,job\na,"b\nc,d\n', "quotation mark"),
    ],
)
def test_bad_records_are_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, "name", "job")


def test_wide_rows_may_run_together(read):
    table = read("1.0 2D0 3 4 5 6\n2.0 3D0 3 4-5 6\n3.0 4D0 3 4 5 6\n")
    assert (table.names, table.numbers(1).tolist()) == ([], [2, 3, 4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("time,flux\n", "no rows"),
        ("1,5\n2,5\n", "one number or two"),
        ("a,b\n1,5,2,5\n1.0,2.0\n3.0,4.0\n", "line 2 has 4 cells"),
        ("a b\n1 2\n3\n4 5\n6 7\n", "line 3 has 1 cells"),
        ("about 1.5,2\n2.5,3\n3.5,4\n", "line 1: 'about 1.5' is not a number"),
        ("a,b\n1,2\n#DIV/0!,3\n", "line 3: '#DIV/0!'"),
        ('a,b\n"1,234",2\n"2,345",3\n', "thousands"),
        ("a;b\n1.234,5;2\n", "thousands"),
        ('a,b\n1,2\n3,"4\n5,6\n7,8\n', "line 3: a quotation mark"),
        pytest.param("\n" * 10**5 + "1 " * 10**4, "too short", id="wide below blank"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text).numbers(0)


def test_gzip_and_its_limits(tmp_path, monkeypatch):
    path = tmp_path / "table.csv.gz"
    path.write_bytes(packed := gzip.compress(CLEAN.encode() + b"1,2\n" * 1000))
    assert len(read_text_table(path)) == 1003
    monkeypatch.setattr(_tables.text, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="more than"):
        read_text_table(path)
    path.write_bytes(packed[:20])
    with pytest.raises(InputError, match=r"table\.csv\.gz"):
        read_text_table(path)


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*'12.,;\t\n\n "#a-D(\0\xa0', "1.5", "a,b\n"])).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.txt"
    path.write_text(text)
    with contextlib.suppress(InputError):
        table = read_text_table(path)
        for column in range(table.width):
            assert len(table.line_numbers) == len(table.numbers(column)) == len(table) > 0
    with contextlib.suppress(InputError):
        assert len(set(map(len, read_records(path, ["a"])))) == 1


ODD_ROWS = [
    "",
    "# note",
    "1.5{0}",
    "n/a{0}2",
    '"3.5"{0}4',
    " 1D2 {0} -.5 ",
    "1{0}2 # x",
    "1e{0}2",
    "1{0}2{0}3",
]


@given(
    st.sampled_from([",", ";", "\t", " "]),
    st.dictionaries(st.integers(0, 299), st.sampled_from(ODD_ROWS), max_size=4),
)
def test_a_long_table_reads_as_it_would_line_by_line(tmp_path_factory, delimiter, odd):
    rows = [odd.get(row, f"{row}.25{{0}}{-row}e-3").format(delimiter) for row in range(300)]
    path = tmp_path_factory.getbasetemp() / "long.txt"
    path.write_text("\n".join(["Étoile", f"a{delimiter}b", *rows]), encoding="utf-8")

    def outcome(rows_left_to_python):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(columns, "SAMPLE_LINES", rows_left_to_python)
            try:
                table = read_text_table(path)
                return table.names, table.notes, table.line_numbers, *map(table.numbers, [0, 1])
            except InputError as error:
                return str(error)

    np.testing.assert_equal(outcome(20), outcome(1000))


@given(st.lists(st.floats(), min_size=1, max_size=30))
def test_written_numbers_come_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "numbers.ecsv"
    table = Table({"a": values, "b": values[::-1]}, meta={"name": "Étoile"})
    _tables.write_plain_ecsv({name: table[name].data for name in "ab"}, path, table.meta)
    found = Table.read(path)
    assert found.meta == table.meta
    np.testing.assert_array_equal([found["a"], found["b"]], [values, values[::-1]])


def test_plain_columns_of_any_kind_come_back_from_ecsv(tmp_path):
    words = np.array(["PLD 3×3", 'a "b"', "#1"])
    columns = {
        "n": np.arange(3),
        "word": words,
        "yes": np.arange(3) > 0,
        "x": np.r_[1e-5, np.nan, 2],
    }
    meta = {"inputs": ["a: b\n# 🪐 " * 20], "settings": {"small": 1e-5, "none": None, "on": "yes"}}
    _tables.write_plain_ecsv(columns, tmp_path / "plain.ecsv", meta)
    found = Table.read(tmp_path / "plain.ecsv")
    assert found.meta == meta
    for name, values in columns.items():
        np.testing.assert_array_equal(found[name].data, values, strict=True)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("form", ["{:.3f}", "{:.14g}", "{:.0f}"])
def test_a_long_table_has_the_numbers_that_python_reads(tmp_path, form, end):
    random = np.random.default_rng(0)
    values = random.normal(size=30_000) * 10.0 ** random.integers(-6, 14, 30_000)
    cells = np.array([form.format(value) for value in values]).reshape(-1, 3)
    (tmp_path / "long.csv").write_bytes(end.join(["a,b,c", *map(",".join, cells)]).encode())
    table = _tables.read_text_table(tmp_path / "long.csv")
    np.testing.assert_array_equal([table.numbers(name) for name in "abc"], cells.astype(float).T)


def test_many_pieces_of_text_keep_their_order(read):
    values = np.random.default_rng(0).normal(size=(20_000, 2))
    table = read("\n".join(f"{a!r} {b!r}" for a, b in values.tolist()))
    np.testing.assert_array_equal(table.numbers(1), values[:, 1])
    assert table.line_numbers[-1] == 20_000
