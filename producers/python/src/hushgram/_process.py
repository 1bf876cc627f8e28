"""One run of hushgram-device, and the pipes to it."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hushgram.types import Answer

# A host that writes faster than the program reads waits for it, but for no longer than this without progress.
STALL_SECONDS = 0.1
# While the program is stalled, lines wait in memory up to this size, and are then dropped.
MAX_UNWRITTEN_BYTES = 16 << 20


class _Child(subprocess.Popen):  # type: ignore[type-arg]
    def __del__(self) -> None:
        """The program is meant to outlive its host, so there is nothing to warn about."""


# Keeping the programs that are still finishing lets a later start collect their exit status.
finishing: list[_Child] = []


class Process:
    """It starts no thread, since one would make the host's `fork` unsafe."""

    def __init__(self, program: str | os.PathLike[str], first_lines: bytes) -> None:
        finishing[:] = [child for child in finishing if child.poll() is None]
        self._unwritten = bytearray(first_lines)
        self._unread = b""
        self._writing = self._stalled = False
        self._pipes: list[int] = []
        self.answers: dict[int, Answer] = {}
        try:
            self._pipes += os.pipe()
            self._pipes += os.pipe()
            # The host keeps the program's ends open too, so that a write to a dead program raises no SIGPIPE.
            their_input, self._input, self._output, their_output = self._pipes
            os.set_blocking(self._input, False)
            os.set_blocking(self._output, False)
            self._child = _Child(
                [program],
                stdin=their_input,
                stdout=their_output,
                stderr=subprocess.DEVNULL,
                # In a session of its own, the program outlasts Ctrl-C and finishes the send.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except BaseException:
            self._close_pipes()
            raise
        self.write(b"")

    def is_running(self) -> bool:
        return self._child.poll() is None

    def write(self, line: bytes) -> bool:
        """Writes a line, or keeps it for the next call if the program is stalled. False means that it was dropped."""
        fits = len(self._unwritten) < MAX_UNWRITTEN_BYTES
        if fits:
            self._unwritten += line
        # A signal handler that interrupts a write must not send the same bytes again.
        if not self._writing:
            self._writing = True
            try:
                self._drain()
            finally:
                self._writing = False
        return fits

    def _drain(self) -> None:
        waited = 0.0
        while self._unwritten:
            try:
                del self._unwritten[: os.write(self._input, self._unwritten[:65536])]
                waited, self._stalled = 0.0, False
            except BlockingIOError:
                if self._stalled or waited > STALL_SECONDS:
                    self._stalled = True
                    return
                time.sleep(0.001)
                waited += 0.001

    def read(self) -> None:
        """Moves the answers that have arrived into `answers`."""
        with contextlib.suppress(BlockingIOError):
            self._unread += os.read(self._output, 1 << 20)
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            answer: Answer = json.loads(line)
            self.answers[answer["id"]] = answer

    def release(self) -> None:
        """Closes the pipes. Once no process has them open, the program sends what it can and exits."""
        self._close_pipes()
        finishing.append(self._child)

    def _close_pipes(self) -> None:
        while self._pipes:
            with contextlib.suppress(OSError):
                os.close(self._pipes.pop())
