"""Settings for Delta Lake and Iceberg."""

import os
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from filedge_dagster.config.connectors.base import ConnectorSettings
from filedge_dagster.config.connectors.databases import SQLITE_PREFIX
from filedge_dagster.core.settings import anchor_path, anchor_sqlite_url

_FILE = "file://"
_FSSPEC_NAMES = {"key": "aws_access_key_id", "secret": "aws_secret_access_key", "token": "aws_session_token"}
"""The names in a landing folder's `storage_options` that the Delta library spells in another way."""


class DeltaConnector(ConnectorSettings):
    """Delta Lake tables, each in a folder of its name."""

    type: Literal["delta"]
    path: str | None = Field(default=None, description="The local folder that holds the tables.")
    url: str | None = Field(default=None, repr=False, description="In place of `path`: `s3://BUCKET/PREFIX`.")
    storage_options: dict[str, Any] = Field(
        default_factory=dict, repr=False, description="For the `deltalake` library: endpoint and credentials."
    )
    lock_timeout_seconds: float = Field(default=60, ge=0, description="How long to retry an object store.")

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if bool(self.path) == bool(self.url):
            raise ValueError("delta needs either path or url")
        if re.search(r"://[^/]*:[^/]*@|://.*[?#]|%", self.root):
            raise ValueError(
                "the location may hold no password, query or %. Put credentials in storage_options"
            )
        for name, value in self.client_options.items():
            if (name.endswith("unsafe_rename"), value.lower()) == (True, "true") or (
                name.endswith("conditional_put") and value == "disabled"
            ):
                raise ValueError(f"storage_options: {name} would let two runs load the same file. Remove it")
        return self

    @property
    def root(self) -> str:
        """The folder or URL that holds the tables."""
        return (self.path or self.url or "").removeprefix(_FILE).rstrip("/")

    @property
    def client_options(self) -> dict[str, str]:
        """`storage_options` as the library takes them. Those of an S3 landing folder work too."""
        given = dict(self.storage_options)
        if self.root.startswith("s3"):
            nested = given.pop("client_kwargs", None)
            given = (nested if isinstance(nested, dict) else {}) | given
            given = {(_FSSPEC_NAMES | {"region_name": "aws_region"}).get(k, k): v for k, v in given.items()}
        options = {name.lower(): text for name, text in _as_text(given).items()}
        if "://" in self.root:
            options.setdefault("retry_timeout", f"{self.lock_timeout_seconds:.0f}s")
        if any("endpoint" in name and text.startswith("http://") for name, text in options.items()):
            options.setdefault("allow_http", "true")
        return options

    def table_address(self, name: str) -> tuple[object, ...]:
        endpoints = [text for key, text in self.client_options.items() if "endpoint" in key]
        return self.type, *endpoints, self.root if "://" in self.root else os.path.realpath(self.root), name

    def anchored(self, base: Path) -> Self:
        return self.model_copy(update={"path" if self.path else "url": anchor_path(self.root, base)})


class IcebergConnector(ConnectorSettings):
    """Iceberg tables in one namespace of a catalog."""

    type: Literal["iceberg"]
    catalog: dict[str, Any] = Field(
        repr=False, description="pyiceberg's properties, such as `uri` and `warehouse`, and maybe a `name`."
    )
    namespace: str = Field(min_length=1, description="It is created if it is missing.")

    @property
    def properties(self) -> dict[str, Any]:
        return {name: value for name, value in self.catalog.items() if isinstance(value, dict)} | _as_text(
            self.catalog
        )

    @property
    def catalog_file(self) -> Path | None:
        """The file of a catalog in SQLite."""
        uri = str(self.catalog.get("uri"))
        return (
            Path(uri.removeprefix(SQLITE_PREFIX).partition("?")[0]) if uri.startswith(SQLITE_PREFIX) else None
        )

    @property
    def warehouse_folder(self) -> Path | None:
        """The warehouse, if it is a local folder. To a REST catalog, a bare word is a warehouse's name."""
        warehouse, uri = str(self.catalog.get("warehouse", "")), str(self.catalog.get("uri", "http"))
        is_bare_path = warehouse and ":" not in warehouse and not uri.startswith("http")
        return Path(warehouse.removeprefix(_FILE)) if warehouse.startswith(_FILE) or is_bare_path else None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.catalog_file and self.catalog_file.name in ("", ":memory:"):
            raise ValueError("catalog: uri needs the path of a file")
        if self.catalog_file and "warehouse" not in self.catalog:
            raise ValueError("catalog: needs a warehouse, the folder or URL that holds the tables")
        return self

    def table_address(self, name: str) -> tuple[object, ...]:
        place = os.path.realpath(self.catalog_file) if self.catalog_file else self.catalog.get("uri")
        return self.type, place, self.catalog.get("name", "default"), self.namespace, name

    def anchored(self, base: Path) -> Self:
        catalog = dict(self.catalog)
        if self.catalog_file:
            catalog["uri"] = anchor_sqlite_url(catalog["uri"], base)
        if folder := self.warehouse_folder:
            catalog["warehouse"] = _FILE + anchor_path(str(folder), base)
        return self.model_copy(update={"catalog": catalog})


def _as_text(options: dict[str, Any]) -> dict[str, str]:
    """Returns the plain values as text, which is all that the libraries take."""
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in options.items()
        if value is not None and not isinstance(value, dict)
    }
