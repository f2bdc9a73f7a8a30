"""The engine for each kind of entry."""

from typing import Any

from filedge_dagster.config.entries import Corpus, Entry, Moose, Pipeline, Precept, Rivet
from filedge_dagster.ingest.engine import Engine
from filedge_dagster.ingest.run import Run


def engine_for(entry: Entry, run: Run) -> Engine[Any]:
    """Each is imported only when it is needed."""
    if isinstance(entry, Pipeline):
        from filedge_dagster.ingest.files.engine import FileEngine

        return FileEngine(entry, run)
    if isinstance(entry, Rivet):
        from filedge_dagster.ingest.rivet.engine import RivetEngine

        return RivetEngine(entry, run)
    from filedge_dagster.ingest import observed

    if isinstance(entry, Precept):
        return observed.PreceptEngine(entry, run)
    if isinstance(entry, Moose):
        return observed.MooseEngine(entry, run)
    assert isinstance(entry, Corpus)
    return observed.CorpusEngine(entry, run)
