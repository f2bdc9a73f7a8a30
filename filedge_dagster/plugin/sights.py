"""What Precept, Moose and corpus manifests say of each asset, as metadata."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from filedge_dagster.core.findings import errors_in
from filedge_dagster.core.redact import redact
from filedge_dagster.lineage.outline import Id
from filedge_dagster.manifests import corpus, moose, precept
from filedge_dagster.pipeline.formats.corpus import CorpusFormat, identity
from filedge_dagster.pipeline.formats.moose import MooseFormat
from filedge_dagster.pipeline.formats.precept import PreceptFormat
from filedge_dagster.plugin.metadata import column_schema, table, values

Metadata = dict[str, Any]


@dataclass
class Sight:
    happenings: dict[str, Callable[[], Metadata]] = field(default_factory=dict)
    """What must be materialized once each, oldest first, by a name that never changes."""
    current: str | None = None
    """The happening that is the asset's present state, and so must be its latest materialization."""
    failure: Metadata | None = None
    data_versions: dict[str, str] = field(default_factory=dict)
    paths: Collection[str] = ()
    """The manifests whose findings are this asset's."""


def precept_sights(format: PreceptFormat, reading: "precept.PreceptManifests") -> dict[Id, Sight]:
    sights: dict[Id, Sight] = {}
    for workflow in reading.workflows:
        attempts = [attempt for run in workflow.runs for attempt in run.attempts]
        sound = [a for a in attempts if not a.failure and all(document.sound for document in a.documents)]
        paths = [document.path for attempt in attempts for document in attempt.documents]
        paths += [finding.path for finding in reading.findings_by_workflow[workflow.id]]
        sights["workflow", format.context.name, workflow.name] = Sight(
            {f"{a.header.id}, attempt {a.header.attempt}": partial(_attempt, a) for a in sound},
            failure=_attempt(workflow.latest) if workflow.latest.failure else None,
            paths=set(map(format.context.folder.locate, paths)),
        )
        for write in (write for write in workflow.writes if write.sound):
            sight = sights.setdefault(("write", format.context.name, workflow.name, write.node_id), Sight())
            sight.happenings[f"{write.run_id}, attempt {write.attempt}"] = partial(_write, write)
    return sights


def _attempt(attempt: "precept.PreceptAttempt") -> Metadata:
    return values({"nodes": table(attempt.node_table()), **attempt.metadata(), "error": attempt.failure})


def _write(write: "precept.PreceptWrite") -> Metadata:
    return values(
        {
            "dagster/row_count": write.rows,
            "dagster/column_schema": column_schema(write.columns),
            "dagster/table_name" if write.publish == "table" else "dagster/uri": write.target
            and redact(write.target),
            "format": write.format,
            "publish": write.publish,
            "model": write.model,
            "run_id": write.run_id,
            "attempt": write.attempt,
            "written_at": write.ended_at.isoformat(timespec="seconds"),
        }
    )


def moose_sights(format: MooseFormat, lineage: "moose.MooseGraph") -> dict[Id, Sight]:
    sight = Sight()
    if lineage.manifest and not errors_in(lineage.faults):
        dropped = table([{"from": e.source, "to": e.target, "type": e.type} for e in lineage.dropped_edges])
        name, facts = lineage.manifest.sha256, {**lineage.summary, "dropped_edges": dropped}
        sight = Sight({name: partial(values, facts)}, current=name, data_versions={name: name})
    return {("manifest", format.context.name, "manifest"): sight}


def corpus_sights(format: CorpusFormat, reading: "corpus.CorpusManifests") -> dict[Id, Sight]:
    sights: dict[Id, Sight] = {}
    for database, ingestions in reading.databases.items():
        paths = [file.path for ingestion in ingestions for file in ingestion.manifests]
        paths += [finding.path for ingestion in ingestions for finding in ingestion.findings]
        sight = sights["database", format.context.name, database] = Sight(
            paths=set(map(format.context.folder.locate, paths))
        )
        changes = format.history(database).changes
        for ingestion in (ingestion for ingestion in ingestions if ingestion.ok):
            name = identity(ingestion)
            sight.happenings[name] = partial(_ingestion, ingestion, changes[name])
            sight.data_versions[name] = ingestion.data_version
        sight.current = identity(ingestions[-1]) if ingestions[-1].ok else None
    return sights


def _ingestion(ingestion: "corpus.Ingestion", changes: dict[str, Any]) -> Metadata:
    documents = [
        {"change": change, "document": uri if isinstance(uri, str) else " → ".join(uri)}
        for change in ("removed", "changed", "moved", "added")
        for uri in changes["documents"][change]
    ]
    return values(
        {
            "dagster/row_count": len(ingestion.documents),
            **changes["counts"],
            "substrate_changed": changes["substrate_changed"],
            "changes": table(documents),
            **ingestion.summary,
            "substrate": ingestion.about.get("substrate"),
        }
    )
