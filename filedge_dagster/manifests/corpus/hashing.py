"""Compares the documents that lie in one local folder with their stated hashes."""

import hashlib
import os
import re
from collections import defaultdict
from functools import partial
from urllib.parse import unquote

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder
from filedge_dagster.manifests.corpus.ingestion import Ingestion
from filedge_dagster.manifests.corpus.table import ATTACHMENT, SHA256
from filedge_dagster.manifests.documents import capped

_LOCAL_URI = re.compile(r"file:(?://(?:localhost)?)?(/(?!/).*)", re.IGNORECASE | re.DOTALL)


def check_documents(documents_dir: Folder, ingestion: Ingestion) -> tuple[int, list[Finding]]:
    """How many files were hashed, and the findings. An attachment has its parent's hash, so that is read."""
    stated = defaultdict(set)
    for document in ingestion.documents:
        if document.uri.lower().startswith("file:") and SHA256.fullmatch(document.sha256):
            stated[document.uri.partition(ATTACHMENT)[0]].add(document.sha256)
    findings, unread = [], []
    for uri, hashes in stated.items():
        actual = _hash(documents_dir, uri)
        if actual is None:
            unread.append(uri)
        elif wrong := hashes - {actual}:
            cause = f"{uri} has the SHA-256 {actual}, not {min(wrong)}"
            findings.append(Finding.error("content_hash_mismatch", ingestion.path, cause))
    if unread:
        cause = (
            f"{len(unread):,} of {len(stated):,} documents are not readable files in {documents_dir.location}"
        )
        findings.append(Finding.warning("cannot_verify", ingestion.path, f"{cause}, such as {unread[0]}"))
    return len(stated) - len(unread), capped(findings)


def _hash(folder: Folder, uri: str) -> str | None:
    if not (local := _LOCAL_URI.fullmatch(uri)):
        return None
    root = os.path.join(folder.location, "")
    # Some producers put a path after `file://` without escaping it.
    for path in dict.fromkeys((unquote(local[1], errors="surrogateescape"), local[1])):
        try:
            if (real := os.path.realpath(path)).startswith(root):
                digest = hashlib.sha256()
                with folder.open(real.removeprefix(root)) as stream:
                    for block in iter(partial(stream.read, 1 << 20), b""):
                        digest.update(block)
                return digest.hexdigest()
        except (OSError, ValueError, BadInput):
            continue
    return None
