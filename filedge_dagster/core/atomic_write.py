"""Writes a file whole or not at all."""

import os
import shutil
import uuid
from pathlib import Path


def write_atomically(target: Path, content: bytes) -> None:
    """Creates or replaces a file. One that is replaced keeps its permissions."""
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
