"""A worker's child processes."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import send_handle

from service.errors import Unavailable
from service.settings import Settings

# A child that grew by more than this is not kept idle, so that the system gets its memory back.
LEAN_BYTES = 2**27
IDLE_SECONDS = 2.0

# The cores are shared out among children. One thread also adds in one order on any machine.
_ONE_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Launcher:
    """The worker's end of `service.jobs.launcher`."""

    def __init__(self, settings: Settings) -> None:
        self.warm = False
        self._lock = threading.Lock()
        self._line, theirs = Pipe()
        watched, self._lifeline = Pipe(duplex=False)
        with theirs, watched:
            descriptors = theirs.fileno(), watched.fileno()
            # It finds the modules that this process found, whatever the current folder holds.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "service.jobs.launcher", *map(str, descriptors)],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                process_group=0,
            )
        self._line.send(settings)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def fork(self) -> "Child":
        ours, theirs = Pipe()
        with self._lock, theirs:
            try:
                self.warm = self.warm or bool(self._line.recv())
                self._line.send(None)
                send_handle(self._line, theirs.fileno(), self._process.pid)
                return Child(self, self._line.recv(), ours)
            except (EOFError, OSError) as error:
                raise Unavailable("No process could be started for jobs.") from error

    def end(self, pid: int) -> int | None:
        with self._lock, suppress(EOFError, OSError):
            self._line.send(pid)
            return int(self._line.recv())
        return None

    def close(self) -> None:
        """End the launcher and all its children."""
        if self.alive:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._lifeline.close()
        self._process.wait()


@dataclass
class Child:
    launcher: Launcher
    pid: int
    line: Connection
    grown_bytes: int = 0
    idle_since: float = 0.0

    def end(self) -> int | None:
        """Kill it. Returns its exit code, which is its own if it was dead already."""
        with self.line:
            return self.launcher.end(self.pid)


class Pool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._launcher = Launcher(settings)
        self._idle: list[Child] = []
        self._lock = threading.Lock()
        self._closed = False

    @property
    def warm(self) -> bool:
        return self._launcher.warm and self._launcher.alive

    @contextmanager
    def child(self) -> Iterator[Child]:
        """Lend a child. An exception in the block kills it, since it may be in mid-task."""
        child = self._take_idle() or self._live_launcher().fork()
        try:
            yield child
        except BaseException:
            if not child.line.closed:
                child.end()
            raise
        child.idle_since = time.monotonic()
        with self._lock:
            self._idle.append(child)

    def tend(self) -> None:
        """End idle children that hold much memory, and replace a launcher that has died."""
        long_ago = time.monotonic() - IDLE_SECONDS
        with self._lock:
            fat = [c for c in self._idle if c.grown_bytes > LEAN_BYTES and c.idle_since < long_ago]
            self._idle = [child for child in self._idle if child not in fat]
        for child in fat:
            child.end()
        if not self.warm:
            self._live_launcher().fork().end()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._launcher.close()

    def _take_idle(self) -> Child | None:
        while True:
            with self._lock:
                if not self._idle:
                    return None
                child = self._idle.pop()
            # An idle child says nothing, so one that can be read from has died.
            if child.launcher.alive and not child.line.poll():
                return child
            child.end()

    def _live_launcher(self) -> Launcher:
        with self._lock:
            if not (self._closed or self._launcher.alive):
                self._launcher.close()
                self._launcher = Launcher(self._settings)
            return self._launcher
