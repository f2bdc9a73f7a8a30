"""Names who makes a repair."""

import getpass
import os


def current_actor(dagster_run_id: str | None = None) -> str:
    """Returns `FILEDGE_ACTOR`, else the Dagster run if there is one, else the user of the system."""
    if given := os.environ.get("FILEDGE_ACTOR", "").strip():
        return given
    if dagster_run_id:
        return f"Dagster run {dagster_run_id}"
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return f"uid {os.getuid()}"
