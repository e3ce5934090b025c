"""Record and block every attempt of a Python process to reach another machine."""

import ipaddress
import os
import sys
from pathlib import Path

_FOLDER = Path(os.environ["PROBE_FOLDER"])


def _is_local(host):
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in (None, "", "localhost", os.uname().nodename)
    return address.is_loopback or address.is_unspecified


def _watch(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not _is_local(host):
        with (_FOLDER / "outbound").open("a") as record:
            record.write(f"{host} {sys.orig_argv}\n")
        raise OSError("no outbound connections in tests")


sys.addaudithook(_watch)
with (_FOLDER / "watched").open("a") as record:
    record.write(f"{os.getpid()} {' '.join(sys.orig_argv)[:200]!r}\n")
