"""Shows on each source what it delivered, and whether it is late."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from filedge_dagster.audit.activity import SourceArrivals
from filedge_dagster.audit.state import SourceArrival
from filedge_dagster.completeness.ranges import describe_range
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.findings import Finding
from filedge_dagster.lineage.assets import MetadataRows
from filedge_dagster.lineage.describe import describe_values
from filedge_dagster.manifests.sidecar.facets import Facets, read_facets
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.plugin.checks import check_result
from filedge_dagster.plugin.factory import AssetFactory
from filedge_dagster.plugin.metadata import markdown_text, plain_text, to_metadata
from filedge_dagster.plugin.steps import check_step

SOURCE_EVENTS = 50
"""How many sources get an event in one run."""


def source_event(factory: AssetFactory, arrivals: SourceArrivals) -> dg.AssetMaterialization:
    """Returns the event of a source's deliveries. It has no data version, so nothing becomes "Unsynced"."""
    newest, provenance = arrivals.newest, arrivals.newest.provenance
    key = factory.source_key((provenance.source_type or "")[:200], (provenance.source_name or "")[:400])
    facts = {
        "entry": factory.resource.name,
        "files_delivered": arrivals.files,
        "last_file": newest.path,
        "values": describe_values(newest.path_values),
        "arrived_at": newest.arrival.isoformat(timespec="seconds"),
        "event_time": provenance.finished_at,
        "claimed_records": provenance.output_rows
        if provenance.record_count is None
        else provenance.record_count,
        "range": describe_range(provenance.source_range),
        "producer": provenance.producer,
        "external_run_id": provenance.external_run_id,
    }
    facts = {name: fact[:500] if isinstance(fact, str) else fact for name, fact in facts.items()}
    metadata = to_metadata(
        facts | _facet_metadata(factory, key, read_facets(provenance.payload, newest.path))
    )
    return dg.AssetMaterialization(key, markdown_text(f"Delivered {newest.path}."), metadata)


def _facet_metadata(factory: AssetFactory, key: dg.AssetKey, facets: Facets) -> dict[str, Any]:
    columns = [
        dg.TableColumn(plain_text(name), plain_text(kind) or "unknown", plain_text(description) or None)
        for name, kind, description in facets.columns
    ]
    upstream: dict[str, dict[dg.TableColumnDep, None]] = {}
    for origin in facets.origins:
        if (dataset := factory.source_key(origin.namespace, origin.dataset)) != key:
            dependency = dg.TableColumnDep(dataset, plain_text(origin.field))
            upstream.setdefault(plain_text(origin.column), {})[dependency] = None
    lineage = {column: list(dependencies) for column, dependencies in upstream.items()}
    return {
        "dagster/column_schema": dg.TableSchema(columns) if columns else None,
        "dagster/column_lineage": dg.TableColumnLineage(lineage) if lineage else None,
        "owners": ", ".join(facets.owners) or None,
        "tags": ", ".join(facets.tags) or None,
        # Dagster's open-source pages do not draw column lineage.
        "column_origins": MetadataRows(origin._asdict() for origin in facets.origins),
    }


def source_checks(factory: AssetFactory) -> list[dg.AssetsDefinition]:
    """Returns the check that each source of an entry with `expect_every` is on time."""
    if not (watched := _watched(factory)):
        return []
    name = _check_name(factory)
    text = f"It has delivered to {factory.resource.name} within {factory.resource.entry.expect_every}."
    specs = [dg.AssetCheckSpec(name, asset=key, description=markdown_text(text)) for key in watched.values()]

    @check_step(factory, "on_time", specs)
    def on_time(context: dg.OpExecutionContext) -> Iterator[dg.AssetCheckResult]:
        with factory.bound(context).runner() as runner:
            selected = {check.asset_key for check in context.selected_asset_check_keys}
            yield from (r for r in lateness_results(factory, runner.context) if r.asset_key in selected)

    return [on_time]


def lateness_results(factory: AssetFactory, context: RunContext) -> Iterator[dg.AssetCheckResult]:
    """Yields, for each source that has the check, whether it has delivered within `expect_every`."""
    if not (watched := _watched(factory)):
        return
    name, entry = _check_name(factory), context.entry
    try:
        with context.reading() as session:
            arrivals = session.state.all(SourceArrival)
    except FiledgeError as error:
        yield from (
            check_result(key, name, [Finding.from_error(error, context.name)]) for key in watched.values()
        )
        return
    for source, key in watched.items():
        if source not in arrivals:
            cause = "no run has shown its deliveries yet"
            yield check_result(key, name, [Finding.warning("cannot_verify", source, cause)])
            continue
        last = arrivals[source].at
        when = f"it last delivered at {datetime.fromtimestamp(last, UTC):%Y-%m-%d %H:%M:%S} UTC"
        is_late = entry.expected_interval and time.time() - last > entry.expected_interval.total_seconds()
        late = Finding.warning("source_silent", source, f"late: {when}; expect_every is {entry.expect_every}")
        yield check_result(key, name, [late] if is_late else [], note=f"On time: {when}.")


def _watched(factory: AssetFactory) -> dict[str, dg.AssetKey]:
    """Returns the keys of the sources that should deliver regularly, by `type/name`."""
    if not (factory.resource.entry.expected_interval and factory.first("landed", "export")):
        return {}
    return {"/".join(id_[2:]): spec.key for id_, spec in factory.of_role("source").items()}


def _check_name(factory: AssetFactory) -> str:
    """Returns a name that has the entry's in it, since several entries may share a source."""
    return f"{factory.name}_on_time"
