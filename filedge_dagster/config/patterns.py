"""Regular expressions in the config, and the names of the groups that make claims."""

import re
from typing import Annotated

from pydantic import AfterValidator

COUNT_GROUPS = ("record_count", "line_count")
SUM_PREFIX = "sum_"
"""Before a column's `dest`, it names the group that claims the column's sum."""


def _check_regex(value: str | None) -> str | None:
    if value == "":
        raise ValueError("is empty. Write a regular expression, or remove the key")
    try:
        re.compile(value or "")
    except (re.error, OverflowError, RecursionError) as error:
        hint = ". Write a named group as (?P<name>…)" if "(?<" in str(value) else ""
        raise ValueError(f"is not a regular expression: {error}{hint}") from None
    return value


Regex = Annotated[str | None, AfterValidator(_check_regex)]


def group_names(pattern: str | None) -> list[str]:
    """Returns the names of an expression's groups."""
    return list(re.compile(pattern).groupindex) if pattern else []


def is_claim(group: str) -> bool:
    """Whether a group of this name states a count or a sum."""
    return group in COUNT_GROUPS or group.startswith(SUM_PREFIX)


def summed_dests(pattern: str | None) -> tuple[str, ...]:
    """Returns the `dest` of each column whose sum an expression claims."""
    return tuple(name[len(SUM_PREFIX) :] for name in group_names(pattern) if name.startswith(SUM_PREFIX))
