"""The JSON Schema of `filedge.yaml`."""

from typing import Any

from filedge_dagster.config.project import SECTIONS, Project


def project_schema() -> dict[str, Any]:
    schema = Project.model_json_schema()
    # `config` and `include` are resolved before the models see the keys.
    config = {"type": "string", "description": "A Filedge pipeline.yaml. Keys given here override its own."}
    schema["$defs"]["Pipeline"]["properties"]["config"] = config
    paths = {"type": ["array", "string"], "items": {"type": "string"}}
    schema["properties"]["include"] = {**paths, "description": "Other project files: paths, or globs."}
    for model in SECTIONS.values():
        del schema["$defs"][model.__name__]["required"]  # `defaults` or `config` may give `dir`.
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "filedge.yaml"}
