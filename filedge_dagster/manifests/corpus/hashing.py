"""Compares the documents that lie in one local folder with their stated hashes."""

import os
import re
from collections import defaultdict
from urllib.parse import unquote

from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import Folder, sha256_of
from filedge_dagster.manifests.corpus.ingestion import Ingestion
from filedge_dagster.manifests.corpus.model import ATTACHMENT, SHA256
from filedge_dagster.manifests.documents import capped, digest_key

_LOCAL_URI = re.compile(r"file:(?://(?:localhost)?)?(/(?!/).*)", re.IGNORECASE | re.DOTALL)


def check_documents(documents_dir: Folder, ingestion: Ingestion) -> tuple[int, list[Finding]]:
    """Hashes the local documents, and returns their number and the findings.

    An attachment carries its parent's hash, so the parent is hashed.
    """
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
            findings.append(Finding.error("content_hash_mismatch", ingestion.path, cause, f"{uri} {actual}"))
    if unread:
        share = f"{len(unread):,} of {len(stated):,} documents"
        cause = f"{share} are not readable files in {documents_dir.location}, such as {unread[0]}"
        findings.append(Finding.warning("cannot_verify", ingestion.path, cause, digest_key(sorted(unread))))
    return len(stated) - len(unread), capped(findings)


def _hash(folder: Folder, uri: str) -> str | None:
    if not (local := _LOCAL_URI.fullmatch(uri)):
        return None
    root = os.path.join(folder.location, "")
    # Some producers put a path after `file://` without escaping it.
    for path in dict.fromkeys((unquote(local[1], errors="surrogateescape"), local[1])):
        try:
            if (real := os.path.realpath(path)).startswith(root):
                with folder.open(real.removeprefix(root)) as stream:
                    return sha256_of(stream)
        except (OSError, ValueError, BadInput):
            continue
    return None
