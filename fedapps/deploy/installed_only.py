"""Answer a SuperNode's messages with the installed fedapps, and never with a bundle's code.

    python -m fedapps.deploy.installed_only RUNTIME_API_ADDRESS SECRET_FILE

A stock SuperNode runs whatever code the coordinator submits, so no policy inside an app could bind
it. Under `--isolation process` it runs nothing, and leaves its tasks to another program: this one.
The bundle is never unpacked. This is the site's only module that uses Flower's private names.

Each message gets a process of its own, forked from one that has already imported the large
libraries, which would otherwise take most of a round.
"""

import importlib
import importlib.metadata
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from fedmethods.errors import InputError

if TYPE_CHECKING:
    from flwr.app import Context, Message

TESTED_FLOWER_VERSIONS = ("1.42.0",)
"""The releases on which tests/deploy has shown that no bundle's code runs."""

_POLL_SECONDS = 0.2
# Not torch, which only training needs. And none of fedapps: it is imported anew for each message,
# so that the fingerprint which it reports is that of the code that answers.
_PRELOADED = ("numpy", "pandas", "pydantic", "scipy.linalg", "scipy.special", "scipy.stats")


def require_tested_flower() -> None:
    """Refuse a Flower whose private names may have come to mean something else."""
    version = importlib.metadata.version("flwr")
    if version not in TESTED_FLOWER_VERSIONS:
        raise InputError(
            f"This fedapps cannot guarantee that Flower {version} runs no code from the "
            "coordinator, so the site will not start. Install the tested version with "
            f'`pip install "flwr=={TESTED_FLOWER_VERSIONS[-1]}"`.'
        )


def serve_tasks(address: str, secret: bytes) -> NoReturn:
    """Take each task from the SuperNode at `address`, which gives them only to who has `secret`."""
    require_tested_flower()
    from flwr.proto.runtime_pb2 import AcquireTaskRequest
    from flwr.supercore.constant import TaskType
    from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
    from flwr.supercore.retry import make_simple_http_retry_invoker
    from flwr.supercore.runtime import RuntimeHttpClient

    run_task = _without_bundles()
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
    # An AgentApp's message gets the same treatment: left unanswered, it would block the node.
    request = AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP, TaskType.AGENT_APP])
    while True:
        acquired = node.AcquireTask(request)
        if not acquired.token:
            time.sleep(_POLL_SECONDS)
            continue
        task = multiprocessing.get_context("fork").Process(
            target=run_task, args=(address, acquired.token)
        )
        task.start()
        task.join()


def _without_bundles() -> Callable[[str, str], None]:
    """Return Flower's runner of one task, with its steps that touch the bundle replaced."""
    runner = importlib.import_module("flwr.supernode.runtime.run_clientapp")
    replacements = {
        "install_from_fab": lambda *_bundle, **_options: None,
        "get_load_client_app_fn": lambda **_options: lambda *_bundle: _installed_client_app,
    }
    for name, replacement in replacements.items():
        getattr(runner, name)  # Fail here, rather than set a name that Flower no longer reads.
        setattr(runner, name, replacement)

    def run_task(address: str, token: str) -> None:
        runner.run_clientapp(
            address, token, insecure=True, parent_pid=os.getppid(), runtime_dependency_install=False
        )

    return run_task


def _installed_client_app(message: "Message", context: "Context") -> "Message":
    from fedapps.client import app

    return app(message, context)


if __name__ == "__main__":
    serve_tasks(sys.argv[1], Path(sys.argv[2]).read_bytes())
