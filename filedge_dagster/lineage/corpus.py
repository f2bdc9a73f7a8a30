"""The events of a corpus's databases."""

from functools import partial

from filedge_dagster.lineage.assets import Metadata, MetadataRows
from filedge_dagster.lineage.events import AssetEvent, AssetHistory, Histories, folder_history, manifest_id
from filedge_dagster.manifests import corpus
from filedge_dagster.pipeline.formats.corpus import CorpusFormat


def corpus_histories(format: CorpusFormat) -> Histories:
    context = format.context
    rows = MetadataRows(
        {"database": name, "ingestions": len(found), "latest": found[-1].path, "sound": found[-1].ok}
        for name, found in format.reading.items()
    )
    facts = {"databases": rows, "waiting": context.result.waiting}
    histories = {manifest_id(context.name): folder_history(format.digest, facts)}
    for database, ingestions in format.reading.items():
        events = [
            AssetEvent(one.identity, partial(_ingestion, one, format.has_history), one.facts["data_version"])
            for one in ingestions
            if one.ok
        ]
        paths = {path for one in ingestions for path in (*one.hashes, *(f.path for f in one.findings))}
        current = events[-1] if ingestions[-1].ok else None
        histories["database", context.name, database] = AssetHistory(
            events, current, set(map(context.folder.locate, paths))
        )
    return histories


def _ingestion(ingestion: "corpus.IngestionSummary", has_history: bool) -> Metadata:
    facts = {"dagster/row_count": ingestion.facts["documents"], **ingestion.facts}
    # Without an audit, the oldest pair may have overwritten another, so its documents need not be new.
    if not (changes := ingestion.changes) or (changes.get("is_first") and not has_history):
        return facts
    documents = MetadataRows(
        {"change": change, "document": uri if isinstance(uri, str) else " → ".join(uri)}
        for change in ("removed", "changed", "moved", "added")
        for uri in changes["documents"][change]
    )
    return {
        **changes["counts"],
        "substrate_changed": changes["substrate_changed"],
        "substrate_change": next((finding["message"] for finding in changes["findings"]), None),
        "changes": documents,
        **facts,
    }
