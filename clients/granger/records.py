"""What a site keeps of a Granger run or a diagnosis. No reply holds a sensor's name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from clients.site import Site
from fedmethods.arrays import Floats
from fedmethods.granger.baseline import Baseline
from fedmethods.granger.clock import Grid
from fedmethods.granger.preparation import Scaling
from fedmethods.granger.relations import Relations
from fedmethods.protocol.codec import MayBeMissing
from fedmethods.protocol.variables import TimeKind
from fedmethods.protocol.wording import listed

NOTES = "notes"
MONITOR = "monitor"
THETA = "theta"
SURPRISE = "surprise"
SUSPECTS = "suspects"

_MOST_NAMES = 50


@dataclass(frozen=True)
class Notes:
    """For each warning that only counts sensors, the same warning with their names."""

    named: dict[str, str]
    format: Literal[1] = 1


def name_sensors(site: Site, findings: Iterable[tuple[Sequence[str], str]]) -> None:
    """Report each (sensors, their fault): by count to the coordinator, by name at the site."""
    named = {}
    for sensors, finding in findings:
        if sensors:
            warning = f"Site '{site.name}' has {len(sensors)} of its sensors {finding}."
            named[warning] = f"{warning[:-1]}: {listed(sensors, _MOST_NAMES)}."
            site.warn(warning)
            site.tell(named[warning])
    if named:
        site.store.save(NOTES, Notes(named))


def conversions(site: Site) -> dict[str, Any]:
    """Return the tables of the site file that change the values of its readings."""
    return site.file.model_dump(mode="json", include={"units", "recode"}, exclude_defaults=True)


@dataclass(frozen=True)
class Detector:
    """From the used sensors' readings to states, and from their predictions to a score."""

    scaling: Scaling
    directions: Floats
    baseline: Baseline


@dataclass(frozen=True)
class Monitor:
    """All that a later diagnosis needs. `spike_limits` runs over `used` and then `watched`."""

    kind: TimeKind
    clock_offset: float
    conversions: dict[str, Any]
    grid: Grid
    aggregate: Literal["last", "mean"]
    used: tuple[str, ...]
    watched: tuple[str, ...]
    spike_limits: Floats
    relations: Relations
    detector: Detector | None
    format: Literal[1] = 1


@dataclass(frozen=True)
class Theta:
    """The augmentation θ with which the site answered batch `number`."""

    number: int
    values: Floats
    format: Literal[1] = 1


@dataclass(frozen=True)
class Surprise:
    """An incident's rows from step `first` on, kept until the verdict says which of them count."""

    first: int
    rows: Annotated[Floats, MayBeMissing]
    whitened: Annotated[Floats, MayBeMissing]
    format: Literal[1] = 1


@dataclass(frozen=True)
class Suspect:
    """One sensor: its own part of the surprise (about 1 if normal), and its plain z-score."""

    sensor: str
    score: float
    z_score: float


@dataclass(frozen=True)
class Suspects:
    """The site's sensors in the ranked window, most suspect first."""

    sensors: tuple[Suspect, ...]
    format: Literal[1] = 1
