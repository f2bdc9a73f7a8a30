"""Settings for Snowflake and BigQuery. Their credentials come from the environment."""

from typing import Literal

from pydantic import Field, field_validator

from filedge_dagster.config.connectors.base import ConnectorSettings

_WAIT = "How long to wait for another run's transaction, and to retry a service that fails."


class SnowflakeConnector(ConnectorSettings):
    """Tables in one schema of a Snowflake database."""

    type: Literal["snowflake"]
    account: str = Field(min_length=1, description="The account identifier, such as `myorg-myaccount`.")
    user: str = Field(min_length=1, description="Signs in with a key pair or a password.")
    warehouse: str = Field(min_length=1, description="The virtual warehouse that runs the statements.")
    database: str = Field(min_length=1, description="It must exist.")
    schema_name: str = Field(alias="schema", min_length=1, description="It must exist.")
    role: str | None = Field(default=None, description="By default, the user's default role.")
    host: str | None = Field(default=None, description="In place of the account's own host name.")
    port: int | None = Field(default=None, ge=1, le=65535, description="By default 443.")
    protocol: Literal["https", "http"] = Field(default="https", description="`http` is for an emulator.")
    lock_timeout_seconds: float = Field(default=60, ge=0, description=_WAIT)

    @property
    def namespace(self) -> tuple[str, ...]:
        """The database and the schema as Snowflake reads them: in upper case, unless they are quoted."""
        return tuple(n[1:-1] if n.startswith('"') else n.upper() for n in (self.database, self.schema_name))

    def table_address(self, name: str) -> tuple[object, ...]:
        return self.type, self.account.lower(), *self.namespace, name


class BigQueryConnector(ConnectorSettings):
    """Tables in one BigQuery dataset."""

    type: Literal["bigquery"]
    project: str = Field(pattern=r"^[\w.:-]+$", description="Holds the dataset, and pays for the jobs.")
    dataset: str = Field(pattern=r"^[A-Za-z0-9_]+$", description="It must exist.")
    location: str | None = Field(default=None, description="Where jobs run. By default, the dataset's.")
    endpoint: str | None = Field(
        default=None, description="In place of Google's API address. An `http://` one gets no credentials."
    )
    lock_timeout_seconds: float = Field(default=60, ge=0, description=_WAIT)

    @field_validator("endpoint")
    @classmethod
    def _is_plain_url(cls, url: str | None) -> str | None:
        if url is not None and (not url.startswith(("http://", "https://")) or set(url) & set("@?#")):
            raise ValueError("must start with https:// or http://, and hold no user, password or query")
        return url and url.rstrip("/")

    def table_address(self, name: str) -> tuple[object, ...]:
        return self.type, self.project, self.dataset, name
