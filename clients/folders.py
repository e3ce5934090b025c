"""Which entries of a data folder are sites."""

import re
from pathlib import Path

from fedmethods.errors import InputError

TEXT_SUFFIXES = frozenset({".csv", ".tsv", ".tab", ".psv", ".txt", ".dat"})
WORKBOOK_SUFFIXES = frozenset({".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"})
PARQUET_SUFFIXES = frozenset({".parquet", ".pq"})
TABLE_SUFFIXES = TEXT_SUFFIXES | WORKBOOK_SUFFIXES | PARQUET_SUFFIXES
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp"})
_UNREAD_SUFFIXES = frozenset({".sav", ".dta", ".sas7bdat", ".rds", ".feather", ".gz", ".numbers"})

MAX_SITES = 1000
"""More files than this are one file for each patient or day, not a federation."""

# Hidden files, Office's lock files, and what macOS adds to an archive.
_STRAY_PREFIXES = (".", "~", "__MACOSX")
_DOCUMENT = re.compile(
    r"(read[ _-]?me|licen[cs]e|changelog|notes?|codebook|data[ _-]?dictionary|requirements)"
    r"([ _.-](first|en|v?\d+))?",
    re.IGNORECASE,
)
_TEXT_NOTE = re.compile(
    r"(read[ _-]?me.*|sources?|about|info|description|todo)\.txt", re.IGNORECASE
)


def find_sites(folder: Path) -> dict[str, Path]:
    """Return each site's table, `.npz` file or image folder, by the site's name and sorted by it.

    A site's name is its file's stem. Documents, lock files, hidden files and site files are
    passed over.
    """
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"The data folder '{folder}' {problem}. Give a folder of one file a site.")
    sites: dict[str, Path] = {}
    for path in sorted(filter(_holds_a_site, folder.iterdir())):
        name = path.name if path.is_dir() else path.stem
        if name in sites:
            raise InputError(
                f"'{sites[name].name}' and '{path.name}' in '{folder}' would both be the site "
                f"'{name}'. Move one of them out of the folder, or rename it."
            )
        sites[name] = path
    _refuse_unread_tables(folder, sites)
    if not sites:
        raise InputError(
            f"The data folder '{folder}' holds no site. Put in it one file for each site (CSV, "
            "TSV, Excel, Parquet or NPZ), or a folder of images with a sub-folder for each class."
        )
    if len(sites) > MAX_SITES:
        raise InputError(
            f"The data folder '{folder}' holds {len(sites):,} sites, and the limit is "
            f"{MAX_SITES:,}. Each file is a site: join the files that belong to the same one."
        )
    return dict(sorted(sites.items()))


def _holds_a_site(path: Path) -> bool:
    if path.name.startswith(_STRAY_PREFIXES):
        return False
    if path.is_dir():
        if path.suffix == ".partial" or (path / "result.json").exists():
            return False  # A run's result, written into the data folder.
        return any(image.suffix.lower() in IMAGE_SUFFIXES for image in path.glob("*/*"))
    is_data = path.suffix.lower() in TABLE_SUFFIXES | {".npz"}
    return is_data and not (_DOCUMENT.fullmatch(path.stem) or _TEXT_NOTE.fullmatch(path.name))


def _refuse_unread_tables(folder: Path, sites: dict[str, Path]) -> None:
    """A site in a format that is not read must not drop out of a study unnoticed."""
    for path in sorted(folder.iterdir()):
        is_table = path.suffix.lower() in _UNREAD_SUFFIXES and ".tar" not in path.suffixes
        has_copy = any(path.name.startswith(f"{name}.") for name in sites)
        if is_table and not has_copy and not path.name.startswith(_STRAY_PREFIXES):
            raise InputError(
                f"'{path.name}' in '{folder}' is in a format that is not read. Save it as CSV, "
                "Excel or Parquet, or move it out of the folder if it is no site."
            )
