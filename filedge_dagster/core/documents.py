"""Reads manifests and parses JSON within limits, with errors that give the place."""

import io
import json
import math
import re
from typing import Any, Literal

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.limits import Limits

MALFORMED_JSON = "manifest_malformed_json"
MAX_NESTING = 400
"""The highest value that `limits.nesting` takes."""
_ESCAPED_SURROGATE_OR_NUL = re.compile(r"\\u(?:[dD][89a-fA-F]|0000)")


def read_within(
    folder: Folder, path: str, limits: Limits, key: Literal["manifest_bytes", "sidecar_bytes"]
) -> bytes:
    """Reads a whole file. If it is too large, the error names the limit and a value that works."""
    limit = getattr(limits, key)
    try:
        return folder.read(path, limit)
    except BadInput as error:
        if error.code != "limit_exceeded":
            raise
    cause = f"larger than limits.{key} ({limit:,}). Set it to {_size(folder, path)} to read this file"
    raise BadInput("limit_exceeded", f"{folder.locate(path)}: {cause}")


def _size(folder: Folder, path: str) -> int:
    if folder.remote and (listed := folder.list(path.count("/") + 1).files.get(path)):
        return listed.size
    with folder.open(path) as stream:
        return stream.seek(0, io.SEEK_END)


def parse_json(text: str, path: str, limits: Limits) -> Any:
    """Parses JSON text. Raises `BadInput`: `manifest_malformed_json` or `limit_exceeded`."""
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise BadInput(
            MALFORMED_JSON, f"{path}: line {error.lineno}, column {error.colno}: {error.msg}"
        ) from error
    except ValueError as error:
        raise BadInput(MALFORMED_JSON, f"{path}: {error}") from error
    except RecursionError as error:
        raise too_deep(path, limits, None) from error
    if depth := excess_depth(text, document, limits.nesting):
        raise too_deep(path, limits, depth)
    if "\\u" in text and _ESCAPED_SURROGATE_OR_NUL.search(text):
        return _storable(document)
    return document


def _not_a_number(word: str) -> Any:
    raise ValueError(f"{word} is not a JSON value")


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text[:30]} is too large for a number")
    return number


_DECODER = json.JSONDecoder(parse_constant=_not_a_number, parse_float=_finite)


def too_deep(path: str, limits: Limits, depth: int | None) -> BadInput:
    """The error for a document of this depth. None is a depth too great to measure."""
    reachable = depth is not None and depth <= MAX_NESTING
    remedy = f"Set it to {depth} to read this file" if reachable else f"It cannot be set above {MAX_NESTING}"
    cause = f"nested deeper than limits.nesting ({limits.nesting})"
    return BadInput("limit_exceeded", f"{path}: {cause}. {remedy}")


def excess_depth(text: str, value: Any, limit: int) -> int | None:
    """Returns how deeply the JSON `value`, parsed from `text`, is nested, if that is more than `limit`."""
    if text.count("[") + text.count("{") <= limit:
        return None
    level, depth = [value], 0
    while level := [node for node in level if type(node) in (dict, list)]:
        level = [item for node in level for item in (node.values() if type(node) is dict else node)]
        depth += 1
    return depth if depth > limit else None


def _storable(value: Any) -> Any:
    """Returns the value with lone surrogates and NUL written as escapes, since databases refuse them."""
    if isinstance(value, str):
        return value.encode("utf-8", "backslashreplace").decode().replace("\0", "\\u0000")
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    return value
