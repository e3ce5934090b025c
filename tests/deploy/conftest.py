"""One real federation on loopback, set up and driven by the commands that people use."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from fedapps.deploy.proxy import find_nginx

ROOT = Path(__file__).parents[2]
PLANTED = Path(__file__).with_name("planted")
PATIENCE_SECONDS = 300  # For a loaded machine. Nothing waits this long unless a test is failing.
LOG_LINES_SHOWN = 15


class Program:
    """A process whose output goes to a file."""

    def __init__(self, command, log, environment):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, env=environment, cwd=log.parent, stdout=output, stderr=output
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_for(self, text, times=1):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            running = self.process.poll() is None
            if self.output.count(text) >= times:
                return self
            assert running, f"it ended without printing {text!r}:\n{self.output}"
            assert time.monotonic() < deadline, f"it never printed {text!r}:\n{self.output}"
            time.sleep(0.05)

    def finish(self, code=0):
        assert self.process.wait(PATIENCE_SECONDS) == code, self.output
        return self.output

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self):
        """End it as a power cut would: all of its processes at once, with no time to sign off."""
        family = self.family()
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    action(process)
        self.process.wait()


class Federation:
    """A coordinator called `heart` and three sites, whose files lie in `data`."""

    names = ("east", "north", "south")

    def __init__(self, root):
        self.root, self.coordinator_folder, self.data = root, root / "heart", root / "data"
        self.received = root / "received"
        self.programs, self.sites = [], {}
        self.environment = {
            "PATH": os.defpath,
            "HOME": str(root),
            "PYTHONPATH": os.pathsep.join([str(PLANTED), str(ROOT)]),
            "OMP_NUM_THREADS": "1",
            "MPLCONFIGDIR": os.getenv("MPLCONFIGDIR", str(Path.home() / ".cache/matplotlib")),
        }
        self.port, self.control_port, self.spare_port = free_ports(3)

    def launch(self, command, **variables):
        log = self.root / f"{len(self.programs)}.log"
        self.programs.append(Program(list(map(str, command)), log, self.environment | variables))
        return self.programs[-1]

    def fedapps(self, *arguments, **variables):
        return self.launch([sys.executable, "-m", "fedapps", *arguments], **variables)

    def coordinator_command(self, command, *arguments):
        return self.fedapps("coordinator", command, self.coordinator_folder, *arguments)

    def run(self, strategy, out, *arguments):
        return self.fedapps("run", strategy, "--on", "heart", "--out", out, *arguments)

    def start_coordinator(self):
        watched = {"RECORD_RECEIVED": str(self.received), "WHO": "the coordinator"}
        self.coordinator = self.fedapps("coordinator", "start", self.coordinator_folder, **watched)
        self.coordinator.wait_for("The coordinator is running")

    def init_site(self, name, data):
        invitation = self.coordinator_folder / "invitation.toml"
        return self.fedapps("site", "init", name, "--invitation", invitation, "--data", data)

    def enrol(self, name):
        return self.coordinator_command("enrol", self.root / name / f"{name}.pub")

    def start_site(self, name):
        self.sites[name] = self.fedapps("site", "start", name)
        return self.sites[name]

    def hold(self, frames):
        """Give the sites these tables, in the order of their names."""
        for name, frame in zip(self.names, frames, strict=True):
            frame.to_csv(self.data / f"{name}.csv", index=False)

    def set_up(self):
        self.data.mkdir()
        for name in self.names:
            (self.data / f"{name}.csv").touch()
        ports = ("--port", self.port, "--control-port", self.control_port)
        loopback = ("--host", "127.0.0.1", "--listen", "127.0.0.1")
        self.coordinator_command("init", *loopback, *ports).finish()
        made = [self.init_site(name, self.data / f"{name}.csv") for name in self.names]
        self.start_coordinator()
        for command in made:
            command.finish()
        for command in [self.enrol(name) for name in self.names]:
            command.finish()
        for site in [self.start_site(name) for name in self.names]:
            site.wait_for("Connected to the coordinator")

    def tear_down(self):
        """Stop everything as systemd would, and check that nothing of it is left."""
        running = [program for program in self.programs if program.process.poll() is None]
        processes = [process for program in running for process in program.family()]
        for program in running:
            program.process.terminate()
        for program in running:
            program.process.wait(PATIENCE_SECONDS)
        _, left = psutil.wait_procs(processes, timeout=10)
        assert left == []


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    if find_nginx() is None:
        pytest.skip("the deployment tests need nginx: sudo apt-get install nginx")
    federation = Federation(tmp_path_factory.mktemp("federation"))
    try:
        federation.set_up()
        yield federation
    finally:
        federation.tear_down()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Show with a failure what each site did last, which is where a stalled run has its cause."""
    report = yield
    if report.failed and (shared := item.funcargs.get("federation")):
        for name, site in shared.sites.items():
            last_lines = site.output.splitlines()[-LOG_LINES_SHOWN:]
            report.sections.append((f"site {name}", "\n".join(last_lines)))
    return report


@pytest.fixture
def needs():
    """Return a function that skips the test unless a program is installed."""
    return lambda program: shutil.which(program) or pytest.skip(f"{program} is not installed")
