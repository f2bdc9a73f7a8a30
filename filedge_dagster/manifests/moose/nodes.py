"""A node of a Moose graph, with its description and metadata."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote

from filedge_dagster.core.folder import stays_inside
from filedge_dagster.core.masking import mask, mask_text

# For each type: its group, the technology that Moose runs it on, and what it is. A description cannot
# change until the code location is reloaded, so policies such as auth and retention are left to metadata.
_TYPES = {
    "connector": ("sources", None, "Connector in {mode} mode"),
    "external_table": ("sources", "clickhouse", "External table, managed by {provider}"),
    "ingest_api": ("ingest", None, "Ingest API at {route}"),
    "workflow": ("ingest", "temporal", "Moose {kind}"),
    "stream": ("streaming", "kafka", "Stream"),
    "dlq": ("streaming", None, "Dead-letter queue, backed by a {backing}"),
    "transform": ("streaming", None, "Transform in {code_ref[path]}"),
    "sync": ("streaming", None, "Sync from a stream to a table, at least once"),
    "table": ("storage", "clickhouse", "{engine} table {physical_name}"),
    "materialized_view": ("storage", "clickhouse", "Materialized view into {target_table}"),
    "consumption_api": ("serving", None, "Consumption API at {route}"),
    "openapi_spec": ("serving", None, "OpenAPI specification at {path}"),
    "client": ("serving", None, "Client {kind}"),
}
_REPOSITORY = re.compile(
    r"(?:https?://(?:[^/@]*@)?|(?:ssh://)?git@|(?=[\w-]+\.[\w.-]+/))([\w.-]+(?::\d+(?=/))?)[:/]([\w./-]+)"
)


class CodeRef(NamedTuple):
    repo: str
    path: str
    commit: str
    line: int | None

    @property
    def url(self) -> str | None:
        """The file's page at its commit, if `repo` names a host. It never holds the repo's credentials."""
        found = _REPOSITORY.fullmatch(self.repo)
        if not found or not stays_inside(self.path):
            return None
        host, project = found[1], found[2].strip("/").removesuffix(".git")
        view = "src" if "bitbucket" in host else "-/blob" if "gitlab" in host else "blob"
        anchor = f"#{'lines-' if view == 'src' else 'L'}{self.line}" if self.line else ""
        file = quote(self.path.removeprefix("./"))
        return f"https://{host}/{project}/{view}/{quote(self.commit, safe='')}/{file}{anchor}"


class MooseNode(NamedTuple):
    """A node. If it has an unknown type or invalid fields it is not `sound`, but it is still drawn."""

    id: str
    type: str
    name: str
    namespace: str
    version: str
    attrs: dict[str, Any]
    """The attributes as written, which may hold credentials. `metadata` masks them."""
    sound: bool

    @property
    def kinds(self) -> list[str]:
        """`moose`, the type if it is a known one, and the technology if there is one."""
        if self.type not in _TYPES:
            return ["moose"]
        technology = _TYPES[self.type][1]
        return ["moose", self.type, *([technology] if technology else [])]

    @property
    def group(self) -> str:
        """The stage: sources, ingest, streaming, storage, serving or other."""
        return _TYPES[self.type][0] if self.type in _TYPES else "other"

    @property
    def description(self) -> str:
        """Plain text, to be escaped where Markdown is shown."""
        what = _TYPES[self.type][2].format_map(self.attrs) if self.sound else f"Node of type {self.type}"
        if self.sound and self.type == "workflow" and self.attrs.get("schedule"):
            what += f", scheduled {self.attrs['schedule']}"
        return mask_text(f"{self.name}: {what}.")

    @property
    def code_ref(self) -> CodeRef | None:
        if not (self.sound and self.type == "transform"):
            return None
        code = self.attrs["code_ref"]
        repo = re.sub(r"^(https?://)[^/]*@", r"\1", code["repo"])
        return CodeRef(mask_text(repo), code["path"], code["commit"], code.get("line"))

    @property
    def metadata(self) -> dict[str, Any]:
        """The node's fields and attributes as JSON values. A name that could clash gets a prefix."""
        own = mask({field: getattr(self, field) for field in ("type", "name", "namespace", "version")})
        attrs = {
            f"attrs.{key}" if key in own or "/" in key else key: value
            for key, value in mask(self.attrs).items()
        }
        code = self.code_ref
        return {**own, **attrs, **({"code_ref": code._asdict()} if code else {})}

    @property
    def auth(self) -> str | None:
        """The auth method, if this is an API."""
        auth = self.attrs.get("auth") if self.type in ("ingest_api", "consumption_api") else None
        return str(auth.get("method")) if isinstance(auth, dict) else None

    @property
    def is_open_api(self) -> bool:
        """Whether this is an API that asks for no authentication."""
        return self.auth == "none"
