"""Everything that decides how a site's table is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fedmethods.protocol.reading import ReadingSettings
from fedmethods.protocol.variables import Column, VariableSettings


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a family of strategies wants from a table. The defaults suit causal discovery.

    Attributes
    ----------
    time
        The name of the column of numbers or stamps that says when a row was recorded.
    time_required
        Whether a table without that column is refused.
    label
        The name of the column of classes, which must be there unless `scoring` is set.
    classes
        The classes that the sites agreed on. Default: those of this table.
    readings
        The columns are sensors: all are continuous, text among them is missing data, and one
        with no values is kept. The family reports on blanks itself.
    schema
        The columns that the sites agreed on, which the table then has in this very form.
    scoring
        The rows are to be scored against `schema`, so each reads the same alone as in a batch.
        None is dropped, the label and the time are ignored, and a level that the schema lacks
        is a blank.
    """

    time: str | None = None
    time_required: bool = False
    label: str | None = None
    classes: tuple[str, ...] | None = None
    readings: bool = False
    schema: tuple[Column, ...] | None = None
    scoring: bool = False


@dataclass(frozen=True, kw_only=True)
class ReadPlan:
    """The site's, the study's and the family's say in reading one table.

    Attributes
    ----------
    columns
        The study's variables. Default: every column but identifiers, dates and free text.
    allowed
        The columns that the site's policy lets a study use. Default: all.
    private
        Nothing but the protected statistic may depend on a cell: types and levels are declared,
        no row is dropped, a cell that cannot be read is a blank, and findings stay at the site.
    """

    site: str
    reading: ReadingSettings = field(default_factory=ReadingSettings)
    variables: Mapping[str, VariableSettings] = field(default_factory=dict)
    columns: tuple[str, ...] | None = None
    allowed: frozenset[str] | None = None
    private: bool = False
    needs: Needs = field(default_factory=Needs)
