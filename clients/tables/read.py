"""From a source to a table."""

from pathlib import Path

import numpy as np
import pandas as pd

from clients.tables.plan import ReadPlan
from clients.tables.table import Table, TimeKind
from fedmethods.arrays import Floats
from fedmethods.errors import InputError
from fedmethods.protocol.variables import Column, category_type, listed, settings_for


def read_table(source: Path | pd.DataFrame, plan: ReadPlan) -> Table:
    """Read a clean CSV file or a DataFrame."""
    needs = plan.needs
    frame = pd.read_csv(source) if isinstance(source, Path) else source
    frame = frame.rename(columns=str).rename(columns=plan.reading.rename)
    schema = {column.name: column for column in needs.schema or ()}
    names = [n for n in schema or plan.columns or frame if n not in (needs.time, needs.label)]
    label = None if needs.scoring else needs.label
    required = [*names, label, needs.time if needs.time_required else None]
    if absent := [name for name in required if name and name not in frame]:
        raise InputError(f"Site '{plan.site}' has no column {listed(absent)}.")
    columns, values = [], []
    for name in map(str, names):
        cells, known = frame[name], schema.get(name)
        if needs.readings or (not known.levels if known else cells.dtype.kind in "fiu"):
            numbers = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64)
            transform = settings_for(plan.variables, name).transform
            columns.append(Column(name))
            values.append(numbers if transform == "none" else getattr(np, transform)(numbers))
        else:
            column, codes = _category(name, cells, known.levels if known else None)
            columns.append(column)
            values.append(codes)
    time, classes = None, None
    kind: TimeKind | None = None
    if needs.time in frame and not needs.scoring:
        cells = frame[needs.time]
        kind = "number" if cells.dtype.kind in "fiu" else "utc"
        if kind == "utc":
            cells = (pd.to_datetime(cells, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        time = cells.to_numpy(np.float64)
    if label:
        classes = _category(label, frame[label], needs.classes)
    return Table(
        columns=tuple(columns),
        values=np.column_stack(values),
        time=time,
        time_kind=kind,
        label=classes[0] if classes else None,
        labels=classes[1].astype(np.int64) if classes else None,
    )


def _category(name: str, cells: pd.Series, levels: tuple[str, ...] | None) -> tuple[Column, Floats]:
    texts = cells.dropna().map(str)
    levels = levels or tuple(sorted(set(texts)))
    codes = texts.map({level: index for index, level in enumerate(levels)}).reindex(cells.index)
    return Column(name, category_type(levels), levels), codes.to_numpy(np.float64)
