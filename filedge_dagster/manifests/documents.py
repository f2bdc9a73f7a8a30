"""Reads manifest files, and turns their validation errors into findings."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from filedge_dagster.core.decoding import decode
from filedge_dagster.core.documents import MALFORMED_JSON, read_within
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding, Severity
from filedge_dagster.core.folder import Folder
from filedge_dagster.core.limits import Limits
from filedge_dagster.core.masking import mask_document, mask_json, mask_text

K = TypeVar("K")
T = TypeVar("T")

INCONSISTENT = "manifest_inconsistent"
MISSING_FIELD = "manifest_missing_required_field"
FINDINGS_PER_CODE = 50
MOST_FAULTS = 10_000
MESSAGE_CHARACTERS = 2000
_JSON_TEXT = partial(decode, code=MALFORMED_JSON)


@dataclass(frozen=True, slots=True)
class RawManifest:
    """A manifest's file as it was read. `sha256` is of its bytes, and `original` may hold credentials."""

    path: str
    sha256: str
    original: str = field(repr=False)

    @property
    def text(self) -> str:
        """The text for the audit, with `***` for each credential."""
        masks = {"yaml": _mask_yaml, "yml": _mask_yaml, "csv": mask_text}
        masked = masks.get(self.path.rpartition(".")[2].lower(), mask_json)
        return masked(self.original).replace("\0", "\\u0000")


def _mask_yaml(text: str) -> str:
    from filedge_dagster.core.yaml_documents import parse_yaml

    return mask_document(text, lambda text: parse_yaml(text, "", Limits()), comments=True)


def fetch(
    folder: Folder, path: str, limits: Limits, as_text: Callable[[bytes, str], str] = _JSON_TEXT
) -> RawManifest:
    """Reads a manifest. Raises `BadInput` if it is absent, unreadable, too large, outside or not text."""
    try:
        content = read_within(folder, path, limits, "manifest_bytes")
    except (FileNotFoundError, NotADirectoryError) as error:
        raise BadInput("manifest_missing", f"{path}: no such file") from error
    except OSError as error:
        raise BadInput("manifest_unreadable", f"{path}: {error.strerror or error}") from error
    except BadInput as error:
        raise BadInput(error.code, error.detail.replace(folder.locate(path), path, 1)) from error
    sha256 = hashlib.sha256(content).hexdigest()
    try:
        return RawManifest(path, sha256, as_text(content, path))
    except BadInput as error:
        error.key = sha256
        raise


def for_each(folder: Folder, read: Callable[[K], T], items: Sequence[K], threads: int = 16) -> list[T]:
    """Calls `read` on each item, in parallel if the folder is in an object store."""
    if not folder.remote or len(items) < 2:
        return [read(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(read, items))


def version_of(document: Any, key: str, path: str) -> int:
    """The minor version of a JSON manifest. Raises `BadInput` unless it is an object of version 1."""
    if not isinstance(document, dict):
        raise BadInput(MALFORMED_JSON, f"{path}: the top level must be an object")
    if document.get(key) is None:
        raise BadInput(MISSING_FIELD, f"{path}: {key} is missing")
    version = re.fullmatch(r"v?1(?:\.([0-9]{1,9}))?(?:\.[0-9]+)?", str(document[key]))
    if not version:
        cause = f"{key} is {mask_text(str(document[key]))[:40]!r}; only 1.x can be read"
        raise BadInput("manifest_unsupported_version", f"{path}: {cause}")
    return int(version[1] or 0)


def findings_of(error: ValidationError, path: str, place: str = "") -> list[Finding]:
    """Returns a finding for each invalid field. It names the field below `place`, and never its value."""
    if error.error_count() > MOST_FAULTS:
        cause = f"{place or 'the document'} has {error.error_count():,} faulty fields"
        return [Finding.error(INCONSISTENT, path, cause, place)]
    findings = []
    for fault in error.errors(include_url=False, include_context=False, include_input=False):
        where = field_path(fault["loc"], place)
        if fault["type"] == "missing":
            findings.append(Finding.error(MISSING_FIELD, path, f"{where} is missing", where))
        else:
            is_object = fault["type"] in ("model_type", "dict_type")
            cause = "should be an object" if is_object else fault["msg"].removeprefix("Value error, ")
            findings.append(
                Finding.error(INCONSISTENT, path, f"{where}: {cause.removeprefix('Input ')}", where)
            )
    return findings


def field_path(steps: Iterable[int | str], below: str = "") -> str:
    """Returns a field's place as text, such as `nodes[2].id`."""
    return (below + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)).lstrip(
        "."
    )


def capped(findings: Iterable[Finding]) -> list[Finding]:
    """Returns the first findings of each code and file, masked, and one finding that counts the rest."""
    keys: defaultdict[tuple[str, Severity, str], list[str]] = defaultdict(list)
    kept = []
    for finding in findings:
        (alike := keys[finding.code, finding.severity, finding.path]).append(finding.key)
        if len(alike) <= FINDINGS_PER_CODE:
            message = mask_text(finding.message)[:MESSAGE_CHARACTERS]
            kept.append(replace(finding, message=message, key=mask_text(finding.key)))
    for kind, alike in keys.items():
        if rest := alike[FINDINGS_PER_CODE:]:
            kept.append(Finding(*kind, f"and {len(rest):,} more of this kind", digest_key(sorted(rest))))
    return kept


def digest_key(value: object) -> str:
    """Returns a finding's key for a value that is too long or too sensitive to store."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
