"""`redrop-quarantine`: turn a quarantine file into one that can be repaired and landed again."""

import os
from fnmatch import fnmatch
from pathlib import Path

import click

from filedge_dagster.cli.common import FindPipeline, pipeline_options, say
from filedge_dagster.cli.file_options import optional_pipeline
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.limits import Limits
from filedge_dagster.readers.contract import REDROP_SUFFIX
from filedge_dagster.readers.protect import WITHHELD
from filedge_dagster.readers.rows.quarantine import SUFFIX, quarantined_rows
from filedge_dagster.readers.scan import UNSPLIT


@click.command("redrop-quarantine")
@click.option(
    "--sidecar",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The quarantine file, as `lineage` names it.",
)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Where to write. Default: beside it, as NAME{REDROP_SUFFIX}.",
)
@click.option("--force", is_flag=True, help="Overwrite the output if it exists.")
@pipeline_options
def command(sidecar: Path, output: Path | None, force: bool, find_pipeline: FindPipeline) -> None:
    """Write quarantined rows as NDJSON, to repair and put in the landing folder.

    The pipeline reads that file whatever its own format, and keeps protected values as they are.
    """
    pipeline = optional_pipeline(find_pipeline)
    usual_name = sidecar.name.removesuffix(SUFFIX) + REDROP_SUFFIX
    output = output or sidecar.with_name(usual_name)
    if output.exists() and output.samefile(sidecar):
        raise ConfigError("invalid_config", "--output is the quarantine file itself")
    if output.exists() and not force:
        remedy = "Choose another --output, or overwrite it with --force"
        raise ConfigError("output_exists", f"{output} exists, and may hold repairs. {remedy}")
    partial = output.with_name(f".{output.name}.{os.getpid()}.tmp")
    count = withheld = 0
    try:
        with sidecar.open("rb") as lines, partial.open("wb") as out:
            for row in quarantined_rows(lines, str(sidecar), pipeline.limits if pipeline else Limits()):
                out.write(row)
                count += 1
                withheld += WITHHELD.encode() in row
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)
    say(f"Wrote {count} row(s) to {output}")
    if withheld and pipeline and pipeline.pgp:
        cause = "The rows hold no values, since the pipeline's files are encrypted"
        say(f"{cause}. Fill them in from the decrypted file, and remove {UNSPLIT}.", err=True)
    elif withheld:
        say(f"In {withheld} row(s), replace {WITHHELD} with the values from the landed file.", err=True)
    if pipeline:
        _advise(pipeline, output.name, usual_name)


def _is_known_only_by_name(pipeline: Pipeline) -> bool:
    """Whether repaired rows under another name would be read with settings that do not fit them."""
    if pipeline.format_name in ("json", "reader") or pipeline.row_columns != pipeline.columns:
        return True
    keys = ("skip_footer", "encoding", "header_record", "trailer_record", "rows_matching")
    return pipeline.format == "ndjson" and any(getattr(pipeline, key) for key in keys)


def _advise(pipeline: Pipeline, name: str, usual_name: str) -> None:
    if not fnmatch(name, pipeline.file_pattern.rpartition("/")[2]):
        say(f"Land it under a name that fits file_pattern {pipeline.file_pattern!r}.", err=True)
    if REDROP_SUFFIX not in name and _is_known_only_by_name(pipeline):
        say(f"Keep {REDROP_SUFFIX} in its name, or it is read as one of the sender's files.", err=True)
    if pipeline.source_manifest == "required":
        say("Land it with a sidecar, which this pipeline requires.", err=True)
    if pipeline.write_mode == "truncate":
        say(f"With write_mode truncate, land it as {usual_name}, or it will replace the table.", err=True)
