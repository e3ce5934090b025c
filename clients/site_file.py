"""A site's own TOML file: what only the site decides."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from clients.policy import Policy
from fedmethods.protocol.granger.settings import GrangerSiteSettings
from fedmethods.protocol.reading import ReadingSettings
from fedmethods.protocol.validation import read_toml, validated

SITE_FILE = "site.toml"
"""The site file in a deployed site's folder."""
DEFAULT_STORE = "store"


class SiteFile(ReadingSettings):
    """A site's name, data, store, way of reading, and policy."""

    format: Literal[1] = Field(1, description="The version of this file's layout.")
    name: str | None = Field(
        None, description="A deployed site's name. In simulation the data file's stem is the name."
    )
    data: str | None = Field(
        None, description="A deployed site's data file or image folder, relative to this file."
    )
    store: str | None = Field(
        None,
        description="The folder for the audit log, the ledger and the models, relative to this "
        "file. Default: `store` when deployed, and `OUT/sites/NAME` in simulation.",
    )
    policy: Policy = Field(default_factory=Policy)
    granger: GrangerSiteSettings = Field(default_factory=GrangerSiteSettings)

    def deployed_store(self, folder: Path) -> Path:
        """Return the store of a deployed site whose file lies in `folder`."""
        return Path(self.store) if self.store else folder / DEFAULT_STORE


def read_site_file(path: Path) -> SiteFile:
    """Return the site file at `path`, with its own paths made absolute."""
    file = validated(SiteFile, read_toml(path, "site file"), f"the site file {path.name}")
    paths = {"data": file.data, "store": file.store}
    folder = path.absolute().parent
    return file.model_copy(
        update={key: str(folder / Path(text).expanduser()) for key, text in paths.items() if text}
    )


def site_file_beside(data: Path) -> SiteFile:
    """Return the `<site>.toml` that lies beside a simulated site's data, or the defaults."""
    path = data.with_name(f"{data.name if data.is_dir() else data.stem}.toml")
    return read_site_file(path) if path.is_file() else SiteFile()
