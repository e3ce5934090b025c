"""Seeded random tables, saved in random dialects, and random damage to them."""

import csv
import io
import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from clients.tables import Needs
from fedmethods.errors import InputError

NAMES = ["dose", "Größe", "heart rate", "x_1", "a,b", 'say "when"', "m;n", "débit"]
LEVELS = ["east", "Zürich", "day care", "a, b", "x;y", 'the "other"', "NA"]
STAMPS = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"]
STAMPS += ["%d/%m/%Y %H:%M", "%d %b %Y %H:%M", "%Y/%m/%d %H:%M"]
NASTY = ["", " ", "NA", "1e999", "-inf", "nan", "007", "1,5", "1.234", "<0.5", "Total", "# x", "\0"]
NASTY += ['"', "a\nb", "a;b\tc", "dose", "9" * 400, "1e300", "１２", "2024-01-31", "yes", "12 kg"]


def random_table(rng):
    """Return the true columns: numbers with blanks, levels, and times that pass a 12th."""
    rows = rng.choice([15, 40, 130])
    start = datetime(2024, rng.randint(1, 12), 11, tzinfo=UTC)
    table = {"time": [start + timedelta(minutes=305 * row) for row in range(rows)]}
    first, *others = rng.sample(NAMES, rng.randint(2, 5))
    for name in others:
        size, digits = 10 ** rng.randint(-1, 6), rng.randint(1, 5)
        numbers = [round(rng.gauss(0, size), digits) for _ in range(rows)]
        table[name] = [None if rng.random() < 0.1 else number for number in numbers]
    levels = rng.sample(LEVELS, 3)
    table[first] = [levels[row % 3] for row in range(rows)]
    return table


def saved(table, rng):
    separator, decimal = rng.choice([",", ";", "\t", "|"]), rng.choice(".,")
    group = rng.choice(["", "", " ", "'", "," if decimal == "." else "."])
    blank, stamp = rng.choice(["", "NA", "n/a", "#N/A"]), rng.choice(STAMPS)

    def spell(cell):
        if isinstance(cell, float):
            digits = f"{cell:,.5f}".rstrip("0").rstrip(".")
            return digits.translate({ord(","): group, ord("."): decimal})
        return cell.strftime(stamp) if isinstance(cell, datetime) else cell or blank

    names = rng.sample(list(table), len(table))
    rows = [[spell(cell) for cell in row] for row in zip(*map(table.get, names), strict=True)]
    for _ in range(rng.randint(0, 2)):
        rows.insert(rng.randint(0, len(rows)), rng.choice([[], [""] * len(names)]))
    title = rng.choice([[], [["Quarterly export"], []], [["# by the registry"]]])
    header = list(map(rng.choice([str, str.upper, str.title]), names))
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=separator,
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([*title, header, *rows])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])), decimal


@pytest.mark.parametrize("seed", range(300))
def test_any_saved_table_reads_as_it_was_or_asks_for_the_decimal_mark(read, seed):
    rng = random.Random(seed)
    truth = random_table(rng)
    content, decimal = saved(truth, rng)
    plan = {"needs": Needs(time="time"), "columns": tuple(truth)[1:]}

    try:
        table = read(content, **plan)
    except InputError as error:
        if "Set `decimal`" not in str(error):
            raise
        table = read(content, site={"decimal": decimal}, **plan)

    assert table.time.tolist() == [time.timestamp() for time in truth["time"]]
    for column, values in zip(table.columns, table.values.T, strict=True):
        if column.levels:
            assert [column.levels[int(index)] for index in values] == truth[column.name]
        else:
            assert_allclose(values, np.array(truth[column.name], float), rtol=1e-12)


@pytest.mark.parametrize("seed", range(300))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(read, seed):
    rng = random.Random(seed)
    content = bytearray(saved(random_table(rng), rng)[0])
    for _ in range(rng.randint(1, 6)):
        place = rng.randrange(len(content) + 1) // rng.choice([1, 20])
        content[place : place + rng.choice([0, 1, 30, 3000])] = rng.choice(NASTY).encode()
    needs = rng.choice([Needs(), Needs(time="time"), Needs(time="time", readings=True)])

    try:
        outcome = read(bytes(content), needs=needs)
    except InputError as error:
        outcome = str(error)

    if isinstance(outcome, str):
        assert outcome.startswith("Site 'north' (north.csv): ")
    else:
        assert outcome.rows > 0
        assert not np.isinf(outcome.values).any()


@pytest.mark.parametrize("separator", [",", " "])
def test_in_a_private_run_a_study_cannot_make_a_row_pass_for_the_header(read, separator):
    rows = ["person sex smoker", "ada female no;yes", "bo male yes"]
    text = "\n".join(rows).replace(" ", separator)

    with pytest.raises(InputError, match="Its columns are 'person', 'sex', 'smoker'") as refusal:
        read(text, columns=("ada", "zzz"), private=True)

    assert "female" not in str(refusal.value)


def test_in_a_private_run_a_title_needs_a_stated_header_row(read):
    text, study = "Ward report\na;b\n1,5;2\n", {"columns": ("a", "b"), "private": True}

    with pytest.raises(InputError, match="needs `header-row`"):
        read(text, **study)
    assert_array_equal(read(text, site={"header-row": 2}, **study).values, [[1.5, 2]])


@pytest.mark.parametrize("seed", range(150))
def test_in_a_private_run_one_rows_cells_change_nothing_but_that_row(read, seed):
    rng = random.Random(seed)
    study = {"ward": {"levels": ["east", "007"]}, "dose": {"transform": "log", "range": [0, 9]}}
    rows = [[f"{rng.uniform(1, 9):.3f}", rng.choice(["east", "007"]), "1,5"] for _ in range(6)]
    neighbour, changed = list(rows), rng.randrange(len(rows))
    neighbour[changed] = [rng.choice(NASTY) for _ in range(3)]
    separator = rng.choice([",", ";", "\t", None])

    def privately(rows):
        frame = pd.DataFrame(rows, columns=["dose", "ward", "x"])
        source = frame.to_csv(sep=separator, index=False) if separator else frame
        return read(source, variables=study, private=True)

    before, after = privately(rows), privately(neighbour)

    assert (after.columns, after.rows, after.warnings) == (before.columns, 6, ())
    assert_array_equal(*(np.delete(table.values, changed, axis=0) for table in (before, after)))
    assert not np.isnan(before.values).any()
    assert not np.isinf(after.values).any()
