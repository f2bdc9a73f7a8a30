"""The names that Rivet gives to files and columns."""

LATEST = "manifest.json"
SEAL = "_SUCCESS"
QUARANTINE = "_quarantine"
BASELINE_FOLDER = "snapshot"
PART_ENDINGS = (".parquet", ".csv")
CHANGE_COLUMNS = ("__op", "__pos", "__seq")
META_COLUMNS = ("_rivet_exported_at", "_rivet_row_hash")


def is_manifest(name: str) -> bool:
    per_run = name.startswith("manifest-") and name.endswith(".json") and not name.endswith(".manifest.json")
    return per_run or name == LATEST


def is_set_aside(path: str) -> bool:
    """Whether a file is hidden or in quarantine. A partition's column may start with `_`."""
    return any(step.startswith(".") or step == QUARANTINE for step in path.split("/"))


def split(path: str) -> tuple[str, str]:
    prefix, _, name = path.rpartition("/")
    return prefix, name


def join(prefix: str, name: str) -> str:
    return f"{prefix}/{name}" if prefix else name
