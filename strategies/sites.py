"""The one way to ask: a request to each site, a bounded wait, typed replies sorted by name."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from numpy.typing import NDArray

from fedmethods.errors import InputError, SiteFailure
from fedmethods.protocol.codec import digest_of, from_bytes, to_bytes
from fedmethods.protocol.messages import R, Reply, Request
from fedmethods.protocol.names import checked_site_name, naming_site
from fedmethods.protocol.outcome import Absence, Traffic
from fedmethods.protocol.settings import Settings
from fedmethods.protocol.version import code_version
from fedmethods.protocol.wire import Failure, ReplyHeader, RequestHeader, to_records
from fedmethods.protocol.wording import listed
from strategies.exchange import (
    CONNECT_SECONDS,
    GATHER_SECONDS,
    NO_SITE,
    Arrival,
    combined_error,
    connected_nodes,
    exchange,
    failed,
    unwrap,
    wait_for_nodes,
)
from strategies.journal import Journal

T = TypeVar("T")
Progress = Callable[[str], None]


@dataclass
class Tally:
    """The run so far, as result.json reports it."""

    rounds: int = 0
    bytes_to_sites: int = 0
    released: dict[str, Traffic] = field(default_factory=dict)
    absent: list[Absence] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Recorded:
    header: ReplyHeader
    body: NDArray[np.uint8]


@dataclass(frozen=True)
class _Checkpoint:
    sites: tuple[str, ...]
    tally: Tally
    state: NDArray[np.uint8]


@dataclass(frozen=True)
class _Asked:
    """What one site is being asked in the round under way."""

    request: Request[Any]
    journal_key: str


class Sites:
    """The federation as a strategy sees it.

    The first `ask` is the greeting: it waits for the nodes, learns their names and fixes the
    roster. A refusal, a missing site or a reply that fails validation raises an error that
    names the site.
    """

    def __init__(
        self,
        grid: Grid,
        settings: Settings,
        *,
        model_id: str,
        earlier_id: str | None = None,
        journal: Journal,
        progress: Progress,
    ) -> None:
        self.grid = grid
        self.progress = progress
        self.tally = Tally()
        self.synthetic = False
        self._settings = settings
        self._journal = journal
        self._header = RequestHeader(
            code_version(), model_id, 0, "", settings.without_paths(defaults=False), earlier_id
        )
        self._nodes: dict[str, int] = {}
        self._asked: dict[str, _Asked] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """The sites that answered the greeting, sorted."""
        return tuple(self._nodes)

    def ask(self, request: Request[R], *, partial: bool = False) -> dict[str, R]:
        """Send every site the same request, in one round."""
        if not self._nodes:
            return self._greet(request)
        return self.ask_each(dict.fromkeys(self._nodes, request), partial=partial)

    def ask_each(
        self, requests: Mapping[str, Request[R]], *, partial: bool = False
    ) -> dict[str, R]:
        """Send each named site its own request, in one round.

        With `partial`, a site that fails is recorded as absent and left out of the replies, as
        long as `min-sites` remain.
        """
        return self.read(self.send(self.address(requests)), partial=partial)

    def address(self, requests: Mapping[str, Request[Any]]) -> list[Message]:
        """Begin a round and return its messages: the first third of `ask_each`."""
        self._begin_round(next(iter(requests.values())))
        self._asked, messages = {}, []
        bodies = {id(request): request for request in requests.values()}
        encoded = {key: self._encode(request) for key, request in bodies.items()}
        for site, request in sorted(requests.items()):
            content, size, digest = encoded[id(request)]
            self._asked[site] = _Asked(request, digest_of(f"{site}/{digest}".encode()))
            messages.append(Message(content, self._nodes[site], request.category))
            self.tally.bytes_to_sites += size
        return messages

    def send(self, messages: Iterable[Message]) -> list[Message]:
        """Deliver a round's messages and wait for the replies: the second third of `ask_each`."""
        site_of = {node: site for site, node in self._nodes.items()}
        online = connected_nodes(self.grid)
        ready: dict[int, Arrival] = {}
        outgoing = {message.metadata.dst_node_id: message for message in messages}
        for node in outgoing:
            if recorded := self._journal.reply(self._asked[site_of[node]].journal_key):
                old = from_bytes(_Recorded, recorded)
                header = replace(old.header, version=code_version())
                ready[node] = Arrival(header, old.body.tobytes())
            elif node not in online:
                ready[node] = failed(site_of[node], "is offline; restart it")
        live = [message for node, message in outgoing.items() if node not in ready]
        replies = exchange(self.grid, live, self._settings.timeout)
        for message in live:
            node = message.metadata.dst_node_id
            ready[node] = unwrap(site_of[node], replies.get(node), self._settings.timeout)
        return [
            Message(to_records(ready[node].header, ready[node].body), reply_to=message)
            for node, message in outgoing.items()
        ]

    def read(self, replies: Iterable[Message], *, partial: bool = False) -> dict[str, Any]:
        """Validate a round's replies and return them by site: the last third of `ask_each`."""
        answers, failures = self._sort_out(replies)
        needed = self._settings.min_sites if partial else None
        self._go_on_without(failures, possible=needed is not None and len(answers) >= needed)
        return answers

    def tell_each(self, requests: Mapping[str, Request[Any]]) -> dict[str, Failure]:
        """Run a round whose replies nothing depends on, and return who missed it and why."""
        return self._sort_out(self.send(self.address(requests)))[1]

    def checkpoint(self, state: object) -> None:
        """Save a dataclass from which the strategy can go on. Call it between rounds."""
        encoded = np.frombuffer(to_bytes(state), dtype=np.uint8)
        self._journal.save_checkpoint(to_bytes(_Checkpoint(self.names, self.tally, encoded)))

    def restore(self, kind: type[T]) -> T | None:
        """Return the last checkpoint if the run is being resumed. Call it after the greeting."""
        content = self._journal.checkpoint()
        if content is None:
            return None
        saved = from_bytes(_Checkpoint, content)
        if changed := sorted(set(saved.sites) ^ set(self.names)):
            raise InputError(
                f"The run cannot be resumed with other sites than it began with: {listed(changed)} "
                "joined or left. Connect the same sites, or start a new run."
            )
        self.tally = saved.tally
        self.progress(f"Resuming after round {saved.tally.rounds}")
        return from_bytes(kind, saved.state.tobytes())

    def _begin_round(self, request: Request[Any]) -> None:
        self.tally.rounds += 1
        self.progress(f"Round {self.tally.rounds}: {request.label or type(request).__name__}")

    def _encode(self, request: Request[Any]) -> tuple[RecordDict, int, str]:
        """Return a request's records, their size, and a digest that tells it from any other."""
        header = replace(self._header, round=self.tally.rounds, request=type(request).__name__)
        body = to_bytes(request)
        digest = f"{header.round}/{header.request}/{digest_of(body)}"
        return to_records(header, body), len(body), digest

    def _sort_out(self, replies: Iterable[Message]) -> tuple[dict[str, Any], dict[str, Failure]]:
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        answers, failures = {}, {}
        for site, asked in self._asked.items():
            arrival = unwrap(site, by_node.get(self._nodes[site]), self._settings.timeout)
            answer = self._accept(site, asked.request, arrival)
            if isinstance(answer, Failure):
                failures[site] = answer
                continue
            answers[site] = answer
            recorded = _Recorded(arrival.header, np.frombuffer(arrival.body, dtype=np.uint8))
            self._journal.record(asked.journal_key, recorded)
        return answers, failures

    def _accept(self, site: str, request: Request[R], arrival: Arrival) -> R | Failure:
        """Count what arrived, and return it as a valid reply to `request` or as a failure."""
        if arrival.header.failure is not None:
            return arrival.header.failure
        kind = request.reply_type()
        self._count(site, kind, arrival)
        try:
            reply = from_bytes(kind, arrival.body)
            request.check(reply)
        except ValueError as error:
            return Failure(
                "failure",
                f"Site '{site}' sent a reply in round {self.tally.rounds} that cannot be used: "
                f"{error}.",
            )
        return reply

    def _count(self, site: str, kind: type[Reply], arrival: Arrival) -> None:
        before = self.tally.released.get(site, Traffic())
        self.tally.released[site] = Traffic(
            before.replies + 1, before.bytes + len(arrival.body), before.releases | kind.releases
        )
        self.tally.warnings += [naming_site(site, text) for text in arrival.header.warnings]

    def _go_on_without(self, failures: Mapping[str, Failure], *, possible: bool) -> None:
        # Bad input or a refusal will not pass by itself, so it stops the run whatever the count.
        if failures and not (possible and all(f.kind == "failure" for f in failures.values())):
            raise combined_error(failures)
        for site, failure in failures.items():
            self.tally.absent.append(Absence(site, self.tally.rounds, failure.message))
            self.progress(f"{failure.message} Going on without it.")

    def _greet(self, request: Request[R]) -> dict[str, R]:
        self._begin_round(request)
        wanted = self._settings.sites
        answers: dict[str, R] = {}
        failures: dict[str, Failure] = {}
        nodes: dict[str, int] = {}
        for node, arrival in self._first_arrivals(request).items():
            site = checked_site_name(arrival.header.site)
            if site in nodes:
                raise InputError(
                    f"Two sites are called '{site}'. Change `name` in one's site file."
                )
            if isinstance(wanted, tuple) and site not in wanted and not arrival.header.failure:
                continue
            nodes[site] = node
            self.synthetic |= arrival.header.demo
            answer = self._accept(site, request, arrival)
            if isinstance(answer, Failure):
                failures[site] = answer
            else:
                answers[site] = answer
        if all(failure.kind == "failure" for failure in failures.values()):
            failures |= self._never_connected(nodes)
        needed = self._settings.min_sites
        self._go_on_without(failures, possible=needed is not None and len(answers) >= needed)
        if len(answers) < (needed or 1):
            raise SiteFailure(f"Only {len(answers)} sites answered, and `min-sites` is {needed}.")
        self._nodes = {site: nodes[site] for site in sorted(answers)}
        self.tally.warnings.sort()
        self.progress(f"{len(answers)} sites: {listed(self.names)}")
        return {site: answers[site] for site in self.names}

    def _first_arrivals(self, request: Request[Any]) -> dict[int, Arrival]:
        """Greet nodes as they connect, until all have, one refuses, or the time is up."""
        content, size, _ = self._encode(request)
        timeout = self._settings.timeout
        deadline = time.monotonic() + min(timeout, CONNECT_SECONDS)
        wanted = self._settings.sites or 1
        arrivals: dict[int, Arrival] = {}
        while True:
            nodes = wait_for_nodes(self.grid, wanted, min(timeout, GATHER_SECONDS))
            new = {node: name for node, name in nodes.items() if node not in arrivals}
            messages = [Message(content, node, request.category) for node in new]
            self.tally.bytes_to_sites += size * len(messages)
            replies = exchange(self.grid, messages, timeout)
            for node, enrolled in new.items():
                arrival = unwrap(enrolled or f"node {node}", replies.get(node), timeout)
                arrivals[node] = _under_enrolled_name(arrival, enrolled)
            headers = [arrival.header for arrival in arrivals.values()]
            # A simulation's nodes know how many they are, and no others will ever come.
            wanted = max((header.peers for header in headers), default=0) or wanted
            complete = len(arrivals) >= (wanted if isinstance(wanted, int) else len(wanted))
            refused = any(h.failure and h.failure.kind != "failure" for h in headers)
            if complete or refused or time.monotonic() >= deadline:
                return arrivals

    def _never_connected(self, present: Mapping[str, int]) -> dict[str, Failure]:
        wanted = self._settings.sites or 1
        if isinstance(wanted, tuple):
            return {
                site: Failure("failure", f"Site '{site}' is not connected; start it.")
                for site in wanted
                if site not in present
            }
        if len(present) >= wanted:
            return {}
        message = (
            f"{wanted - len(present)} of {wanted} sites did not connect. Those that did: "
            f"{listed(sorted(present)) or 'none'}. Start the others, or lower `sites`."
        )
        return {NO_SITE: Failure("failure", message)}


def _under_enrolled_name(arrival: Arrival, enrolled: str) -> Arrival:
    """A node's key proves only its enrolled name, so it may not answer under another."""
    if not enrolled or arrival.header.site == enrolled:
        return arrival
    if arrival.header.failure is not None:
        return Arrival(replace(arrival.header, site=enrolled))
    return failed(
        enrolled, f"calls itself '{arrival.header.site}'; set `name` in its site file to match"
    )
