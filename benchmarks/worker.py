"""Run jobs in another process, so that a crash or a hang costs one job and not the whole run."""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


def _serve(connection: Connection) -> None:
    while True:
        job = connection.recv()
        try:
            connection.send((job(), None))
        except Exception as error:
            summary = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            connection.send((None, f"{summary}\n{traceback.format_exc()}"))


class Worker:
    """A process that starts with its first job. Jobs and their results must pickle."""

    _process: Any = None

    def call(self, job: Callable[[], Any], seconds: float) -> Any:
        """If the job raises, crashes or takes too long, the error's first line says which."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")  # Neither JAX nor CUDA survives a fork.
            self._connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._connection.send(job)
            is_done = self._connection.poll(seconds)
            result, fault = self._connection.recv() if is_done else (None, "it ran out of time")
        except (EOFError, ConnectionError):
            self._process.join()
            result, fault = None, f"its process died with status {self._process.exitcode}"
        if fault:
            self.close()  # After some errors, CUDA refuses every later call of that process.
            raise ChildProcessError(fault)
        return result

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
            self._process = None
