"""Turns whatever stops a command into a message, an exit code and, with --json, a JSON document."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from filedge_dagster.cli.common import JSON_DUE, print_json, say, say_lines
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.core.interrupts import Terminated, preserve_interrupts, raise_on_sigterm
from filedge_dagster.core.redact import redact, redact_url

_MULTILINE_CODES = ("invalid_config", "ambiguous")
"""Errors that list their causes or matches, one on each line."""


@contextmanager
def reporting_failures(context: click.Context, arguments: Sequence[str]) -> Iterator[None]:
    """Reports what stops the block, and exits. A traceback shows only with FILEDGE_DEBUG."""
    with raise_on_sigterm():
        try:
            with preserve_interrupts():
                yield
            return
        except (click.exceptions.Exit, click.exceptions.NoArgsIsHelpError, BrokenPipeError):
            raise
        except KeyboardInterrupt as interrupt:
            cause = signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT
            error, exit_code = FiledgeError("interrupted", f"stopped by {cause.name}"), 128 + cause
        except click.Abort:
            error, exit_code = FiledgeError("not_confirmed", "nothing was changed"), 1
        except click.ClickException as wrong:
            if isinstance(wrong, click.UsageError) and wrong.ctx:
                say_lines(f"{wrong.ctx.get_usage()}\nTry '{wrong.ctx.command_path} --help'.\n", err=True)
            message = _without_secrets(wrong.format_message(), arguments)
            error, exit_code = FiledgeError("invalid_call", message), wrong.exit_code
        except Exception as caught:
            if debugging():
                raise
            is_os_error = isinstance(caught, OSError)
            error = FiledgeError("os_error", str(caught)) if is_os_error else as_filedge_error(caught)
            exit_code = 2 if isinstance(error, ConfigError) else 1
        if context.meta.get(JSON_DUE):
            with context.scope(cleanup=False):
                print_json({"error": str(error)})
        (say_lines if error.code in _MULTILINE_CODES else say)(f"Error: {error}", err=True)
        context.exit(exit_code)


def debugging() -> bool:
    """Whether errors should escape with their tracebacks."""
    return bool(os.environ.get("FILEDGE_DEBUG"))


def as_filedge_error(error: Exception) -> FiledgeError:
    """Returns `error` with a code. An unexpected one gets `internal_error`."""
    if isinstance(error, FiledgeError):
        return error
    return FiledgeError("internal_error", f"{type(error).__name__}: {error}. FILEDGE_DEBUG=1 shows where")


def _without_secrets(message: str, arguments: Sequence[str]) -> str:
    """Masks the URLs in one of Click's messages, which quote misplaced arguments."""
    for argument in arguments:
        for quoted in (argument, repr(argument)[1:-1]):
            message = message.replace(quoted, redact_url(quoted))
    return redact(message)
