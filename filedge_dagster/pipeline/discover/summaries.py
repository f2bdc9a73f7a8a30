"""Keeps summaries of checked manifests in the audit, so that a run reads only what has changed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError

from filedge_dagster.audit.session import AuditSession
from filedge_dagster.audit.state import StateRecord

S = TypeVar("S")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
CHECKS_VERSION = 1
"""Raise this when a check of Precept or corpus manifests changes, so that all of them are read again."""


@dataclass(frozen=True)
class ManifestSummary(StateRecord):
    """The summary of checked manifests. Its scope is a Precept run's id, or a corpus pair's stem."""

    kind = "manifest_summary"

    version: int = 0
    config: str = ""
    """The fingerprint of the config under which it was made."""
    text: str = ""


def load_summaries(session: AuditSession, shape: type[S], config: str) -> dict[str, S]:
    """Returns the summaries that were made by these checks under this config, by scope."""
    summaries = {}
    for scope, record in session.state.all(ManifestSummary).items():
        if (record.version, record.config) == (CHECKS_VERSION, config):
            with suppress(ValidationError):  # The entry's name may have been another kind's.
                summaries[scope] = _adapter(shape).validate_json(record.text)
    return summaries


def store_summaries(
    session: AuditSession, summaries: Mapping[str, S], loaded: Mapping[str, S], config: str
) -> None:
    """Stores the summaries that differ from those `loaded`, and deletes the loaded ones that are gone."""
    changed = {}
    for scope, summary in summaries.items():
        if summary is not loaded.get(scope) and summary != loaded.get(scope):
            # JSON cannot hold a file name whose bytes are not UTF-8. Such a file is read by every run.
            with suppress(PydanticSerializationError):
                text = _adapter(type(summary)).dump_json(summary).decode()
                changed[scope] = ManifestSummary(CHECKS_VERSION, config, text)
    session.state.replace(ManifestSummary, changed, loaded.keys() - summaries.keys())
