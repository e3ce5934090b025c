"""Runs fedapps's ServerApp once for each study, so that Ray has to start only once."""

import json
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import ServerApp

import fedapps

app = ServerApp()


@app.main()
def main(grid, context):
    out = Path(context.run_config["out"])
    for study in json.loads(Path(context.run_config["studies"]).read_text()):
        config = {"out": str(out), "settings": json.dumps(study)}
        fedapps.server_app(grid, Context(context.run_id, 0, {}, context.state, config))
        out.rename(out.with_name(study["strategy"]))
    fedapps.load(fedapps.IPeriScores().start(grid)).save(out.with_name("own-serverapp"))
