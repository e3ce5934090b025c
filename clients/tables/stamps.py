"""Dates and times as people write them, turned into seconds."""

import re
import warnings
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from fedmethods.arrays import Bools, Floats

DateOrder: TypeAlias = Literal["day-first", "month-first"]

TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = re.compile(r"(\d{1,2})([./-]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?![\d./-]),?")
_YEAR_FIRST = re.compile(r"((?:1[6-9]|2[01])\d\d)[./年-](\d{1,2})[./月-](\d{1,2})(?![\d./])日?")
_OTHER_DATE = re.compile(
    rf"(19|2[01])\d\d(-(0\d|1[0-2])$|-?q[1-4]$|\d{{4}}t\d{{4}})"
    rf"|([a-z]{{3,9}},? )?(\d{{1,2}}[ -]?{_MONTH}[ ,-]*\d\d|{_MONTH}[ -](\d{{1,2}},? )?\d{{4}})",
    re.IGNORECASE,
)
_OFFSET = re.compile(r":\d\d(\.\d+)?( ?[AP]M)? ?(Z|[+-]\d\d(:?\d\d)?)$|T\d{4,6}Z$", re.IGNORECASE)
_ZONE_NAME = re.compile(r" ([A-Z]{3,4})([+-]\d\d:?\d\d)?$")
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9}
_LAST_YEAR_IN_2000S = 68  # As POSIX reads a year of two digits.
_MONTHS = 12


def looks_like_a_stamp(text: str) -> bool:
    """Whether a text starts with a date or is a time of day."""
    dated = _YEAR_FIRST.match(text) or _YEAR_LAST.match(text) or _OTHER_DATE.match(text)
    return bool(dated or TIME_OF_DAY.fullmatch(text))


def possible_orders(texts: Sequence[str]) -> set[DateOrder]:
    """Return the orders of day and month that all the dates allow, or one if it is all the same."""
    dates = {match.groups()[:3] for match in map(_YEAR_LAST.match, texts) if match}
    pairs = {(int(first), int(second)) for first, _, second in dates}
    orders: set[DateOrder] = set()
    if all(second <= _MONTHS for _, second in pairs):
        orders.add("day-first")
    if all(first <= _MONTHS for first, _ in pairs):
        orders.add("month-first")
    # Nobody who puts the month first writes dates with dots.
    settled = all(a == b for a, b in pairs) or all(mark == "." for _, mark, _ in dates)
    return {"day-first"} if settled and len(orders) == 2 else orders


def read_stamps(texts: Sequence[str], order: DateOrder) -> tuple[Floats, Bools]:
    """Return each text's seconds since 1970 (NaN if it is no stamp), and whether it has a zone.

    A stamp without a zone is counted as if it were in UTC.
    """
    spelt = pd.Series([_as_iso(text, order) for text in texts], dtype=object)
    stamps = pd.to_datetime(spelt, format="ISO8601", utc=True, errors="coerce")
    seconds = seconds_since_1970(stamps)
    # The general parser is slow, and would swap a day and a month that are out of range.
    worded = np.isnan(seconds) & np.array([bool(re.search(r"[a-z]{2}|q", t, re.I)) for t in spelt])
    if worded.any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            rest = pd.to_datetime(spelt[worded], format="mixed", utc=True, errors="coerce")
        seconds[worded] = seconds_since_1970(rest)
    return seconds, np.array([_OFFSET.search(text) is not None for text in spelt], bool)


def seconds_since_1970(stamps: pd.Series) -> Floats:
    """Count stamps that carry a zone, with NaN for a missing one."""
    in_utc = stamps.dt.tz_convert(None).to_numpy("datetime64[us]")
    return np.asarray((in_utc - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _as_iso(text: str, order: DateOrder) -> str:
    """Put the year first and the zone in digits. Return "" for what is no date."""
    if date := _YEAR_FIRST.match(text):
        year, month, day = date.groups()
    elif date := _YEAR_LAST.match(text):
        first, _, second, year = date.groups()
        day, month = (first, second) if order == "day-first" else (second, first)
        if len(year) == 2:
            year = ("20" if int(year) <= _LAST_YEAR_IN_2000S else "19") + year
    elif not _OTHER_DATE.match(text):
        return ""
    if date:
        if int(month) > _MONTHS:
            return ""
        text = f"{year}-{month:0>2}-{day:0>2}{text[date.end() :].replace(',', '.')}"
    if zone := _ZONE_NAME.search(text):
        if zone[1] not in _ZONE_HOURS:
            return ""  # CST and IST each name several zones.
        return text[: zone.start()] + (zone[2] or f"{_ZONE_HOURS[zone[1]]:+03}:00")
    return text
