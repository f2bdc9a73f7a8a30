"""Entries whose manifests describe work done elsewhere. They are verified and recorded, and load nothing."""

from filedge_dagster.ingest.observed.corpus import CorpusEngine, identity
from filedge_dagster.ingest.observed.engine import MANIFESTS, ObservingEngine
from filedge_dagster.ingest.observed.moose import MooseEngine
from filedge_dagster.ingest.observed.precept import PreceptEngine

__all__ = ["MANIFESTS", "CorpusEngine", "MooseEngine", "ObservingEngine", "PreceptEngine", "identity"]
