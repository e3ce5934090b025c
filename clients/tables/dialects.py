"""How a text file separates its cells, and where its table starts."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from clients.tables.cells import tidy
from clients.tables.layout import TOP_ROWS, Grid, Layout, find_layout
from clients.tables.plan import ReadPlan

SPACES = " "
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", SPACES: "spaces"}
"""In order of precedence: a comma or a space is the likeliest to occur inside a cell."""

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_UNSPLIT = "\x1f"  # The separator of a table with one column: it occurs nowhere.


@dataclass(frozen=True)
class Dialect:
    """A way to split a file, with the first rows as it splits them."""

    separator: str
    grid: Grid
    layout: Layout

    @property
    def width(self) -> int:
        """The number of cells in the header."""
        return len(self.grid[self.layout.header])

    @property
    def data(self) -> Grid:
        """The first rows of data."""
        return [row for row in self.grid[self.layout.first_data :] if any(row)]

    def describe(self) -> str:
        """Name the separator."""
        if self.separator == _UNSPLIT:
            return "one column"
        return f"separated by {SEPARATORS.get(self.separator, repr(self.separator))}"


def split_rows(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Split lines into rows, taking no more lines than each row needs."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_dialect(lines: Sequence[str], plan: ReadPlan) -> Dialect:
    """Choose the separator under which the most rows are as wide as their header."""
    hint = _EXCEL_HINT.fullmatch(lines[0])
    if hint:
        lines = ["\n", *lines[1:]]

    def attempt(separator: str) -> Dialect:
        rows = islice(split_rows(lines, separator), TOP_ROWS + (plan.reading.header_row or 0))
        grid = [[tidy(cell) for cell in row] for row in rows]
        return Dialect(separator, grid, find_layout(grid, plan))

    if stated := plan.reading.separator or (hint and hint[1]):
        return attempt(stated)
    if plan.private:
        return _by_header_alone(list(map(attempt, SEPARATORS)))
    present = [mark for mark in SEPARATORS if any(mark in line for line in lines)]
    tried = [attempt(mark) for mark in present if mark != SPACES]
    split = [dialect for dialect in tried if dialect.width > 1]
    named = [dialect for dialect in split if dialect.layout.named]
    if fitting := [dialect for dialect in named if _splits_most_rows(dialect)]:
        return max(fitting, key=_rows_that_fit)
    spaced = attempt(SPACES)
    if spaced.width > 1 and spaced.layout.named and _splits_most_rows(spaced):
        return spaced
    # What remains has one column, or no header and then is refused under any separator.
    whole = attempt(_UNSPLIT)
    header = whole.grid[whole.layout.header]
    return next((d for d in split if d.separator in "".join(header)), whole)


def _by_header_alone(dialects: Sequence[Dialect]) -> Dialect:
    """Choose the separator that splits the header most, so that no row of data has a say."""
    return max(dialects, key=lambda d: (d.separator != SPACES and d.width > 1, d.width))


def _splits_most_rows(dialect: Dialect) -> bool:
    return 2 * sum(len(row) > 1 for row in dialect.data) >= len(dialect.data)


def _rows_that_fit(dialect: Dialect) -> int:
    # Trailing separators and row names each add a cell.
    return sum(0 <= len(row) - dialect.width <= 1 for row in dialect.data)
