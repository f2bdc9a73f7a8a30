"""The registry of formats: for each kind of entry, the class that does what is particular to it."""

from importlib import import_module
from typing import Any

from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.pipeline.formats.base import EntryFormat

FORMATS = {
    "pipeline": "files.FileFormat",
    "rivet": "rivet.RivetFormat",
    "precept": "precept.PreceptFormat",
    "moose": "moose.MooseFormat",
    "corpus": "corpus.CorpusFormat",
}
"""By `Entry.kind`. Each is imported only when it is needed."""


def format_of(context: RunContext) -> EntryFormat[Any]:
    module, name = FORMATS[context.entry.kind].split(".")
    format: EntryFormat[Any] = getattr(import_module(f"{__name__}.{module}"), name)(context)
    return format
