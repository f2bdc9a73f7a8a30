"""The `reconcile` command."""

import click

from filedge_dagster.audit.database import Audit
from filedge_dagster.cli.common import json_option, print_findings, print_json, say
from filedge_dagster.cli.repairs import repairs_of, tables_of
from filedge_dagster.cli.scope import CommandScope, run_scope
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.destinations import wait_once
from filedge_dagster.operations.alerts import drain_or_warn


@click.command()
@click.argument("names", nargs=-1)
@run_scope
@json_option
def command(names: tuple[str, ...], scope: CommandScope, as_json: bool) -> None:
    """Compare each delivery's rows in the destination with the audit."""
    chosen = tables_of(scope, names)
    with scope.audit(create=True) as audit, wait_once():
        results = {name: _reconcile(scope, audit, name) for name in chosen}
        if not scope.config:
            drain_or_warn(scope.project, audit, chosen)
    findings = [finding for result in results.values() for finding in result.findings]
    if as_json:
        print_json(
            Verification("table", {name: r.summary for name, r in results.items()}, findings).as_json()
        )
    for name, result in () if as_json else results.items():
        if result.summary:
            verdict = "agrees with the audit" if result.ok else "differs from the audit"
            say(f"{name}: {result.summary['table']} {verdict} ({result.summary['rows']:,} rows)")
        print_findings(result.findings)
    raise click.exceptions.Exit(1 if findings else 0)


def _reconcile(scope: CommandScope, audit: Audit, name: str) -> Verification:
    """Reconciles one entry. An unavailable destination becomes a finding, so the others are still checked."""
    try:
        return repairs_of(scope, audit, name).reconcile()
    except Unavailable as error:
        return Verification("table", {}, [Finding.from_error(error, name)])
