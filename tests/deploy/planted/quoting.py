"""A strategy with a careless client, which prints, logs and raises with its file's last line."""

import logging
import sys
from dataclasses import dataclass

from fedapps import CatalogEntry, Client, Release, Reply, Request, SiteStrategy, handles


@dataclass(frozen=True)
class Number(Reply):
    releases = frozenset({Release.MOMENTS})

    value: float


@dataclass(frozen=True)
class AskNumber(Request[Number]):
    pass


class Quoting(SiteStrategy):
    name = "quoting"

    def solve(self, sites):
        sites.ask(AskNumber())
        raise AssertionError("no site can have answered")


class QuotingClient(Client):
    @handles(AskNumber)
    def number(self, request):
        line = self.site.source.read_text().splitlines()[-1]
        print("printed", line)
        print("warned", line, file=sys.stderr)
        logging.getLogger("flwr").error("logged %s", line)
        return Number(float(line))


ENTRY = CatalogEntry(
    name="quoting",
    family="test",
    summary="Fails.",
    releases=Number.releases,
    strategy="quoting:Quoting",
    client="quoting:QuotingClient",
)
