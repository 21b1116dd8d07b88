"""The process that loads every kernel once, and forks a warm child whenever it is asked.

So a child costs milliseconds and shares its code with the others, and killing one is cheap.
Its two arguments are descriptors: a connection to the worker, and a pipe that the worker holds
open for as long as it lives.
"""

import importlib
import os
import signal
import sys
import threading
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle


def main() -> None:
    worker, lifeline = Connection(int(sys.argv[1])), int(sys.argv[2])
    # A signal to the whole service is the worker's to act on, and must not look like a crash.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    _watch(lifeline)
    # Imported only now, so that the slow start is watched too.
    child = importlib.import_module("service.jobs.child")
    settings = worker.recv()
    child.prepare(settings)
    worker.send("warm")
    # The one other thread is the watcher, which holds no lock.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    while True:
        doomed = worker.recv()
        if doomed is not None:
            worker.send(_end(doomed))
            continue
        with Connection(recv_handle(worker)) as line:
            if pid := os.fork():
                worker.send(pid)
                continue
            worker.close()
            _watch(lifeline)
            child.serve(line, settings)


def _end(pid: int) -> int:
    """Kill a child, and return its exit code, which is its own if it was dead already."""
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _watch(lifeline: int) -> None:
    def follow_the_worker() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=follow_the_worker, daemon=True).start()


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main()
