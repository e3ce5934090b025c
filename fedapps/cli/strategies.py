"""`fedapps strategies`."""

from typing import Annotated

import typer

from fedapps.results.story import Block, Bullets, Table

_QUESTIONS = {
    "discovery": "What causes what, when sites differ by unknown interventions?",
    "granger": "Which site drives which, and where did an incident start?",
    "drift": "Can one model keep predicting while each site's features drift?",
}


def strategies(
    name: Annotated[str | None, typer.Argument(help="One strategy, to see its settings.")] = None,
) -> None:
    """List the strategies: what each does, releases and can be set to."""
    from rich.console import Console

    from fedapps.results.terminal import show_blocks

    show_blocks(_overview() if name is None else _details(name), Console())


def _overview() -> list[Block]:
    from fedapps.catalog import catalog

    families: dict[str, list[tuple[str, str, str]]] = {}
    for entry in catalog().values():
        row = (entry.name, entry.summary, ", ".join(sorted(entry.releases)))
        families.setdefault(entry.family, []).append(row)
    blocks: list[Block] = []
    for family, rows in families.items():
        header = ("strategy", "what it does", "what leaves a site")
        blocks += [_QUESTIONS.get(family, family), Table(header, rows), ""]
    return [*blocks, "`fedapps strategies NAME` explains the releases and lists the settings."]


def _details(name: str) -> list[Block]:
    from fedapps.catalog import find
    from fedapps.reference import keys_of
    from fedmethods.protocol.messages import RELEASE_MEANINGS, Release
    from fedmethods.protocol.settings import Settings

    entry = find(name)
    tables = {entry.name, entry.family, "privacy" if entry.private else entry.family}
    rows = [
        (key.name, key.default, key.description)
        for key in keys_of(Settings)
        if "." in key.name and key.name.partition(".")[0] in tables
    ]
    releases = [f"{kind}: {RELEASE_MEANINGS[kind]}" for kind in Release if kind in entry.releases]
    return [
        f"{entry.name}: {entry.summary}\n\nWhat can leave a site",
        Bullets(releases),
        "",
        Table(
            ("setting", "default", "meaning"),
            rows,
            "Change one with --set KEY=VALUE. docs/settings.md has the shared ones.",
        ),
    ]
