"""The Component, for projects that `dg` manages."""

from typing import Any

import dagster as dg
from pydantic import Field

from filedge_dagster.config.load import load_project, project_from
from filedge_dagster.errors import ConfigError
from filedge_dagster.plugin.translator import AssetData, FiledgeTranslator


class FiledgeComponent(dg.Component, dg.Model, dg.Resolvable):
    """Checks landed files against their manifests, and loads each exactly once."""
