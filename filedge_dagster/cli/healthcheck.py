"""The `healthcheck` command."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import click

from filedge_dagster.audit.database import Audit
from filedge_dagster.cli.common import config_option, json_option, print_json, print_table
from filedge_dagster.cli.scope import CommandScope, audit_scope
from filedge_dagster.config.entries import Entry, LoadingEntry, Pipeline
from filedge_dagster.core.errors import ConfigError, FiledgeError
from filedge_dagster.destinations import peek_table, probe
from filedge_dagster.storage import open_folder


@click.command()
@config_option
@audit_scope
@json_option
def command(scope: CommandScope, as_json: bool) -> None:
    """Check that the audit database, the destinations and the landing folders answer.

    Also lists what the next load will change in each table to fit the config. Creates and changes nothing.
    """
    try:
        project = scope.project
    except ConfigError as error:
        if not scope.config or error.code != "invalid_config" or not os.path.exists(scope.config):
            raise
        # Filedge exits 1 for an invalid config.
        checks = [{"name": "config", "ok": False, "error": str(error), "latency_ms": None}]
    else:
        checks = [_check("audit_db", partial(_probe_audit, project.audit_db_url))]
        loading = {
            name: e for name, e in project.entries.items() if isinstance(e, LoadingEntry) and e.dest_table
        }
        checks += _check_destinations(loading)
        for name, entry in () if scope.config else project.entries.items():
            checks.append(_check("landing", partial(_probe_folder, entry)) | {"entry": name})
    healthy = all(check["ok"] for check in checks)
    if as_json:
        print_json({"healthy": healthy, "checks": checks})
    else:
        rows = [[f"{c['name']} {c.get('entry', '')}", c["latency_ms"], _result(c)] for c in checks]
        print_table(["check", "ms", "result"], rows)
    raise click.exceptions.Exit(0 if healthy else 1)


def _check(name: str, attempt: Callable[[], None]) -> dict[str, Any]:
    started, problem = time.monotonic(), None
    try:
        attempt()
    except FiledgeError as error:
        problem = str(error)
    latency_ms = round((time.monotonic() - started) * 1000, 1)
    return {"name": name, "ok": not problem, "error": problem, "latency_ms": latency_ms}


def _result(check: dict[str, Any]) -> str:
    changes = check.get("changes")
    return check["error"] or (f"ok. The next load will {'; '.join(changes)}" if changes else "ok")


def _check_destinations(entries: Mapping[str, LoadingEntry]) -> Iterator[dict[str, Any]]:
    """Yields a check for each destination, and for each of its tables that differs from the config."""
    connectors = [entry.connector for entry in entries.values() if entry.connector]
    for place, connector in enumerate(connectors):
        if connector in connectors[:place]:
            continue
        yield (reached := _check("destination", partial(probe, connector)))
        for name, entry in entries.items():
            if reached["ok"] and isinstance(entry, Pipeline) and entry.connector == connector:
                changes: list[str] = []
                check = _check("table", partial(_compare_table, entry, changes))
                if changes or not check["ok"]:
                    yield check | {"entry": name, "changes": changes}


def _compare_table(pipeline: Pipeline, changes: list[str]) -> None:
    from filedge_dagster.readers.plan import ReadPlan

    declared = ReadPlan(pipeline, None, use_keys=False).schema if pipeline.has_format else None
    if pipeline.connector and pipeline.dest_table and declared is not None:
        with peek_table(pipeline.connector, pipeline.dest_table) as table:
            changes += table.schema_changes(declared) if table else []


def _probe_audit(url: str) -> None:
    with Audit(url, create=False) as audit:
        audit.probe()


def _probe_folder(entry: Entry) -> None:
    open_folder(entry.dir, entry.storage_options).list(1)
