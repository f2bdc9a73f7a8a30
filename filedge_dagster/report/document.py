"""Builds the report's HTML page, and writes it to a file."""

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from filedge_dagster.audit import export
from filedge_dagster.audit.database import Audit
from filedge_dagster.audit.records import now
from filedge_dagster.audit.session import AuditSession
from filedge_dagster.core.atomic_write import write_atomically
from filedge_dagster.core.errors import FiledgeError
from filedge_dagster.report.catalog import DeliveryCatalog, packed
from filedge_dagster.report.rivet_strips import rivet_strips
from filedge_dagster.report.strips import strips

SCRIPTS = ("dom.js", "data.js", "view.js", "details.js", "table.js", "timeline.js", "overview.js", "main.js")
"""The page's scripts, in the order in which they are joined into one."""
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def write_report(audit: Audit, output: Path, title: str | None = None, dest_table: str | None = None) -> int:
    """Replaces `output` with the report, whole or not at all, and returns the number of deliveries in it.

    `dest_table` takes the place of each delivery's own table in the query that the page offers.
    """
    with audit.connect() as connection:
        export.freeze(connection)
        written, catalog = now(), DeliveryCatalog(export.delivery_details(connection))
        findings = export.uncleared_findings(connection)
        summary: dict[str, Any] = {
            "written": int(written.timestamp()),
            "table": dest_table,
            "unsentAlerts": export.unsent_alerts(connection),
            "findings": [_describe(finding) for finding in findings],
            "strips": [*rivet_strips(catalog.increments, findings)],
        }
        for entry in sorted(catalog.with_ranges):
            session, recorded = AuditSession(connection, entry), _about_ranges(findings, entry)
            summary["strips"] += strips(session, entry, recorded)
    page, target = _render(title or "Delivery audit", catalog, summary), output.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, page.encode(errors="backslashreplace"))
    except OSError as error:
        raise FiledgeError("report_unwritable", f"{output}: {error.strerror or error}") from error
    return len(catalog.names)


def _describe(finding: export.Row) -> dict[str, Any]:
    shown = {name: getattr(finding, name) for name in ("id", "code", "severity", "path", "message", "reason")}
    return shown | {
        "entry": finding.pipeline,
        "actor": finding.actor,
        "raised": int(finding.raised_at.timestamp()),
    }


def _about_ranges(findings: Sequence[export.Row], entry: str) -> dict[str, str | None]:
    return {f.key: f.reason for f in findings if f.pipeline == entry and f.code.startswith("range_")}


def _render(title: str, catalog: DeliveryCatalog, summary: dict[str, Any]) -> str:
    style, script = _read("style.css"), "\n".join(map(_read, SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return Template(_read("template.html")).substitute(
        policy=policy,
        title=html.escape(title),
        style=style,
        script=script,
        names="[\n" + ",\n".join(map(_script_safe, catalog.names)) + "\n]",  # One on each line, for grep.
        index=packed(catalog.index() | summary),
        chunks="\n".join(catalog.chunks),
    )


def _script_safe(value: Any) -> str:
    """Returns JSON that cannot end, or open a comment in, the script element that holds it."""
    return _JSON.encode(value).replace("<", "\\u003c")


def _read(name: str) -> str:
    return (files("filedge_dagster.report") / "page" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
