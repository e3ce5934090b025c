"""The catalog: every strategy by name, built in or added through an entry point."""

import functools
import logging
from collections.abc import Mapping
from difflib import get_close_matches
from importlib.metadata import entry_points

from fedapps.catalog import discovery, drift, granger
from fedmethods.errors import InputError
from fedmethods.protocol.entry import CatalogEntry

ENTRY_POINT_GROUP = "fedapps.strategies"


@functools.cache
def catalog() -> Mapping[str, CatalogEntry]:
    """Return the entries by name. A plug-in cannot replace one that is already there."""
    entries = {e.name: e for e in (*discovery.ENTRIES, *granger.ENTRIES, *drift.ENTRIES)}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry = point.load()
            if not isinstance(entry, CatalogEntry) or entry.name in entries:
                raise TypeError("it must be a CatalogEntry with a name of its own")
        except Exception as error:
            # One broken package must not take every other strategy with it.
            logging.getLogger("fedapps").warning(
                "The plug-in %s is left out: %s", point.value, error
            )
        else:
            entries[entry.name] = entry
    return entries


def find(name: str) -> CatalogEntry:
    """Return the entry called `name`."""
    if name in catalog():
        return catalog()[name]
    nearest = get_close_matches(name.lower(), catalog(), n=1)
    hint = f"Did you mean '{nearest[0]}'? " if nearest else ""
    raise InputError(f"There is no strategy '{name}'. {hint}`fedapps strategies` lists them.")
