"""A real SuperNode against a stand-in SuperLink that lets it connect and then fails one route."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from flwr.proto.fleet_pb2 import ActivateNodeResponse
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatResponse

from fedapps.launch.environment import flower_environment
from fedapps.launch.processes import free_port

ANSWERS = {
    "activate-node": ActivateNodeResponse(node_id=7).SerializeToString(),
    "send-node-heartbeat": SendNodeHeartbeatResponse(success=True).SerializeToString(),
}


@pytest.mark.parametrize("broken", ["pull-messages", "send-node-heartbeat"])
def test_a_node_that_has_stopped_working_signs_off_and_exits(tmp_path, broken):
    asked = []

    class SuperLink(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            route = self.path.removeprefix("/v1/fleet/")
            asked.append(route)
            self.send_response(500 if route == broken else 200)
            self.end_headers()
            self.wfile.write(ANSWERS.get(route, b""))

    with ThreadingHTTPServer(("127.0.0.1", 0), SuperLink) as link:
        threading.Thread(target=link.serve_forever, daemon=True).start()
        command = [sys.executable, "-m", "fedapps.deploy.exiting_node", "--insecure"]
        command += ["--superlink", f"127.0.0.1:{link.server_port}", "--port", str(free_port())]
        command += ["--isolation", "process"]
        try:
            subprocess.run(command, env=flower_environment(tmp_path), timeout=120, check=False)
        finally:
            link.shutdown()

    assert broken in asked
    assert "deactivate-node" in asked
