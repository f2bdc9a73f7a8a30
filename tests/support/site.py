"""A project with one entry of manifests, run through Dagster in this process."""

import dagster as dg

from tests.support.deployment import QUIET, definitions, materialize, metadata
from tests.support.zone import Zone


class Site:
    """A project with one entry, `it`, whose folder is `there`."""

    def __init__(self, root, instance):
        self.zone = Zone(root, {"type": "sqlite", "path": "warehouse.sqlite"})
        self.there, self.instance = root / "there", instance
        self.there.mkdir()

    def configure(self, section, **keys):
        self.zone.set(pipelines={}, **{section: {"it": {"dir": "there", "settle_seconds": 0, **keys}}})

    def reload(self):
        self.defs, self.cursor = definitions(self.zone), None

    def materialize(self):
        self.reload()
        return materialize(self.defs, self.instance)

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        self.last = self.defs.resolve_sensor_def("it_sensor").evaluate_tick(context)
        self.cursor = self.last.cursor
        return self.last.run_requests

    def work(self):
        """The run that the sensor asks for. After it, the sensor is quiet."""
        [request] = self.tick()
        job = self.defs.resolve_job_def("it_job")
        result = job.execute_in_process(QUIET, self.instance, tags=request.tags, raise_on_error=False)
        assert self.tick() == []
        return result

    def history(self, key, *names):
        """These metadata values, or the data version, of each materialization, oldest first."""
        key = dg.AssetKey.from_user_string(key)
        records = self.instance.fetch_materializations(key, 100, ascending=True).records
        events = [record.asset_materialization for record in records]
        if not names:
            return [event.tags["dagster/data_version"] for event in events]
        return [tuple(event.metadata[name].value for name in names) for event in events]

    def facts(self, key):
        return metadata(self.instance, key)


def unhappy(result):
    """The severity of each check that did not pass."""
    evaluations = result.get_asset_check_evaluations()
    return {f"{e.asset_key.path[-1]} {e.check_name}": e.severity.value for e in evaluations if not e.passed}
