"""Which encoding a text file is in."""

import codecs
from pathlib import Path

_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WESTERN = "cp1252"
_CANDIDATES = [_WESTERN, "cp1250", "cp1251", "cp932", "gb2312", "euc_kr", "big5", "mac_roman"]
_BLOCK_BYTES = 1 << 22
_EVIDENCE_BYTES = 1 << 16


def find_encoding(path: Path, *, header_only: bool) -> tuple[str, bool]:
    """Return a file's encoding, and whether it is certain.

    With `header_only` the first line alone decides, so that no row of data can.
    """
    with path.open("rb") as file:
        start = file.read(4)
    if marked := next((name for mark, name in _MARKS if start.startswith(mark)), None):
        return marked, True
    if start[1::2] == b"\0\0" or start[::2] == b"\0\0":
        return ("utf-16-le" if start[0] else "utf-16-be"), True
    evidence = _lines_beyond_ascii(path, header_only)
    try:
        evidence.decode()
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes

        fits = from_bytes(evidence, cp_isolation=_CANDIDATES)
        best = fits.best()
        # A few accents fit many code pages equally well, and this one is by far the commonest.
        if best is None or any(
            _WESTERN in fit.could_be_from_charset and fit.chaos <= best.chaos for fit in fits
        ):
            return _WESTERN, False
        return best.encoding, False
    return "utf-8", True


def _lines_beyond_ascii(path: Path, header_only: bool) -> bytes:
    # In a table of numbers these few lines are all that tells one encoding from another.
    lines: dict[bytes, None] = {}
    with path.open("rb") as file:
        if header_only:
            return next(iter(file.readline().splitlines()), b"")
        while sum(map(len, lines)) < _EVIDENCE_BYTES and (block := file.read(_BLOCK_BYTES)):
            if not (block := block + file.readline()).isascii():
                lines |= dict.fromkeys(line for line in block.splitlines() if not line.isascii())
    evidence = b"\n".join(lines) + b"\n"
    return evidence[: evidence.find(b"\n", _EVIDENCE_BYTES) + 1 or None]
