"""CSV, TSV and other text tables."""

import csv
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from clients.tables import limits
from clients.tables.cells import Cells
from clients.tables.dialects import SPACES, Dialect, find_dialect, split_rows
from clients.tables.encodings import find_encoding
from clients.tables.findings import Findings
from clients.tables.layout import TOP_ROWS
from clients.tables.names import holds_codes
from clients.tables.numerals import evident_decimal, is_plain, read_numeral
from clients.tables.plan import ReadPlan
from clients.tables.sheet import Sheet
from fedmethods.protocol.wording import counted

_FAST_BLANKS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", ".", "?", "-")
"""The commonest blanks among numbers, which the parser drops so that a column stays numeric."""

_MARKUP = re.compile(r'\s*(<(html|table|!doctype|\?xml)\b|\[?\s*\{\s*("|$))', re.IGNORECASE)
_FEWEST_TOP_LINES = 25
_TOP_CHARACTERS = 20_000
"""Beyond the fewest lines, the sample stops at this size: a wide table shows its dialect early."""
_LONGEST_CELL = 2**31 - 1
_BATCH_CELLS = 100_000


def read_text_file(path: Path, plan: ReadPlan, findings: Findings) -> Sheet:
    """Detect a file's dialect from its first rows, and parse the rest with it."""
    csv.field_size_limit(_LONGEST_CELL)
    encoding, certain = find_encoding(path, header_only=plan.private)
    if plan.reading.encoding and not (certain and encoding != "utf-8"):
        encoding, certain = plan.reading.encoding, True
    if not certain:
        findings.warn(
            f"the file is not UTF-8, and was read as {encoding}. If names or levels look wrong, "
            "set `encoding` in the site file."
        )
    try:
        return _read(_TextFile(path, encoding, lenient=plan.private), plan, findings)
    except UnicodeError as error:
        raise findings.refusal(
            f"the file is not text in {encoding}. Save it as CSV in UTF-8, or set `encoding` in "
            "the site file.",
            detail=str(error),
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning, csv.Error) as error:
        raise findings.refusal(
            "a row has more cells than the header, or a quotation mark is never closed. Put "
            "quotes around cells that hold the separator, or set `separator` in the site file.",
            detail=f"Counting from the first row of data: {str(error).strip()}",
        ) from None


class _TextFile:
    """A file that can be opened at any of its rows."""

    def __init__(self, path: Path, encoding: str, *, lenient: bool) -> None:
        self.path, self.encoding = path, encoding
        self._errors = "replace" if lenient else "strict"

    def open(self) -> TextIO:
        return self.path.open(encoding=self.encoding, errors=self._errors)

    @contextmanager
    def at_data(self, dialect: Dialect) -> Iterator[TextIO]:
        with self.open() as file:
            for _ in islice(split_rows(file, dialect.separator), dialect.layout.first_data):
                pass
            yield file


def _read(source: _TextFile, plan: ReadPlan, findings: Findings) -> Sheet:
    with source.open() as file:
        lines = list(islice(file, _FEWEST_TOP_LINES + (plan.reading.header_row or 0)))
        lines += file.readlines(_TOP_CHARACTERS)[: TOP_ROWS - _FEWEST_TOP_LINES]
    if not any(line.strip() for line in lines):
        raise findings.refusal("the file is empty. Export the table again.")
    if _MARKUP.match(lines[0]):
        raise findings.refusal("the file holds HTML, XML or JSON. Save its table as CSV.")
    limits.check_shape(0, max(map(lines[0].count, ",;\t")) + 1, findings)
    dialect = find_dialect(lines, plan)
    dialect.layout.require_names(findings)
    header = dialect.layout.names(dialect.grid)
    if not plan.private:
        header = _header_for_all_cells(header, dialect)
        estimate = source.path.stat().st_size * len(lines) // len("".join(lines).encode())
        limits.check_shape(estimate, len(header), findings)
    decimal = _decimal(dialect, plan)
    if plan.private:
        columns = _parse_cell_by_cell(source, dialect, header, plan, findings)
    else:
        columns = _parse(source, dialect, header, decimal, plan)
        _check_widths(source, dialect, header, columns, findings)
    described = [
        f"text in {source.encoding.removesuffix('-sig')}",
        dialect.describe(),
        *(["decimal comma"] if decimal == "," else []),
        *dialect.layout.describe(dialect.grid),
    ]
    return Sheet(
        header=header,
        columns=columns,
        read_as=", ".join(described),
        units=dialect.layout.units(dialect.grid),
        decimal=decimal,
    )


def _header_for_all_cells(header: tuple[str, ...], dialect: Dialect) -> tuple[str, ...]:
    """Add empty names for the cells by which rows are longer than the header."""
    rows = dialect.data
    one_more = all(len(row) == len(header) + 1 for row in rows) and any(row[-1] for row in rows)
    if one_more and dialect.separator != "," and len({row[0] for row in rows}) == len(rows):
        return ("", *header)  # R writes the rows' names without a name above them.
    return header + ("",) * (max(map(len, rows), default=0) - len(header))


def _decimal(dialect: Dialect, plan: ReadPlan) -> str | None:
    if plan.reading.decimal:
        return plan.reading.decimal
    # Semicolons are what programs turn to where the comma is the decimal mark.
    usual = None if dialect.separator == ";" else "."
    if plan.private:
        return usual
    cells = {cell for row in dialect.data for cell in row}
    has_commas = any("," in cell for cell in cells)
    if usual and not has_commas:
        return usual
    # Between tabs, "1,234" is no likelier to be the one thing than the other.
    return evident_decimal(map(read_numeral, cells)) or ("." if dialect.separator == "," else None)


def _parse(
    source: _TextFile,
    dialect: Dialect,
    header: tuple[str, ...],
    decimal: str | None,
    plan: ReadPlan,
) -> tuple[Cells, ...]:
    """Leave the columns of bare numbers to the fast parser, and keep the others as text."""
    rows = dialect.data

    def is_numeric(j: int) -> bool:
        if decimal is None or holds_codes(header[j], plan):
            return False
        cells = {row[j] for row in rows if j < len(row)}.difference(_FAST_BLANKS)
        return bool(cells) and all(is_plain(cell, decimal) for cell in cells)

    positions = list(range(len(header)))
    numeric = set(filter(is_numeric, positions))
    blanks: dict[Any, list[str]] = {j: list(_FAST_BLANKS) for j in numeric}
    with source.at_data(dialect) as file, warnings.catch_warnings():
        # A column that turns to text far down comes back mixed, which `Cells` takes in its stride.
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        warnings.simplefilter("error", pd.errors.ParserWarning)
        frame = pd.read_csv(
            file,
            sep=r"\s+" if dialect.separator == SPACES else dialect.separator,
            header=None,
            names=positions,
            index_col=False,
            dtype={j: object for j in positions if j not in numeric},
            decimal=decimal or ".",
            keep_default_na=False,
            na_values=blanks,
            skipinitialspace=True,
        )
    numbers = np.arange(1, len(frame) + 1)
    return tuple(Cells.of(frame[j], numbers) for j in positions)


def _parse_cell_by_cell(
    source: _TextFile, dialect: Dialect, header: tuple[str, ...], plan: ReadPlan, findings: Findings
) -> tuple[Cells, ...]:
    """Cut or pad every row and judge each cell alone, so that no row bears on another."""
    width = len(header)
    numeric = [plan.reading.decimal != "," and not holds_codes(name, plan) for name in header]
    parts: list[list[NDArray[Any]]] = [[np.empty(0)] for _ in header]
    with source.at_data(dialect) as file:
        rows = (row + [""] * width for row in split_rows(file, dialect.separator) if row)
        while batch := list(islice(rows, _BATCH_CELLS // width + 1)):
            limits.check_shape(sum(map(len, parts[0])) + len(batch), width, findings)
            for j, own in enumerate(parts):
                cells = [_number_or_text(row[j]) if numeric[j] else row[j] for row in batch]
                own.append(np.array(cells, object if str in set(map(type, cells)) else float))
    columns = (pd.Series(cells, dtype=cells.dtype) for cells in map(np.concatenate, parts))
    numbers = np.arange(1, sum(map(len, parts[0])) + 1)
    return tuple(Cells.of(column, numbers) for column in columns)


def _number_or_text(cell: str) -> float | str:
    try:
        # Python alone would read 1_000 as a number.
        return cell if "_" in cell else float(cell or "nan")
    except ValueError:
        return cell


def _check_widths(
    source: _TextFile,
    dialect: Dialect,
    header: tuple[str, ...],
    columns: tuple[Cells, ...],
    findings: Findings,
) -> None:
    """Report rows with more or fewer cells than there are names: their values may have slid."""
    last = max(j for j, name in enumerate(header) if name)
    for cells in columns[last + 1 :]:
        if (beyond := cells.filled & ~columns[0].where(lambda text: text.startswith("#"))).any():
            raise findings.refusal(
                f"{counted(beyond.sum(), 'row')} with more cells than the header has names. Put "
                "quotes around cells that hold the separator, or name every column.",
                detail=f"The first is data row {cells.rows[beyond][0]}.",
            )
    if columns[last].filled.all():
        return
    with source.at_data(dialect) as file:
        widths = _widths(file, dialect.separator)
        # A lone cell is a note, which is dealt with elsewhere.
        short = [row for row, width in enumerate(widths, 1) if 1 < width <= last]
    if not short:
        return
    found = f"{counted(len(short), 'row')} with fewer cells than the header"
    detail = f"The first short row is data row {short[0]}."
    if dialect.separator == SPACES:
        raise findings.refusal(
            f"{found}. Between spaces a blank cannot be placed: write NA for it.", detail=detail
        )
    findings.warn(f"{found}. The last columns were taken to be the blank ones.", detail=detail)


def _widths(file: TextIO, separator: str) -> Iterator[int]:
    needs_splitting = re.compile(r"\S" if separator == SPACES else '"')
    for line in file:
        if needs_splitting.search(line):
            yield len(next(split_rows(chain([line], file), separator)))
        elif line.strip(" \n"):
            yield line.count(separator) + 1
