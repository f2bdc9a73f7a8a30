"""Lists the manifest formats, and finds the format of a folder or a file."""

from collections.abc import Callable
from contextlib import suppress

from filedge_dagster.core.decoding import decode
from filedge_dagster.core.documents import MALFORMED_JSON, parse_json
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.base import ManifestFormat, VerifyRequest
from filedge_dagster.manifests.corpus.detect import CORPUS
from filedge_dagster.manifests.moose.detect import MOOSE
from filedge_dagster.manifests.precept.detect import PRECEPT
from filedge_dagster.manifests.rivet.detect import RIVET
from filedge_dagster.manifests.sidecar.detect import SIDECAR

FORMATS = {format.kind: format for format in (MOOSE, RIVET, PRECEPT, SIDECAR, CORPUS)}
"""In the order of preference, for a folder that holds several."""


def formats_of_folder(request: VerifyRequest) -> list[ManifestFormat]:
    """Returns the formats in a listed folder. A source project is not searched for others."""
    found = []
    for format in FORMATS.values():
        if format.recognize(request):
            if format.project_paths:
                return [format]
            found.append(format)
    return found


def format_of_file(request: VerifyRequest, name: str) -> ManifestFormat:
    """Returns a listed file's format. A file that has a sidecar, or that no format owns, is a data file."""
    if name + SIDECAR_SUFFIX in request.listing.files:
        return SIDECAR
    if name.lower().endswith(".json"):
        with suppress(BadInput, OSError):
            text = decode(request.folder.read(name, request.limits.manifest_bytes), name, MALFORMED_JSON)
            document = parse_json(text, name, request.limits)
            for format in reversed(FORMATS.values()):  # Moose's test is the loosest, so it goes last.
                if format.sniff(document):
                    return format
    return next((format for format in FORMATS.values() if format.owns_file(request, name)), SIDECAR)


def list_relevant(format: ManifestFormat, folder: Folder, open_below: Callable[[str], Folder]) -> Listing:
    """Lists the files that matter to a format. `open_below` opens the sub-folder with a given name."""
    listing = folder.list(1 if format.project_paths else None)
    files, links = dict(listing.files), list(listing.unsafe_links)
    for name in (path.partition("/")[0] for path in format.project_paths):
        if name in listing.unscanned:
            below = open_below(name).list(1)
            files |= {f"{name}/{path}": info for path, info in below.files.items()}
            links += [f"{name}/{path}" for path in below.unsafe_links]
    return Listing({path: info for path, info in files.items() if format.relevant(path)}, [], links)
