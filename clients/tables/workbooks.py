"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from clients.tables import limits
from clients.tables.cells import Cells, as_text
from clients.tables.findings import Findings
from clients.tables.layout import TOP_ROWS, Grid, find_layout, has_values
from clients.tables.names import expected_keys
from clients.tables.plan import ReadPlan
from clients.tables.sheet import Sheet
from fedmethods.protocol.variables import name_key
from fedmethods.protocol.wording import listed


def read_workbook(path: Path, plan: ReadPlan, findings: Findings) -> Sheet:
    """Read the sheet that the site names, or the only one that holds a table."""
    limits.check_bytes(path.stat().st_size, limits.MAX_WORKBOOK_BYTES, findings)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name = _choose_sheet(book, plan, findings)
            sheet = book.get_sheet_by_name(name)
            last_row, last_column = sheet.end or (0, 0)
            limits.check_shape(last_row, last_column, findings)
            rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise findings.refusal(
            "the workbook cannot be opened. If it has a password, remove it; or save it as CSV.",
            detail=str(error),
        ) from None
    grid = _as_grid(rows[: TOP_ROWS + (plan.reading.header_row or 0)])
    if not any(map(any, grid)):
        raise findings.refusal(f"the sheet '{name}' is empty. Export the table again.")
    layout = find_layout(grid, plan)
    layout.require_names(findings)
    header = layout.names(grid)
    frame = pd.DataFrame(rows[layout.first_data :], columns=range(len(header)), dtype=object)
    numbers = np.arange(1, len(frame) + 1)
    return Sheet(
        header=header,
        columns=tuple(Cells.of(frame[j], numbers) for j in frame),
        read_as=", ".join([f"workbook, sheet '{name}'", *layout.describe(grid)]),
        units=layout.units(grid),
        decimal=plan.reading.decimal,
    )


def _as_grid(rows: Sequence[Sequence[object]]) -> Grid:
    return [[as_text(cell) for cell in row] for row in rows]


def _choose_sheet(book: CalamineWorkbook, plan: ReadPlan, findings: Findings) -> str:
    if stated := plan.reading.sheet:
        for name in book.sheet_names:
            if name_key(name) == name_key(stated):
                return name
        raise findings.refusal(
            f"the workbook has no sheet '{stated}'. Set `sheet` in the site file to one of "
            f"{listed(book.sheet_names)}."
        )
    visible = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ] or book.sheet_names
    if len(visible) == 1:
        return visible[0]
    tops = {
        name: _as_grid(book.get_sheet_by_name(name).to_python(nrows=TOP_ROWS)) for name in visible
    }
    candidates = [name for name in visible if tops[name]] or visible[:1]
    if not plan.private:
        expected = expected_keys(plan)
        merits = {name: _merit(tops[name], expected) for name in candidates}
        candidates = [name for name in candidates if merits[name] == max(merits.values())]
    if len(candidates) > 1:
        raise findings.refusal(
            f"the sheets {listed(candidates)} could each be the table. Name one as `sheet` in the "
            "site file, or join them into one."
        )
    return candidates[0]


def _merit(grid: Grid, expected: frozenset[str]) -> tuple[int, bool, bool]:
    """Rank a sheet: by the study's names side by side in it, then by looking like data."""
    matches = max((len(expected.intersection(map(name_key, row))) for row in grid), default=0)
    is_table = len(grid) > 2 and len(grid[0]) > 1
    return (matches if matches > 1 else 0), is_table, has_values(grid)
