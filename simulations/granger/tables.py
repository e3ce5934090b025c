"""Simulated readings as the tables that sites would hold."""

import numpy as np
import pandas as pd

from fedmethods.arrays import Floats


def site_name(site: int) -> str:
    """Return the name of a numbered site. Names sort as their numbers do."""
    return f"unit-{site + 1:03d}"


def sensor_name(sensor: int) -> str:
    """Return the name of a site's numbered sensor."""
    return f"tag_{sensor + 1:02d}"


def site_tables(readings: Floats, first: int = 0) -> dict[str, pd.DataFrame]:
    """Return (sites, steps, sensors) readings by site, with numbered steps and no empty row."""
    tables = {}
    for site, values in enumerate(readings):
        table = pd.DataFrame(values, columns=[sensor_name(j) for j in range(values.shape[1])])
        table.insert(0, "time", first + np.arange(len(values)))
        tables[site_name(site)] = table[~np.isnan(values).all(axis=1)]
    return tables
