"""Runs one entry. The command line calls `run`; Dagster calls the stages from steps of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.discover.discovery import Discovery
from filedge_dagster.pipeline.finalize import finalize
from filedge_dagster.pipeline.formats import format_of
from filedge_dagster.pipeline.recover.claims import reopen_work
from filedge_dagster.pipeline.recover.table import open_recovered_table
from filedge_dagster.pipeline.register import register
from filedge_dagster.pipeline.result import RunResult
from filedge_dagster.pipeline.table import TargetTable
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

    @contextmanager
    def open_table(self) -> Iterator[TargetTable]:
        """Opens the entry's table, with markers that agree with the audit and with the present config."""
        with open_recovered_table(self.context, by_key=self.format.by_key) as table:
            self.format.follow_config(table)
            yield table

    def load(self, *, describe_table: bool = False) -> None:
        """Deals with all that is registered: recovers, then plans and loads, then finalizes."""
        context = self.context
        if not context.dest_table:
            finalize(context, self.format, verify_only(context, self.format, reopen_work(context)))
        else:
            with self.open_table() as table:
                self.load_into(table)
                if describe_table:
                    context.result.table = table.describe()
        self.format.after_load()

    def load_into(self, table: TargetTable, *, retyped: bool = False) -> None:
        """Plans, loads and finalizes. `retyped` means that the table was emptied, to take other types."""
        context, refusals = self.context, []
        if arrivals := reopen_work(context):
            from filedge_dagster.pipeline.load.loader import Loader

            refusals = Loader(context, table, self.format.source(table), retyped=retyped).load(arrivals)
        finalize(context, self.format, refusals, table)
