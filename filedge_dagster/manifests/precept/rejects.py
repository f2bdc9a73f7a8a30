"""Checks reject files against their manifest. Their rows hold source data, so no finding quotes one."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

import webencodings

from filedge_dagster.core.decoding import INVALID_ENCODING
from filedge_dagster.core.documents import too_deep
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, Listing, stays_inside
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.documents import INCONSISTENT
from filedge_dagster.manifests.precept.model import PreceptNode, RejectFile
from filedge_dagster.manifests.precept.rules import Breach

COLUMNS = frozenset({"rule", "target", "reason", "source_ordinal", "source_key"})
MISMATCH = "reject_count_mismatch"


def check_rejects(
    folder: Folder, listing: Listing, path: str, node: PreceptNode, limits: Limits
) -> Iterator[Finding]:
    """Checks a node's reject file. It must be beside the manifest, since its stated root is unknown."""
    beside = f"{path.removesuffix('.json')}.rejects.{node.id}.ndjson"
    stated, status = node.rejects.file, node.rejects.file_status
    if stated is None:
        if status in ("none", "disabled", "withheld") and beside in listing.files:
            yield Finding.error(
                INCONSISTENT, beside, f"exists, though node {node.id!r} has fileStatus {status}"
            )
        return
    steps = stated.path.replace("\\", "/").split("/")
    named_right = steps[-1] == beside.rpartition("/")[2]
    if ".." in steps or not stays_inside(beside) or not (named_right or stays_inside(stated.path)):
        cause = f"node {node.id!r}: the reject file {stated.path!r} leads outside the folder"
        yield Finding.error("unsafe_path", path, cause, node.id)
        return
    if not named_right:
        cause = f"node {node.id!r}: the reject file is given as {stated.path!r}, but belongs at {beside!r}"
        yield Finding.error(INCONSISTENT, path, cause, f"{node.id}.rejects.file.path")
    try:
        with folder.open(beside) as stream:
            rules = _count_rules(stream, node, limits)
    except OSError as error:
        reason = "there is no such file" if isinstance(error, FileNotFoundError) else error.strerror or error
        cause = f"node {node.id!r} wrote {stated.rows:,} reject rows here, but {reason}"
        yield Finding.error("reject_file_missing", beside, cause)
    except BadInput as error:
        yield Finding.from_error(error, beside)
    else:
        yield from (Finding.error(MISMATCH, beside, *breach) for breach in _compare(rules, node, stated))


def _compare(rules: Counter[str | None], node: PreceptNode, stated: RejectFile) -> Iterator[Breach]:
    rows = rules.total()
    for field, count in (("rejects.file.rows", stated.rows), ("rejects.total", node.rejects.total)):
        if rows != count:
            yield (
                f"has {rows:,} rows, but node {node.id!r} gives {field} as {count or 0:,}",
                f"{field} {rows}",
            )
            return
    for rule, count in node.rejects.by_rule.items():
        if rules[rule] != count:
            yield f"has {rules[rule]:,} rows of rule {rule!r}, but node {node.id!r} counts {count:,}", rule


def _count_rules(stream: BinaryIO, node: PreceptNode, limits: Limits) -> Counter[str | None]:
    """Rows by rule, with the rules that the manifest does not know under None."""
    rules: Counter[str | None] = Counter()
    for number, line in enumerate(iter(lambda: stream.readline(limits.line_bytes + 1), b""), 1):
        if len(line) > limits.line_bytes:
            cause = f"line {number:,} is longer than limits.line_bytes ({limits.line_bytes:,})"
            remedy = f"Set it to {stream.seek(0, io.SEEK_END)}, the file's size, to read this file"
            raise BadInput("limit_exceeded", f"{cause}. {remedy}")
        try:
            if not (text := webencodings.decode(line, webencodings.UTF8, "strict")[0].strip()):
                continue
            row = json.loads(text)
        except RecursionError:
            raise too_deep(f"line {number:,}", limits, None) from None
        except UnicodeDecodeError:
            raise BadInput(INVALID_ENCODING, f"line {number:,} is not utf-8 text. Save it as UTF-8") from None
        except ValueError:
            raise _malformed(number, "is not JSON") from None
        if not isinstance(row, dict):
            raise _malformed(number, "is not an object")
        if lacking := COLUMNS - row.keys():
            raise _malformed(number, f"lacks {', '.join(sorted(lacking))}")
        if not isinstance(row["source_key"], dict):
            raise _malformed(number, "has a source_key that is not an object")
        rule = row["rule"]
        rules[rule if isinstance(rule, str) and rule in node.rejects.by_rule else None] += 1
    return rules


def _malformed(line: int, cause: str) -> BadInput:
    return BadInput("reject_file_malformed", f"line {line:,} {cause}")
