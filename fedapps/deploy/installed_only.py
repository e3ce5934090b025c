"""Answer a SuperNode's messages with the installed fedapps, and never with a bundle's code.

    python -m fedapps.deploy.installed_only RUNTIME_API_ADDRESS SECRET_FILE

A stock SuperNode runs whatever code the coordinator submits, so no policy inside an app could bind
it. Under `--isolation process` it runs nothing, and leaves its tasks to another program: this one.
The bundle is never unpacked. This is the site's only module that uses Flower's private names.

Each message gets a process of its own, forked from one that has already imported the large
libraries, which would otherwise take most of a round.
"""

import importlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from flwr.app import Context, Error, Message
from flwr.common.constant import ErrorCode
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.retry import make_simple_http_retry_invoker
from flwr.supercore.runtime import RuntimeHttpClient

from fedapps.deploy.flower_version import require_tested_flower

_App = Callable[[Message, Context], Message]

_POLL_SECONDS = 0.2
_TASK_RUNNER = "flwr.supernode.runtime.run_clientapp"
# Not torch, which only training needs. Nor fedapps's clients: they are imported anew for each
# message, so that the fingerprint which they report is that of the code that answers.
_PRELOADED = (_TASK_RUNNER, "pandas", "pydantic", "scipy.linalg", "scipy.stats")


def serve_tasks(address: str, secret: bytes) -> NoReturn:
    """Take each task from the SuperNode at `address`, which gives them only to who has `secret`."""
    require_tested_flower()
    for library in _PRELOADED:
        importlib.import_module(library)
    signer = SuperExecAuthHttpInterceptor(
        master_secret=secret, protected_methods=frozenset({"/flwr.proto.Runtime/AcquireTask"})
    )
    node = RuntimeHttpClient.from_server_address(
        address,
        insecure=True,
        root_certificates=None,
        interceptors=[signer],
        retry_invoker=make_simple_http_retry_invoker(),
    )
    # An AgentApp's message is taken too: left unanswered, it would block the node for good.
    apps: dict[str, _App] = {TaskType.CLIENT_APP: _installed_fedapps, TaskType.AGENT_APP: _refusal}
    request = AcquireTaskRequest(supported_task_types=list(apps))
    while True:
        acquired = node.AcquireTask(request)
        if not acquired.token:
            time.sleep(_POLL_SECONDS)
            continue
        task = multiprocessing.get_context("fork").Process(
            target=_run_task, args=(apps[acquired.task.type], address, acquired.token)
        )
        task.start()
        task.join()


def _run_task(app: _App, address: str, token: str) -> None:
    """Call Flower's runner of one task, with its two steps that touch the bundle replaced."""
    runner = importlib.import_module(_TASK_RUNNER)
    replacements = {
        "install_from_fab": lambda *_bundle, **_options: None,
        "get_load_client_app_fn": lambda **_options: lambda *_bundle: app,
    }
    for name, replacement in replacements.items():
        getattr(runner, name)  # Fail here, rather than set a name that Flower no longer reads.
        setattr(runner, name, replacement)
    runner.run_clientapp(
        address, token, insecure=True, parent_pid=os.getppid(), runtime_dependency_install=False
    )


def _installed_fedapps(message: Message, context: Context) -> Message:
    from fedapps.client import app

    return app(message, context)


def _refusal(message: Message, context: Context) -> Message:
    reason = "This site runs only the fedapps that it has installed."
    return Message(Error(ErrorCode.LOAD_CLIENT_APP_EXCEPTION, reason), reply_to=message)


if __name__ == "__main__":
    serve_tasks(sys.argv[1], Path(sys.argv[2]).read_bytes())
