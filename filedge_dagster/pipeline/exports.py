"""Finds the exports of a Rivet entry that has many. Each of them runs as an entry named `N/<folder>`."""

import difflib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.entries import entries_with_sources, recorded_entries
from filedge_dagster.audit.records import Notice, Topic
from filedge_dagster.config.entries import LoadingEntry
from filedge_dagster.config.project import Project
from filedge_dagster.config.rivet import Rivet
from filedge_dagster.core.errors import ConfigError
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Listing
from filedge_dagster.core.printable import printable
from filedge_dagster.core.settings import suggest
from filedge_dagster.destinations.names import PREFIX, split_name
from filedge_dagster.manifests.rivet import layout
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.result import Counts, RunResult

_SPECIAL_IN_URL = re.compile(r"[?#%@:*\[\]\\]")


class AuditedExports(NamedTuple):
    """The names of the entries and exports that the audit knows."""

    recorded: Collection[str] = ()
    delivered: Collection[str] = ()
    """The exports that have had a run, and so may have filled their table."""

    @classmethod
    def read(cls, audit: Audit) -> "AuditedExports":
        with audit.connect() as connection:
            return cls(recorded_entries(connection), entries_with_sources(connection))


class ExportSurvey(NamedTuple):
    names: list[str]
    """The exports that may run. One whose folder has gone is among them, and runs as an empty one."""
    findings: list[Finding]
    """What is wrong with the folders themselves."""


def with_exports(project: Project, audit: Audit, names: Iterable[str]) -> list[str]:
    """Returns these entries, each followed by the exports that the audit has of it. It lists no folder."""
    names = list(names)
    if not any(map(project.has_exports, names)):
        return names
    with audit.connect() as connection:
        recorded = recorded_entries(connection)
    found = ([name, *(f"{name}/{f}" for f in _folders_among(project, name, recorded))] for name in names)
    return list(dict.fromkeys(name for own in found for name in own))


def survey_exports(context: RunContext) -> ExportSurvey:
    """Lists the top level of an entry's folder. Raises `Unavailable` if it or the audit is out of reach."""
    return find_exports(
        context.project, context.name, context.folder.list(1), AuditedExports.read(context.audit)
    )


def record_exports(context: RunContext) -> ExportSurvey:
    """Surveys the exports, and stores what is wrong with their folders. An outage gives no export."""
    with context.stage("landing"), context.locked():
        survey = survey_exports(context)
        with context.writing() as session:
            context.report(session, Topic.EXPORT, map(Notice, survey.findings))
            context.report(session, Topic.AVAILABILITY, [], ["landing"])
        return survey
    return ExportSurvey([], [])


def export_context(context: RunContext, name: str) -> RunContext:
    """Returns the context of an export, or of its entry, in the same run."""
    return replace(context, name=name, result=RunResult())


def entry_runs(context: RunContext) -> Iterator[RunContext]:
    """Yields what to run for a name: the entry itself, or its exports. Their survey is in its result."""
    project, name = context.project, context.name
    if project.has_exports(name):
        yield from (export_context(context, export) for export in record_exports(context).names)
    elif (owner := project.owner_of(name)) == name:
        yield context
    else:
        _require_export(export_context(context, owner), name)
        yield context


def total_as_json(name: str, results: Mapping[str, RunResult]) -> dict[str, Any]:
    """Returns an entry's result as JSON. That of one with many exports adds theirs up, and lists each."""
    if not (exports := {other: result.as_json() for other, result in results.items() if other != name}):
        return results[name].as_json()
    total = RunResult(**Counts.total(results.values()))  # type: ignore[arg-type]
    for result in results.values():
        total.files += result.failures
        total.findings += result.findings
        total.error = total.error or result.error
    return total.as_json() | {"exports": exports}


def _require_export(owner: RunContext, name: str) -> None:
    """Raises `ConfigError` unless an export may run."""
    if name not in (survey := survey_exports(owner)).names:
        for finding in (finding for finding in survey.findings if f"{owner.name}/{finding.path}" == name):
            raise ConfigError(finding.code, f"{name}: {finding.message}")
        raise ConfigError("unknown_entry", f"no export is named {name!r}. {suggest(name, survey.names)}")


def find_exports(project: Project, name: str, listing: Listing, audited: AuditedExports) -> ExportSurvey:
    """Decides which of the folders in a listing of an entry's top level may load."""
    entry = cast(Rivet, project.entry(name))
    present = export_folders(listing)
    gone = set(_folders_among(project, name, audited.recorded)).difference(present)
    folders = sorted({*gone, *(folder for folder in present if not entry.is_ignored(folder))})
    unknown = [f for f in entry.exports if f not in folders and not entry.is_ignored(f)]
    refusals = dict(_misnamed(entry, folders, listing))
    usable = [folder for folder in folders if folder not in refusals]
    refusals |= dict(_unprotected(entry, usable, unknown)) | dict(_collisions(project, name, usable, audited))
    findings = [Finding.error(code, printable(folder), cause) for folder, (code, cause) in refusals.items()]
    for folder in unknown:
        cause = f"exports names this folder, and there is none. {suggest(folder, map(printable, present))}"
        findings.append(Finding.error("export_unknown", folder, cause))
    for folder in sorted(folder for folder in gone if f"{name}/{folder}" in audited.delivered):
        cause = f"its folder has gone. The table {entry.table_of(folder)} keeps its rows"
        findings.append(Finding.warning("export_missing", folder, cause))
    if stray := next(filter(layout.is_manifest, sorted(listing.files)), None):
        cause = "it lies directly in dir, where it is not loaded. Each export needs a folder of its own"
        findings.append(Finding.error("export_misplaced", stray, cause))
    for link in sorted(link for link in listing.unsafe_links if not entry.is_ignored(link)):
        findings.append(Finding.warning("unsafe_path", printable(link), "this link leads outside the folder"))
    return ExportSurvey([f"{name}/{folder}" for folder in folders if folder not in refusals], findings)


def export_folders(listing: Listing) -> list[str]:
    """Returns the folders in a listing of one level that may hold an export."""
    return sorted(f for f in listing.unscanned if f and f != "lost+found" and not layout.is_set_aside(f))


_Refusals = Iterator[tuple[str, tuple[str, str]]]
"""Each folder that must not load, with the code and the cause."""


def _misnamed(entry: Rivet, folders: list[str], listing: Listing) -> _Refusals:
    is_one_export = any(map(layout.is_manifest, listing.files))
    for folder in folders:
        table = entry.table_of(folder)
        is_part = "=" in folder or (is_one_export and folder == layout.BASELINE_FOLDER)
        if not folder.isprintable() or (_SPECIAL_IN_URL.search(folder) and "://" in entry.dir):
            yield folder, ("export_misnamed", "its name has a character that cannot be used. Rename it")
        elif any(part.lower().startswith(PREFIX) for part in (table, split_name(table)[1])):
            yield folder, ("export_misnamed", f"the table name {table!r} is reserved. {_own_table(folder)}")
        elif is_part and folder not in entry.exports:
            cause = "it is named like a part of one export. Point dir at the folder above, or drop {export}"
            yield folder, ("export_misplaced", f"{cause} from dest_table")


def _unprotected(entry: Rivet, folders: list[str], unknown: list[str]) -> _Refusals:
    """Holds back the folder that a misspelt name in `exports` may mean, if that item protects columns."""
    unlisted = [folder for folder in folders if folder not in entry.exports]
    for meant in (name for name in unknown if entry.exports[name].concealed):
        near = difflib.get_close_matches(meant.lower(), [folder.lower() for folder in unlisted], n=1)
        for folder in (folder for folder in unlisted if folder.lower() in near):
            cause = f"it is not loaded, since the columns that are protected for {meant!r} may be its own"
            yield (
                folder,
                ("export_unknown", f"{cause}. Correct that name, or list this one under exports too"),
            )


def _collisions(project: Project, name: str, folders: list[str], audited: AuditedExports) -> _Refusals:
    """Refuses exports that would share a table, except the one that is configured so or came first."""
    entry = cast(Rivet, project.entry(name))
    others = [other for other in sorted(audited.delivered) if project.owner_of(other) not in (name, other)]
    others = [other for other in others if not _is_ignored(project, other)]
    by_table, declared = defaultdict(list), project.table_writers
    for writer in dict.fromkeys((*declared, *others, *(f"{name}/{f}" for f in folders))):
        table = cast(LoadingEntry, project.entry(writer)).dest_table or ""
        by_table[table.lower().rpartition(".")[2]].append(writer)
    for folder in folders:
        own, table = f"{name}/{folder}", entry.table_of(folder)
        namesakes = by_table[table.lower().rpartition(".")[2]]
        rivals = [other for other in namesakes if other != own and project.share_a_table(own, other)]
        if own in audited.delivered:
            rivals = [other for other in rivals if other in audited.delivered or other in declared]
        if rivals and own not in declared:
            cause = f"it is not loaded, since {rivals[0]} has the table {table!r} too"
            yield folder, ("table_taken", f"{cause}. {_own_table(folder)}")


def _own_table(folder: str) -> str:
    return f"Set dest_table for {folder!r} under exports"


def _folders_among(project: Project, name: str, names: Iterable[str]) -> list[str]:
    own = (other for other in names if other != name and project.owner_of(other) == name)
    return sorted(other.rpartition("/")[2] for other in own if not _is_ignored(project, other))


def _is_ignored(project: Project, export: str) -> bool:
    name, _, folder = export.rpartition("/")
    return project.rivet[name].is_ignored(folder)
