"""Finds files in a pipeline's folder that look like data, and that no entry would ever read."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress

from filedge_dagster.audit.records import Notice
from filedge_dagster.audit.tables import storable
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.errors import Unavailable
from filedge_dagster.core.findings import Finding
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.companions import NameTemplate
from filedge_dagster.storage.scan import FolderScan, delivery_pattern, matcher

_DATA = re.compile(
    r"\.(csv|tsv|psv|txt|dat|json|jsonl|ndjson|xml|parquet|pq|avro|orc|xls[xmb]?|ods|zip|tar|tgz|gz|zst|bz2|xz|pgp|gpg)$"
)
_NO_DATA = re.compile(r"(^|/)(readme|license|notes|changelog|requirements)[^/]*$|\.(manifest|schema)\.json$")


def unclaimed_files(context: RunContext, look: FolderScan) -> list[str]:
    """The unclaimed files among those that were listed."""
    if len(look.files) == len(look.paths):
        return []
    rest = (look.files.keys() - look.companions.paths).difference(look.paths, *look.parts.values())
    others = list(filter(_looks_like_data, rest))
    is_claimed = _claims(context) if others else bool
    return sorted(path for path in others if context.owns(path) and not is_claimed(path))


def unclaimed_notices(context: RunContext, look: FolderScan, reported: Collection[str]) -> list[Notice]:
    """A notice for each unclaimed file, and for each sub-folder out of the pattern's reach that holds any."""
    advice = "To load it, change file_pattern. Otherwise move it away, or acknowledge this"
    found = dict.fromkeys(
        unclaimed_files(context, look), f"it looks like data, and no pipeline matches it. {advice}"
    )
    for folder in filter(context.owns, (f"{name}/" for name in look.unscanned)):
        if not _claims(context)(folder) and (
            storable(folder) in reported or _holds_unclaimed(context, folder)
        ):
            found[folder] = f"this folder holds data files that no pipeline matches. {advice}"
    return [
        Notice(Finding.warning("unclaimed_file", context.folder.locate(p), text), p)
        for p, text in found.items()
    ]


def _holds_unclaimed(context: RunContext, folder: str) -> bool:
    entry, is_claimed = context.entry, _claims(context)
    with suppress(Unavailable):  # A folder that cannot be listed is none that the pipeline is meant to read.
        files = open_folder(f"{entry.dir.rstrip('/')}/{folder}", entry.storage_options).list().files
        return any(_looks_like_data(path) and not is_claimed(folder + path) for path in files)
    return False


def _looks_like_data(path: str) -> bool:
    lowered = path.lower()
    return bool(_DATA.search(lowered)) and not _NO_DATA.search(lowered) and _is_visible(path)


_is_visible = matcher("**")


def _reads(pipeline: Pipeline) -> Callable[[str], bool]:
    """Tells whether a path below a pipeline's folder is a data file of its own, or a companion."""
    is_data = matcher(delivery_pattern(pipeline.file_pattern, pipeline))
    keys = pipeline.checksum_file, pipeline.control_file, pipeline.ready_file
    templates = [NameTemplate(key) for key in keys if key]
    return lambda path: is_data(path) or any(template.add(path) for template in templates)


def _claims(context: RunContext) -> Callable[[str], bool]:
    """Tells whether a path is another entry's to read or report, or lies in a quarantine folder."""
    project, here = context.project, context.entry.dir.rstrip("/") + "/"
    first_here = next(
        name for name, pipeline in project.pipelines.items() if pipeline.dir == context.entry.dir
    )
    others = [entry.dir for name, entry in project.entries.items() if name not in project.pipelines]
    others += [pipeline.quarantine.dir for pipeline in project.pipelines.values() if pipeline.quarantine.dir]
    others += [p.after_load.move_to for p in project.pipelines.values() if p.after_load]
    patterns = [(p.dir.rstrip("/") + "/", _reads(p)) for p in project.pipelines.values()]
    inner = tuple(folder for folder, _ in patterns if len(folder) > len(here))
    folders = (*inner, *(folder.rstrip("/") + "/" for folder in others))

    def is_claimed(path: str) -> bool:
        full = here + path
        if first_here != context.name or full.startswith(folders):
            return True
        return any(full.startswith(folder) and wanted(full[len(folder) :]) for folder, wanted in patterns)

    return is_claimed
