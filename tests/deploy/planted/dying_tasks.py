"""The site's task runner, whose first task is terminated at a step of Flower's that is named.

python -m dying_tasks RUNTIME_API_ADDRESS STEP
"""

import importlib
import multiprocessing
import signal
import sys

from fedapps.deploy.installed_only import serve_tasks

address, step = sys.argv[1:]
runner = importlib.import_module("flwr.supernode.runtime.run_clientapp")
real_step, died = getattr(runner, step), multiprocessing.get_context("fork").Event()


def fatal_once(*arguments, **options):
    if not died.is_set():
        died.set()
        signal.raise_signal(signal.SIGTERM)
    return real_step(*arguments, **options)


setattr(runner, step, fatal_once)
serve_tasks(address, b"any secret")
