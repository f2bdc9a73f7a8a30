"""Compares what control files, and header and trailer records, state about rows with what was read."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import (
    TOTAL_PREFIX,
    Claim,
    is_about_rows,
)
from filedge_dagster.core.errors import BadInput
from filedge_dagster.manifests.claims import COMPANION_INVALID, parse_count

if TYPE_CHECKING:
    pass


def claims_of_record(source: str, groups: Mapping[str, str], pipeline: Pipeline) -> list[Claim]:
    """Returns the claims in a record's groups. Raises `BadInput` if one of them is no number."""
    claims = []
    for name, text in groups.items():
        if text is not None and is_about_rows(name):
            is_concealed = name.startswith(TOTAL_PREFIX) and not pipeline.show_values
            if (value := _parse(name, text, pipeline)) is None:
                raise BadInput(COMPANION_INVALID, f"its {name} is no number. Mend it, or the expression")
            claims.append(Claim(source, name, value, is_concealed=is_concealed))
    return claims


def _parse(name: str, text: str, pipeline: Pipeline) -> str | None:
    if not name.startswith(TOTAL_PREFIX):
        return parse_count(text)
    return None
