"""The Flower releases on which a site is known to run none of the coordinator's code."""

import importlib.metadata

from fedmethods.errors import InputError

TESTED_FLOWER_VERSIONS = ("1.42.0",)
"""Add a release only once tests/deploy passes on it: a site uses Flower's private names."""


def require_tested_flower() -> None:
    """Refuse a Flower whose private names may have come to mean something else."""
    version = importlib.metadata.version("flwr")
    if version not in TESTED_FLOWER_VERSIONS:
        raise InputError(
            f"This fedapps cannot guarantee that Flower {version} runs no code from the "
            "coordinator, so the site will not start. Install the tested version with "
            f'`pip install "flwr=={TESTED_FLOWER_VERSIONS[-1]}"`.'
        )
