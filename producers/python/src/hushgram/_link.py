"""Keeps one hushgram-device running for a device, across kills and forks."""

from __future__ import annotations

import atexit
import itertools
import json
import os
import threading
import time

from hushgram._process import Process, finishing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from hushgram.types import Answer

# After a few starts in a row, the program is tried only this often, so a broken one costs the host nothing.
FREE_STARTS = 3
SECONDS_BETWEEN_STARTS = 60.0
# The program waits 2.5 seconds for a silent edge, and then skips that wait in later runs.
SECONDS_AT_CONTAINER_EXIT = 3.0

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_open_links: set[Link] = set()


def encode_line(request: dict[str, object]) -> bytes:
    return _encode(request).encode("ascii") + b"\n"


class Link:
    """Safe for any number of threads. `problem` is the last thing that went wrong on this side of the pipe."""

    def __init__(self, program: str | os.PathLike[str], first_lines: Callable[[], bytes]) -> None:
        self.problem = ""
        self._program = program
        self._first_lines = first_lines
        self._process: Process | None = None
        # It is reentrant because a signal handler or a finalizer may report in the middle of a call.
        self._lock = threading.RLock()
        self._ids = itertools.count(1)
        self._starts = 0
        self._last_start = 0.0
        _open_links.add(self)

    def send(self, line: bytes) -> Process | None:
        """Passes a line on without waiting, and returns the process that took it."""
        with self._lock:
            process = self._process
            if process is None or not process.is_running():
                process = self._start()
            if process is not None and not process.write(line):
                self.problem = "hushgram-device is not reading, so values were dropped"
                return None
            return process

    def ask(self, request: dict[str, object], seconds: float) -> Answer:
        """Sends a request and waits for its answer. Other threads may use the link meanwhile."""
        request_id = next(self._ids)
        process = self.send(encode_line({"id": request_id, **request}))
        deadline = time.monotonic() + seconds
        while process is not None:
            with self._lock:
                if process is not self._process:
                    break
                running = process.is_running()
                process.write(b"")
                process.read()
                if request_id in process.answers:
                    return process.answers.pop(request_id)
            if not running or time.monotonic() > deadline:
                self.problem = "hushgram-device did not answer"
                break
            time.sleep(0.001)
        return {"ok": False, "error": {"message": self.problem or "the device is closed"}}

    def drain(self) -> None:
        """Passes on any lines that were kept back while the program was stalled."""
        with self._lock:
            if self._process is not None:
                self._process.write(b"")

    def close(self) -> None:
        with self._lock:
            _open_links.discard(self)
            self.drain()
            self._release()

    def leave_to_parent(self) -> None:
        """After a fork, the child starts a program of its own when it first needs one."""
        self._lock = threading.RLock()
        self._starts = 0
        self._release()

    def _start(self) -> Process | None:
        self._release()
        now = time.monotonic()
        if now - self._last_start > SECONDS_BETWEEN_STARTS:
            self._starts = 0
        if self not in _open_links:
            return None
        if self._starts >= FREE_STARTS:
            self.problem = self.problem or "hushgram-device did not answer, and keeps exiting; reinstall hushgram"
            return None
        self._starts, self._last_start = self._starts + 1, now
        try:
            self._process = Process(self._program, self._first_lines())
        except Exception as error:
            self.problem = f"hushgram-device cannot start, so nothing is recorded: {error}; reinstall hushgram"
        return self._process

    def _release(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.release()


def _after_fork() -> None:
    for link in _open_links:
        link.leave_to_parent()
    finishing.clear()


@atexit.register
def _at_exit() -> None:
    for link in list(_open_links):
        link.drain()
    # A container ends with its first process, and takes the program with it. That process may be a shell or an init.
    if 1 in (os.getpid(), os.getppid()):
        for link in list(_open_links):
            link.close()
        deadline = time.monotonic() + SECONDS_AT_CONTAINER_EXIT
        while any(child.poll() is None for child in finishing) and time.monotonic() < deadline:
            time.sleep(0.005)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
