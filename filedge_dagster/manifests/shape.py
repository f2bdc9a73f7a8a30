"""From a file to a checked value, or to findings: what Precept, Moose and corpus manifests share."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import ValidationError

from filedge_dagster.config.limits import Limits
from filedge_dagster.documents import decode
from filedge_dagster.errors import BadInput
from filedge_dagster.findings import Finding
from filedge_dagster.folder import Folder
from filedge_dagster.redact import redact

T = TypeVar("T")

INCONSISTENT = "manifest_inconsistent"
MISSING_FIELD = "manifest_missing_required_field"
FINDINGS_PER_CODE = 50
MOST_FAULTS = 10_000
MESSAGE_CHARACTERS = 2000
PARALLEL_READS = 16

_SECRET_NAME = re.compile(
    r"password|passwd|passphrase|secret(?!ar)|credential|authorization|(?:^|_)(?:pwd|pass|cookie)$|token$"
    r"|(?:api|access|private|account|signing|encryption|ssh|license)_?key(?!s|word)"
)
_SECRET_VALUE = re.compile(
    r"""\bBearer [\w.~+/=-]{8,}|(?<![\w-])eyJ[\w-]{8,}\.[\w.-]+|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"""
    r"""|\b(?:[sr]k_(?:live|test)_|gh[pousr]_|xox[abprs]-)[\w-]{8,}|-----BEGIN [A-Z ]{0,20}PRIVATE KEY[^"]*"""
)
_JSON_KEY = re.compile(r'"([^"\\\n]{1,100})"\s*:\s*(?!\s|null|true|false)')
_YAML_KEY = re.compile(r"""(?<![\w-])([\w-]{1,100})["']?:(?:[ \t]+|(?=\s))""")


@dataclass(frozen=True, slots=True)
class RawManifest:
    """A manifest's file as it was read. `sha256` is of its bytes, and `original` may hold credentials."""

    path: str
    sha256: str
    original: str = field(repr=False)

    @property
    def text(self) -> str:
        """The text for the audit: as written, but with `***` for each credential."""
        text = self.original
        if self.path.lower().endswith((".yaml", ".yml")):
            text = _mask_members(text, _YAML_KEY, _end_of_yaml_value)
        elif not self.path.lower().endswith(".csv"):
            text = _mask_members(text, _JSON_KEY, _end_of_json_value)
        return mask_text(text).replace("\0", "\\u0000")


def fetch(folder: Folder, path: str, limits: Limits) -> RawManifest:
    """Raises `BadInput` for a file that is absent, unreadable, too large, outside the folder or not text."""
    try:
        content = folder.read(path, limits.manifest_bytes)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise BadInput("manifest_missing", f"{path}: no such file") from error
    except OSError as error:
        raise BadInput("manifest_unreadable", f"{path}: {error.strerror or error}") from error
    except BadInput as error:
        if error.code != "limit_exceeded":
            raise
        cause = f"larger than limits.manifest_bytes ({limits.manifest_bytes:,})"
        raise BadInput(error.code, f"{path}: {cause}") from error
    return RawManifest(path, hashlib.sha256(content).hexdigest(), decode(content, path))


def for_each(folder: Folder, read: Callable[[str], T], paths: Sequence[str]) -> list[T]:
    """`read` of each path, in parallel where each is a request."""
    if not folder.remote or len(paths) < 2:
        return [read(path) for path in paths]
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        return list(pool.map(read, paths))


def unsafe_links(links: Iterable[str]) -> list[Finding]:
    return [Finding.error("unsafe_path", path, "is a link that leads outside the folder") for path in links]


def version_of(document: Any, key: str, path: str) -> int:
    """The minor version of a JSON manifest. Raises `BadInput` unless it is an object of version 1."""
    if not isinstance(document, dict):
        raise BadInput("manifest_malformed_json", f"{path}: the top level must be an object")
    if document.get(key) is None:
        raise BadInput(MISSING_FIELD, f"{path}: {key} is missing")
    version = re.fullmatch(r"v?1(?:\.([0-9]{1,9}))?(?:\.[0-9]+)?", str(document[key]))
    if not version:
        cause = f"{key} is {str(document[key])[:40]!r}; only 1.x can be read"
        raise BadInput("manifest_unsupported_version", f"{path}: {cause}")
    return int(version[1] or 0)


def findings_of(error: ValidationError, path: str, place: str = "") -> list[Finding]:
    """A finding for each fault, naming the field below `place` and never its value."""
    if error.error_count() > MOST_FAULTS:
        cause = f"{place or 'the document'} has {error.error_count():,} faulty fields"
        return [Finding.error(INCONSISTENT, path, cause)]
    findings = []
    for fault in error.errors(include_url=False, include_context=False, include_input=False):
        steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"])
        where = (place + steps).lstrip(".")
        if fault["type"] == "missing":
            findings.append(Finding.error(MISSING_FIELD, path, f"{where} is missing"))
        else:
            is_object = fault["type"] in ("model_type", "dict_type")
            cause = "should be an object" if is_object else fault["msg"].removeprefix("Value error, ")
            findings.append(Finding.error(INCONSISTENT, path, f"{where}: {cause.removeprefix('Input ')}"))
    return findings


def capped(findings: Iterable[Finding]) -> list[Finding]:
    """The first findings of each code and file, and one that counts the rest."""
    counts: Counter[tuple[str, Any, str]] = Counter()
    kept = []
    for finding in findings:
        key = (finding.code, finding.severity, finding.path)
        counts[key] += 1
        if counts[key] <= FINDINGS_PER_CODE:
            kept.append(replace(finding, message=mask_text(finding.message)[:MESSAGE_CHARACTERS]))
    over = {key: count - FINDINGS_PER_CODE for key, count in counts.items() if count > FINDINGS_PER_CODE}
    return kept + [Finding(*key, f"and {count:,} more of this kind") for key, count in over.items()]


def mask(value: Any) -> Any:
    """The value as plain JSON, with `***` for whatever looks like a credential, by its key or its form."""
    if isinstance(value, dict):
        return {
            str(key): "***" if _is_secret(str(key)) and not isinstance(item, bool | None) else mask(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [mask(item) for item in value]
    if isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return mask_text(str(value))


def mask_text(text: str) -> str:
    return _SECRET_VALUE.sub("***", redact(text))


@lru_cache(maxsize=1024)
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"[\s.-]", "_", name.lower())))


def _mask_members(text: str, keys: re.Pattern[str], end_of_value: Callable[[str, int], int]) -> str:
    pieces, done, position = [], 0, 0
    while key := keys.search(text, position):
        position = key.end()
        if _is_secret(key[1]):
            pieces += [text[done:position], '"***"']
            done = position = end_of_value(text, position)
    return "".join(pieces) + text[done:]


def _end_of_json_value(text: str, start: int) -> int:
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return len(text)


def _end_of_yaml_value(text: str, start: int) -> int:
    """The rest of the line, and the lines below it that are indented further or are items of its list."""
    line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = len(line) - len(line.lstrip(" -"))
    value = re.compile(rf".*(?:[\r\n]+ {{{indent}}}[ -].*)*").match(text, start)
    return value.end() if value else len(text)
