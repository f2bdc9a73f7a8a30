"""Parses YAML within limits, with errors that give the place."""

import re
from typing import Any

import yaml

from filedge_dagster.core.documents import MAX_NESTING, too_deep
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.limits import Limits

MALFORMED_YAML = "manifest_malformed_yaml"
# YAML 1.1 reads the country `NO` as false, the time `12:30` as 750 and the code `010` as 8.
_TEXT = re.compile(r"yes|no|on|off|[-+]?(?:0\d+|\d+(?::\d+)+(?:\.\d*)?)", re.IGNORECASE)


def parse_yaml(text: str, path: str, limits: Limits) -> Any:
    """Parses YAML text. Raises `BadInput`: `manifest_malformed_yaml` or `limit_exceeded`."""
    try:
        _check_limits(text, path, limits)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        cause = getattr(error, "problem", None) or getattr(error, "reason", None) or "is not YAML"
        raise BadInput(MALFORMED_YAML, f"{path}: {place}{cause}") from None


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Keeps words and codes as text, and refuses a repeated key, of which PyYAML would keep the last."""

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if isinstance(node, yaml.ScalarNode) and _TEXT.fullmatch(node.value):
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):
            cause = f"not a valid {node.tag.rpartition(':')[2]}. If it is text, put it in quotes"
            raise yaml.MarkedYAMLError(None, None, cause, node.start_mark) from None

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"the key {key.value!r} repeats", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _check_limits(text: str, path: str, limits: Limits) -> None:
    """Measures depth, and the values that aliases stand for, before anything is built."""
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    values = aliased = depth = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_nodes):
                raise too_deep(path, limits, None)
            values += sizes.get(event.anchor, 1)
            aliased += sizes.get(event.anchor, 1)
            if aliased.bit_length() > 63:
                break
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            values += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, values))
            values += 1
            if (depth := max(depth, len(open_nodes))) > MAX_NESTING:
                break
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = values - before
    if depth > limits.nesting:
        raise too_deep(path, limits, depth)
    if aliased > limits.yaml_alias_values:
        cause = f"aliases expand past limits.yaml_alias_values ({limits.yaml_alias_values:,})"
        raise BadInput("limit_exceeded", f"{path}: {cause}. Set it to {aliased} to read this file")
