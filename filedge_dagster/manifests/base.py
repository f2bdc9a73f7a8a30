"""What a manifest format provides, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from filedge_dagster.core.decoding import peek
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding, Verification
from filedge_dagster.core.folder import Folder, Listing

if TYPE_CHECKING:
    from filedge_dagster.config.entries import Pipeline
    from filedge_dagster.core.limits import Limits

PEEKED_FILES = 8
PEEKED_BYTES = 4096


@dataclass(frozen=True)
class VerifyRequest:
    """A listed folder to recognize or verify, with the options of `filedge_dagster.verify`."""

    folder: Folder
    listing: Listing
    limits: "Limits"
    only: str | None = None
    """The path of the one file to verify. None means the whole folder."""
    documents_dir: Folder | None = None
    encoding: str | None = None
    pipeline: "Pipeline | None" = None

    def narrowed(self, keep: Callable[[str], bool]) -> Self:
        """Returns this request with only the listed files whose paths pass `keep`."""
        files = {path: info for path, info in self.listing.files.items() if keep(path)}
        return replace(self, listing=self.listing._replace(files=files))


@dataclass(frozen=True)
class ManifestFormat:
    """The entry points of one format. `kind` names its package, and `section` its key in `filedge.yaml`."""

    kind: str
    section: str
    recognize: Callable[[VerifyRequest], bool]
    """Whether the listed folder holds manifests of this format, valid or not."""
    owns_file: Callable[[VerifyRequest, str], bool] = lambda request, name: False
    """Whether a listed file belongs to this format, going by names and first bytes."""
    sniff: Callable[[Any], bool] = lambda document: False
    """Whether parsed JSON is meant as a manifest of this format, valid or not."""
    relevant: Callable[[str], bool] = lambda path: True
    """Whether a change to a listed file can change what is read."""
    project_paths: tuple[str, ...] = ()
    """Where the manifest lies, if the folder is a source project. The rest of a project is never listed."""

    def verify(self, request: VerifyRequest) -> Verification:
        result: Verification = import_module(f"{__package__}.{self.kind}.verification").verify(request)
        return result


def head_of(folder: Folder, path: str, encoding: str | None = None) -> str:
    """Returns the start of a file as text, or nothing if the file cannot be read."""
    try:
        with folder.open(path) as stream:
            return peek(stream.read(PEEKED_BYTES), encoding)
    except (OSError, BadInput):
        return ""


def located(folder: Folder, finding: Finding) -> Finding:
    """Returns a finding whose path is relative to the folder with its full path instead."""
    return replace(finding, path=folder.locate(finding.path).removesuffix("/."))
