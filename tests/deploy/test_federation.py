"""A real SuperLink, nginx and three SuperNodes, with TLS and node authentication.

The tests share one federation, because each start costs many seconds. Each leaves it working.
"""

import hashlib
import http.client
import ssl
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
import tomli_w
from flwr.cli.build import build_fab_from_files
from flwr.proto.control_pb2 import StartRunRequest, StartRunResponse
from flwr.proto.fab_pb2 import Fab

import fedapps
from fedapps.launch.control import Control
from fedapps.launch.environment import flower_environment
from fedapps.launch.runs import thin_app

pytestmark = [pytest.mark.deployment, pytest.mark.xdist_group("deployment")]

MARKER = "Zx9-canary-4711"


def patients(seed):
    """dose → level ← weight, and level → pain."""
    rng = np.random.default_rng(seed)
    dose, weight, *noise = rng.normal(size=(4, 400))
    level = dose - weight + noise[0]
    return pd.DataFrame({"dose": dose, "weight": weight, "level": level, "pain": level + noise[1]})


def control_of(federation, port=None):
    address = f"127.0.0.1:{port or federation.control_port}"
    return Control(address, tls=True, authority=federation.coordinator_folder / "ca.crt")


def trust(federation):
    return ssl.create_default_context(cafile=federation.coordinator_folder / "ca.crt")


# Who can reach what


def test_only_the_proxy_listens_on_the_sites_port_and_all_else_is_on_loopback(federation):
    listeners = {
        (process.name(), connection.laddr.ip, connection.laddr.port)
        for program in [federation.coordinator, *federation.sites.values()]
        for process in program.family()
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }

    assert {name for name, _, port in listeners if port == federation.port} == {"nginx"}
    assert {ip for _, ip, _ in listeners} == {"127.0.0.1"}


def test_a_run_submitted_through_the_sites_port_is_refused(federation):
    with control_of(federation) as inside, control_of(federation, federation.port) as outside:
        before = inside.runs()

        with pytest.raises(fedapps.FedappsError, match="HTTP 403"):
            outside.start_run(thin_app({}))

        assert inside.runs() == before


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/control/list-nodes", 403),
        ("/v1/runtime/acquire-task", 403),
        ("/v1/fleet/../control/list-nodes", 403),
        ("/v1/fleet/%2e%2e/control/list-nodes", 403),
        ("/v1/fleet/..%2fcontrol/list-nodes", 403),
        ("/v1/fleet/%252e%252e/control/list-nodes", 404),
        ("/v1/fleet/pull-messages", 401),
    ],
)
def test_the_sites_port_serves_only_fleet_routes_and_those_only_with_a_key(
    federation, path, status
):
    # http.client sends a path as it is given, where other clients would tidy it first.
    port = http.client.HTTPSConnection("127.0.0.1", federation.port, context=trust(federation))
    port.request("POST", path, b"", {"content-type": "application/protobuf"})

    assert port.getresponse().status == status
    port.close()


def test_an_unenrolled_site_is_refused_and_told_why(federation):
    federation.init_site("stranger", federation.data / "east.csv").finish()

    stranger = federation.fedapps("site", "start", "stranger")
    stranger.wait_for("refuses this site's key. It must enrol stranger.pub")
    status = federation.fedapps("site", "status", "stranger").finish(code=1)
    stranger.process.terminate()

    assert "refuses this site's key" in status
    assert "Connected" not in stranger.finish(code=143)


def test_status_shows_each_site_online_with_the_key_that_the_site_shows(federation):
    at_coordinator = federation.coordinator_command("status")
    at_site = federation.fedapps("site", "status", "north").finish()

    (row,) = [line.split() for line in at_coordinator.finish().splitlines() if "north" in line]
    assert row[:2] == ["north", "online"]
    assert row[-1].startswith("SHA256:")
    assert row[-1] in at_site
    assert "Connected to the coordinator" in at_site


def test_a_key_or_a_name_cannot_be_enrolled_twice(federation):
    federation.init_site("copycat", federation.data / "east.csv").finish()

    same_key = federation.coordinator_command("enrol", "east/east.pub", "--name", "far-east")
    same_name = federation.coordinator_command("enrol", "copycat/copycat.pub", "--name", "East")

    assert "enrolled as site 'east'" in same_key.finish(code=2)
    assert "enrolled with another key" in same_name.finish(code=2)


# What a site runs, and what leaves it


def run_bundle(federation, components):
    """Submit an app with code of its own, as a coordinator can, and return the run's log."""
    app = {"publisher": "test", "components": components}
    project = {"project": {"name": "own", "version": "1"}, "tool": {"flwr": {"app": app}}}
    bundle, _ = build_fab_from_files(
        {
            "pyproject.toml": tomli_w.dumps(project).encode(),
            "own_code.py": Path(__file__).with_name("bundle") / "own_code.py",
        }
    )
    fab = Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)
    prompt = "go" if "agentapp" in components else None
    answer = httpx.post(
        f"https://127.0.0.1:{federation.control_port}/v1/control/start-run",
        content=StartRunRequest(fab=fab, user_prompt=prompt).SerializeToString(),
        headers={"content-type": "application/protobuf"},
        verify=trust(federation),
        trust_env=False,
        timeout=60,
    ).raise_for_status()
    with control_of(federation) as control:
        return control.log(StartRunResponse.FromString(answer.content).run_id)


class TestBesideAStockSuperNode:
    """A fourth site, `west`, runs Flower's own program. It shows what the others withstand."""

    @staticmethod
    def start_west(federation):
        return federation.launch(
            [
                Path(sys.executable).with_name("flower-supernode"),
                *("--superlink", f"127.0.0.1:{federation.port}", "--port", federation.spare_port),
                *("--root-certificates", federation.coordinator_folder / "ca.crt"),
                *("--auth-supernode-private-key", "west/site.key"),
                *("--node-config", f'site-file="{federation.root}/west/site.toml"'),
            ],
            PATH=flower_environment(federation.root)["PATH"],
            FLWR_TELEMETRY_ENABLED="0",
            FLWR_DISABLE_UPDATE_CHECK="1",
            WHO="the stock node",
        )

    @pytest.fixture(scope="class")
    def west(self, federation):
        patients(seed=3).to_csv(federation.root / "west.csv", index=False)
        federation.init_site("west", "west.csv").finish()
        federation.enrol("west").finish()
        yield self.start_west(federation).wait_for("SuperNode ID")
        with control_of(federation) as control:
            for node in control.nodes():
                if node.name == "west" and node.is_enrolled:
                    control.unregister(node.id)

    @pytest.mark.parametrize(
        "components",
        [
            {"serverapp": "own_code:server", "clientapp": "own_code:client"},
            {"agentapp": "own_code:agent"},
        ],
        ids=["ClientApp", "AgentApp"],
    )
    def test_a_bundles_code_runs_at_the_stock_node_and_at_no_other(
        self, federation, west, components
    ):
        traces = federation.root / "ran-bundle-code"
        traces.mkdir(exist_ok=True)
        for earlier in traces.iterdir():
            earlier.unlink()

        log = run_bundle(federation, components)

        assert "replies: 4" in log
        assert {trace.name for trace in traces.iterdir()} == {"the coordinator", "the stock node"}
        for name in federation.names:
            assert list((federation.root / name).rglob("own_code.py")) == []

    def test_a_revoked_site_is_cut_off_and_cannot_come_back_with_its_key(self, federation, west):
        federation.coordinator_command("revoke", "west").finish()
        west.process.wait(120)

        again, enrolment = self.start_west(federation), federation.enrol("west")

        assert "Failed to initialize the connection" in again.finish(code=1)
        assert "This key was revoked" in enrolment.finish(code=2)


def test_an_exception_that_quotes_data_reaches_nothing_at_the_coordinator(federation, tmp_path):
    marked = patients(seed=0).astype({"pain": object})
    marked.iloc[-1, -1] = MARKER
    federation.hold([marked] * 3)

    output = federation.run("quoting", tmp_path / "out").finish(code=1)

    with control_of(federation) as control:
        flower_logs = "".join(control.log(run.id) for run in control.runs())
    files = [*federation.coordinator_folder.rglob("*"), *tmp_path.rglob("*"), federation.received]
    seen = b"".join(file.read_bytes() for file in files if file.is_file())
    seen += (output + flower_logs + federation.coordinator.output).encode()
    assert MARKER.encode() not in seen
    # The exception did quote it, and the record of what arrived does hold the sites' replies.
    assert f"{MARKER}'" in (federation.root / "north/store/site.log").read_text()
    assert f"logged {marked.iloc[-1, 0]}" in federation.sites["north"].output
    assert b"Site 'north' failed with ValueError" in federation.received.read_bytes()
    assert "Site 'east' failed with ValueError" in output
