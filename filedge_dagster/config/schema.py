"""The JSON Schema of `filedge.yaml`."""

from typing import Any

from filedge_dagster.config.project import Project


def project_schema() -> dict[str, Any]:
    schema = Project.model_json_schema()
    # `config` is resolved before the models see a pipeline.
    include = {"type": "string", "description": "A Filedge pipeline.yaml. Keys given here override its own."}
    schema["$defs"]["Pipeline"]["properties"]["config"] = include
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "filedge.yaml"}
