"""Runs one entry. The command line calls `run`; Dagster calls the stages from steps of its own."""

from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.finalize import finalize
from filedge_dagster.pipeline.formats import format_of
from filedge_dagster.pipeline.recover.claims import reopen_work
from filedge_dagster.pipeline.recover.table import open_recovered_table
from filedge_dagster.pipeline.register import register
from filedge_dagster.pipeline.result import RunResult
from filedge_dagster.pipeline.verify_only import verify_only


class Runner:
    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.format = format_of(context)

    def run(self) -> RunResult:
        with self.context.stage("landing"), self.context.locked():
            self.register(self.discover())
            with self.context.stage("destination"):
                self.load()
        return self.context.result

    def discover(self) -> Discovery:
        return self.format.discover()

    def register(self, discovery: Discovery) -> None:
        register(self.context, discovery)

    def load(self, *, describe_table: bool = False) -> None:
        """Deals with all that is registered: recovers, then plans and loads, then finalizes."""
        context = self.context
        if not context.dest_table:
            finalize(context, self.format, verify_only(context, self.format, reopen_work(context)))
            return
        with open_recovered_table(context, by_key=self.format.by_key) as table:
            refusals = []
            if arrivals := reopen_work(context):
                from filedge_dagster.pipeline.load.loader import Loader

                refusals = Loader(context, table, self.format.source(table)).load(arrivals)
            finalize(context, self.format, refusals, table)
            if describe_table:
                context.result.table = table.describe()
