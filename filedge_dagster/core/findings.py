"""The results of checks. A check returns findings, and its caller decides what follows from them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.core.redact import redact

Severity = Literal["error", "warning"]


@dataclass(frozen=True, slots=True)
class Finding:
    """One result of a check. `path` is the file that it is about; `message` gives the place and the cause."""

    code: str
    severity: Severity
    path: str
    message: str
    key: str = field(default="", repr=False, compare=False)
    """Data, such as a node id, by which the audit tells apart findings with the same code and path."""

    @classmethod
    def error(cls, code: str, path: str, message: str, key: str = "") -> Self:
        return cls(code, "error", path, redact(message), key)

    @classmethod
    def warning(cls, code: str, path: str, message: str, key: str = "") -> Self:
        return cls(code, "warning", path, redact(message), key)

    @classmethod
    def from_error(cls, error: FiledgeError, path: str, key: str = "") -> Self:
        return cls(error.code, "error", path, error.detail.removeprefix(f"{path}: "), key or error.key)

    def as_warning(self) -> Self:
        return replace(self, severity="warning")

    def as_json(self) -> dict[str, str]:
        return {"code": self.code, "severity": self.severity, "path": self.path, "message": self.message}

    def __str__(self) -> str:
        return f"{self.code}: {self.path}: {self.message}"


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


@dataclass(frozen=True)
class Verification:
    """What `verify` reports. `summary` holds JSON values only."""

    kind: str
    summary: Mapping[str, Any]
    findings: Sequence[Finding]

    @property
    def ok(self) -> bool:
        return not errors_in(self.findings)

    def as_json(self) -> dict[str, Any]:
        findings = [finding.as_json() for finding in self.findings]
        return {"kind": self.kind, "ok": self.ok, "summary": dict(self.summary), "findings": findings}
