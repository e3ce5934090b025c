"""The one way in for data: a file or DataFrame becomes a validated, typed table."""

from clients.tables.plan import Needs, ReadPlan
from clients.tables.read import read_table
from clients.tables.table import Table

__all__ = ["Needs", "ReadPlan", "Table", "read_table"]
