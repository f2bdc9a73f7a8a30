"""Tells a corpus manifest from other CSV and YAML files, by names and first bytes."""

import re

from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.manifests.base import PEEKED_FILES, ManifestFormat, VerifyRequest, head_of

COLUMNS = ("uri", "sha256", "source_url", "document_identifier", "identifier_source", "identifier_certainty")
SIDECAR_ENDINGS = (".yaml", ".yml")

Pair = tuple[str | None, str | None]
"""The paths of a CSV and of its YAML. One may be absent."""

_SIDECAR_KEY = re.compile(r"^(?:documents: *\d|substrate:|database_path:)", re.MULTILINE)


def relevant(path: str) -> bool:
    """Whether a change to this listed file can change what `read` gives."""
    hidden = path.startswith((".", "~$")) or "/." in path or "/~$" in path
    return path.lower().endswith((".csv", *SIDECAR_ENDINGS)) and not hidden


def column_name(heading: str) -> str:
    """The column that a heading such as `Source URL` stands for."""
    return re.sub(r"[\s_-]+", "_", heading.lower())


def is_header(head: str) -> bool:
    """Whether a CSV's first characters are a manifest's header, valid or not."""
    lines = (line for line in head.lower().splitlines() if line.strip(',;\t" '))
    header = next((line for line in lines if not line.startswith("sep=")), "")
    names = {column_name(name.strip('" ')) for name in re.split(r"[,;\t]", header)}
    return len(names.intersection(COLUMNS)) >= 3


def _recognize(request: VerifyRequest) -> bool:
    """Whether a recursive listing holds a corpus manifest, or half of one."""
    folder, found = request.folder, list(pairs(request.listing).values())
    found.sort(key=lambda pair: (None in pair, not _in_ingestion(folder, pair[0] or pair[1] or "")))
    return any(is_manifest(folder, *pair, request.encoding) for pair in found[:PEEKED_FILES])


def pairs(listing: Listing) -> dict[str, Pair]:
    """The CSV and the YAML of each stem."""
    tables: dict[str, str] = {}
    sidecars: dict[str, str] = {}
    for path in sorted(filter(relevant, (*listing.files, *listing.unsafe_links)), reverse=True):
        (tables if path.lower().endswith(".csv") else sidecars)[stem_of(path)] = path
    return {stem: (tables.get(stem), sidecars.get(stem)) for stem in sorted({*tables, *sidecars})}


def stem_of(path: str) -> str:
    return path.rpartition(".")[0] or path


def is_manifest(folder: Folder, table: str | None, sidecar: str | None, encoding: str | None) -> bool:
    if table and _in_ingestion(folder, table):
        return True
    # Worksheets lie beside `ingestion`, and record a substrate too.
    may_be_ours = sidecar and (table or "/" not in sidecar or _in_ingestion(folder, sidecar))
    if sidecar and may_be_ours and _SIDECAR_KEY.search(head_of(folder, sidecar)):
        return True
    return bool(table and is_header(head_of(folder, table, encoding)))


def _in_ingestion(folder: Folder, path: str) -> bool:
    return bool(re.search(r"/corpus/[^/]+/ingestion/[^/]+$", folder.locate(path)))


def _owns_file(request: VerifyRequest, name: str) -> bool:
    return relevant(name) and _recognize(request.narrowed(lambda path: stem_of(path) == stem_of(name)))


CORPUS = ManifestFormat("corpus", "corpora", _recognize, _owns_file, relevant=relevant)
