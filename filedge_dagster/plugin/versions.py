"""Keeps Dagster from calling an asset "Unsynced" when it has all the data that there is."""

from collections.abc import Iterator

import dagster as dg

from filedge_dagster.plugin.factory import AssetFactory

_VERSION = "dagster/data_version"
_INPUT_VERSION = "dagster/input_data_version/"
_INPUT_POINTER = "dagster/input_event_pointer/"
_NO_VERSION = "INITIAL"


def latest_version(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.DataVersion | None:
    """Returns an asset's present data version, for a materialization that changes nothing."""
    event = _latest(instance, key)
    return dg.DataVersion(event.tags[_VERSION]) if event and event.tags and _VERSION in event.tags else None


def resync_events(instance: dg.DagsterInstance, factory: AssetFactory) -> Iterator[dg.AssetMaterialization]:
    """Yields the last materialization of `landed` or `export` again, if its parents have changed since.

    Call it only when the folder holds no work. A run loads the definitions anew, so it may record sources
    that the code location has not drawn yet, or lack some that it draws later. A linked asset may also
    run after it and write no file. Dagster would show each of these as "Unsynced" until the next file lands.
    """
    for spec in factory.of_role("landed", "export").values():
        if spec.freshness_policy or not (last := _latest(instance, spec.key)):
            continue  # Another materialization would make a silent source look fresh.
        tags, wanted = dict(last.tags or {}), dict[str, str]()
        for key in (dep.asset_key for dep in spec.deps):
            name = key.to_user_string()
            version = None if key in factory.project_specs.sources else latest_version(instance, key)
            wanted[_INPUT_VERSION + name] = (
                version.value if version else tags.get(_INPUT_VERSION + name, _NO_VERSION)
            )
        if wanted != {tag: value for tag, value in tags.items() if tag.startswith(_INPUT_VERSION)}:
            kept = {
                tag: value
                for tag, value in tags.items()
                if not tag.startswith((_INPUT_VERSION, _INPUT_POINTER))
            }
            pointers = {tag.replace(_INPUT_VERSION, _INPUT_POINTER): "NULL" for tag in wanted}
            text = "Nothing new has landed since the assets above this one changed."
            yield dg.AssetMaterialization(spec.key, text, last.metadata, tags=kept | wanted | pointers)


def _latest(instance: dg.DagsterInstance, key: dg.AssetKey) -> dg.AssetMaterialization | None:
    event = instance.get_latest_materialization_event(key)
    return event.asset_materialization if event else None
