import pytest

from clients.tables import ReadPlan, read_table
from fedmethods.protocol.reading import ReadingSettings
from fedmethods.protocol.variables import VariableSettings


@pytest.fixture
def read(tmp_path):
    """Read text, bytes, a path or a DataFrame as the site 'north'."""

    def read(source, *, site=None, variables=None, name="north.csv", **plan):
        if isinstance(source, str | bytes):
            content = source.encode() if isinstance(source, str) else source
            source = tmp_path / name
            source.write_bytes(content)
        declared = {key: VariableSettings(**table) for key, table in (variables or {}).items()}
        reading = ReadingSettings.model_validate(site or {})
        return read_table(
            source, ReadPlan(site="north", reading=reading, variables=declared, **plan)
        )

    return read
