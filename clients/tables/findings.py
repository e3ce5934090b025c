"""What the reader has to say, kept apart by whether it may leave the site."""

from dataclasses import dataclass, field

from fedmethods.errors import InputError


@dataclass
class Findings:
    """Collects warnings, and words refusals, about one site's table.

    A `text` may reach the coordinator, so it holds names and counts only. Cells' values and rows'
    numbers go in `detail`. In a private run even a count depends on the rows, so all of it stays.
    """

    place: str
    private: bool = False
    warnings: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)

    def warn(self, text: str, *, detail: str = "") -> None:
        """Record something that the analyst should know."""
        (self.details if self.private else self.warnings).append(f"{self.place}: {text}")
        if detail:
            self.tell(detail)

    def tell(self, text: str) -> None:
        """Record something for the site alone."""
        self.details.append(f"{self.place}: {text}")

    def refusal(self, text: str, *, detail: str = "") -> InputError:
        """Return the error to raise when the table cannot be read with confidence."""
        return InputError(f"{self.place}: {text}", detail=detail)
