"""`validate`: try a file against a pipeline, and load nothing."""

import json
import sys
from typing import Any

import click

from filedge_dagster.cli.common import FindPipeline, json_option, pipeline_options, print_json, say
from filedge_dagster.cli.file_options import file_options, opened, with_flags
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.pipeline.plan.stated import false_records
from filedge_dagster.readers import CodeColumn
from filedge_dagster.readers.dry_run import MOST_FAILURES, ValidationResult, check_file

_SHOWN = 50


@click.command("validate")
@file_options
@pipeline_options
@click.option("--sample-rows", type=click.IntRange(min=1), help="Check only this many rows.")
@json_option
def command(
    file: str, find_pipeline: FindPipeline, sample_rows: int | None, as_json: bool, **flags: Any
) -> None:
    """List the rows of FILE that a pipeline would refuse.

    Exits 1 if there are any, and 2 if the file cannot be read. `verify` checks its sidecar.
    """
    pipeline = find_pipeline()
    settings = with_flags(pipeline, **flags)
    try:
        with opened(file, pipeline) as source:
            checked = check_file(source, settings, _codes(pipeline), sample_rows)
    except BadInput as error:
        raise ConfigError(error.code, error.detail) from None
    for member, report in checked.reports:
        for finding in false_records(source.name, settings, report):
            failure = {
                "row": None,
                "line": None,
                "column": None,
                "error": f"{finding.code}: {finding.message}",
            }
            checked.failures.append({**failure, **({} if member is None else {"member": member})})
    if as_json:
        found = {"failures": checked.failures, "undeclared_columns": checked.undeclared}
        print_json({"rows_checked": checked.rows, **found, "dialect": checked.dialect})
    else:
        _print(checked)
    sys.exit(1 if checked.failures else 0)


def _codes(pipeline: Pipeline) -> CodeColumn | None:
    if pipeline.write_mode != "cdc" or not pipeline.cdc:
        return None
    return CodeColumn.of(pipeline.cdc)


def _print(checked: ValidationResult) -> None:
    say(f"Read as {json.dumps(checked.dialect, ensure_ascii=False)}" if checked.dialect else "Read as it is")
    if checked.undeclared:
        say(f"Not declared, so not loaded: {', '.join(checked.undeclared)}")
    for failure in checked.failures[:_SHOWN]:
        place = f"row {failure['row']} (line {failure['line']}): " if failure["row"] else ""
        if "member" in failure and f"member {failure['member']!r}" not in str(failure["error"]):
            place = f"member {failure['member']!r}: {place}"
        say(f"{place}{failure['error']}")
    count = len(checked.failures)
    if count > _SHOWN:
        say(f"... and {count - _SHOWN:,} more, which --json lists")
    stopped = ", where checking stopped" if count >= MOST_FAILURES else ""
    failures = "1 failure" if count == 1 else f"{count:,} failures"
    say(f"{checked.rows:,} rows checked, {failures}{stopped}")
