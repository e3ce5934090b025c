"""Start other programs so that none of them outlives this one."""

import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import IO, NoReturn

from fedmethods.errors import InputError

LOOPBACK = "127.0.0.1"

_KEEPER = Path(__file__).with_name("keeper.py")


@contextmanager
def kept(
    command: Sequence[str | Path],
    *,
    environment: Mapping[str, str],
    directory: Path,
    grace: float,
    output: IO[bytes] | int | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command`, and on leaving the block end it and every process that it started.

    They also end if this process is killed. The command has `grace` seconds to obey SIGTERM.
    `output` takes its standard output and error, which otherwise are this process's.
    """
    if sys.platform == "win32":
        raise InputError("fedapps starts Flower on Linux and macOS only. On Windows, use WSL.")
    keeper = subprocess.Popen(
        # -P: this folder's ray.py must not be importable as `ray`.
        [sys.executable, "-P", _KEEPER, str(grace), *command],
        env=environment,
        cwd=directory,
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=None if output is None else subprocess.STDOUT,
        # Ctrl-C then reaches only this process, which takes things down in order.
        start_new_session=True,
    )
    assert keeper.stdin is not None
    try:
        yield keeper
    finally:
        keeper.stdin.close()
        # A process forked from this one would hold the pipe open.
        keeper.terminate()
        keeper.wait()


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise `SystemExit`, so that clean-up runs as it does on Ctrl-C.

    Handlers that the program has set itself, `nohup`'s among them, are left alone.
    """

    def unwind(number: int, _frame: FrameType | None) -> NoReturn:
        raise SystemExit(128 + number)

    can_handle = sys.platform != "win32" and threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if can_handle else ()
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def free_port() -> int:
    """Return a loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
