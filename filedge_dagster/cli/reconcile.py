"""The `reconcile` command."""

import click

from filedge_dagster.audit.database import Audit
from filedge_dagster.cli.common import json_option, print_findings, print_json, say
from filedge_dagster.cli.logs import progress_bar
from filedge_dagster.cli.repairs import each_table, repairs_of, tables_of
from filedge_dagster.cli.scope import CommandScope, run_scope
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.findings import Finding, Verification, errors_in
from filedge_dagster.destinations import wait_once
from filedge_dagster.operations.alerts import drain_or_warn
from filedge_dagster.operations.reconcile import reconcile


@click.command()
@click.argument("names", nargs=-1)
@run_scope
@json_option
@click.option("--deep", is_flag=True, help="Also compare every value with the landed or archived file.")
@click.option("--progress/--no-progress", default=None, help="Default: on a terminal.")
def command(
    names: tuple[str, ...], scope: CommandScope, as_json: bool, deep: bool, progress: bool | None
) -> None:
    """Compare each delivery's rows in the destination with the audit."""
    chosen = tables_of(scope, names)
    with scope.audit(create=True) as audit, wait_once():
        tables = each_table(scope, audit, chosen)
        results = {name: _reconcile(scope, audit, name, deep, deep and progress) for name in tables}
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
            if deep and result.ok:
                verdict += (
                    ", but not all its values could be compared" if result.findings else " and the files"
                )
            say(f"{name}: {result.summary['table']} {verdict} ({result.summary['rows']:,} rows)")
        print_findings(result.findings)
    raise click.exceptions.Exit(1 if errors_in(findings) else 0)


def _reconcile(
    scope: CommandScope, audit: Audit, name: str, deep: bool, progress: bool | None
) -> Verification:
    """Reconciles one entry. An unavailable destination becomes a finding, so the others are still checked."""
    try:
        runner = repairs_of(scope, audit, name).runner
        with progress_bar(name, progress) as runner.context.progress:
            return reconcile(runner, deep=deep)
    except Unavailable as error:
        return Verification("table", {}, [Finding.from_error(error, name)])
