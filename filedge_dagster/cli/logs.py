"""Logs and progress, both on stderr."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from filedge_dagster.core.printable import printable
from filedge_dagster.core.redact import redact


class _Handler(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        message = redact(record.getMessage())
        if self._as_json:
            time = datetime.fromtimestamp(record.created, UTC).isoformat()
            line = json.dumps({"ts": time, "level": record.levelname, "message": message})
        else:
            line = printable(message)
        print(line, file=sys.stderr)  # Looked up each time, since the progress bar swaps it.


def guard_other_logs() -> None:
    """Redacts and escapes the warnings that no handler takes, such as those of libraries."""
    logging.lastResort = _Handler(as_json=False)
    logging.lastResort.setLevel(logging.WARNING)


def start_logging(level: int, log_format: str) -> None:
    logger = logging.getLogger("filedge_dagster")
    logger.handlers = [_Handler(log_format == "json")]
    logger.setLevel(level)


@contextmanager
def progress_bar(name: str, shown: bool | None) -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function that reports a stage's progress. By default, the bar shows only on a terminal."""
    if not (sys.stderr.isatty() if shown is None else shown):
        yield lambda stage, done, total: None
        return
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(f"{printable(name)}: Scanning", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=f"{printable(name)}: {stage}", completed=done, total=total
        )
