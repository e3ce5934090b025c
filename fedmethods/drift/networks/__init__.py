"""The parts of the classification strategies that need torch."""

from importlib.util import find_spec

from fedmethods.errors import InputError

if find_spec("torch") is None:
    raise InputError(
        "This strategy trains a neural network, and torch is not installed. Install it with "
        "`pip install 'fedapps[torch]'`, or use `fedcausal-linear`, which needs no torch."
    )
