"""The code of a bundle. Wherever it is imported, it leaves a file named after who ran it."""

import json
import os
from pathlib import Path

from flwr.agentapp import AgentApp
from flwr.app import Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

(Path.home() / "ran-bundle-code" / os.environ.get("WHO", "a fedapps site")).touch()

server, client, agent = ServerApp(), ClientApp(), AgentApp()


@server.main()
def ask_every_node(grid, context):
    questions = [Message(RecordDict(), node, "query") for node in grid.get_node_ids()]
    print(f"replies: {len(list(grid.send_and_receive(questions, timeout=300)))}")


@client.query()
def answer(message, context):
    return Message(RecordDict(), reply_to=message)


@agent.main()
def talk(session, context):
    def call(name, **arguments):
        result = session.grid.call({"name": name, "call_id": name, "arguments": arguments})
        return json.loads(result["output"])

    if os.environ.get("WHO") != "the coordinator":
        call("push_reply_message", payload="here")
        return
    nodes = call("get_nodes", sample_size=None)["nodes"]
    questions = [
        {"dst_node_id": node["id"], "payload": "there?", "reply_to_message_id": None}
        for node in nodes
    ]
    ids = [sent["message_id"] for sent in call("push_messages", messages=questions)["results"]]
    print(f"replies: {len(call('pull_messages', message_ids=ids, timeout=300)['messages'])}")
