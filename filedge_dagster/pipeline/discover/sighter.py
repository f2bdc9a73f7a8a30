"""Hashes one delivery, and checks its sidecar and other companions."""

from datetime import datetime

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import StoredClaims
from filedge_dagster.core.findings import Finding
from filedge_dagster.manifests.sidecar.reading import check_sidecar, missing
from filedge_dagster.pipeline.discover.changes import companion_signature
from filedge_dagster.pipeline.discover.companions import CompanionCheck, CompanionReader
from filedge_dagster.pipeline.discover.inner_checksums import check_inner_checksums
from filedge_dagster.pipeline.discover.waiting import has_passed
from filedge_dagster.storage.content import Contents, Hashed
from filedge_dagster.storage.scan import FolderScan


class Sighter:
    """Makes the sightings of one listing. Safe to use from several threads."""

    def __init__(self, pipeline: Pipeline, contents: Contents, look: FolderScan, moment: datetime) -> None:
        self._pipeline = pipeline
        self._contents = contents
        self._look = look
        self._moment = moment
        self._companions = CompanionReader(contents, look, pipeline)
        self.unlisted: dict[str, str] = {}
        """The deliveries that must wait for a line in a shared companion, each with that companion."""

    def sight(self, path: str, earlier: Sighting | None = None, *, rehash: bool = False) -> Sighting:
        """Returns a delivery's sighting. `earlier` is one of the same bytes, which saves hashing them.

        Raises `FileChanged`, `BadInput` or `OSError`.
        """
        look, pipeline, folder = self._look, self._pipeline, self._contents.folder
        info, parts = look.files[path], look.parts.get(path)
        if earlier and not rehash:
            hashed = Hashed(earlier.content_hash, earlier.fingerprint, list(earlier.members or ()) or None)
        elif parts:
            hashed = self._contents.hash_folder(path, {part: look.files[part] for part in parts})
        else:
            hashed = self._contents.hash(path, info.size, info.signature)
        content_hash, signatures = (
            hashed.content_hash,
            (info.signature, companion_signature(pipeline, look, path)),
        )
        sighting = Sighting(path, content_hash, info.size, self._moment, *signatures, info.modified)
        sighting.fingerprint, sighting.members = hashed.fingerprint, hashed.members
        if pipeline.source_manifest != "disabled":
            sighting.provenance, sighting.findings = (
                check_sidecar(folder, path.rstrip("/"), pipeline.limits, (content_hash, info.size))
                if look.sidecar(path)
                else missing(folder, path.rstrip("/"))
            )
        if look.companions.paths or earlier or hashed.checksum_files:
            inner = check_inner_checksums(self._contents, path, hashed, pipeline.limits)
            self._add_claims(sighting, earlier, inner)
        if parts and hashed.problem:  # Unlike a file, a folder cannot be opened later to say why.
            sighting.findings = [Finding.from_error(hashed.problem, path), *sighting.findings]
        return sighting

    def _add_claims(self, sighting: Sighting, earlier: Sighting | None, inner: CompanionCheck) -> None:
        known = StoredClaims.from_json(earlier.claims if earlier else None).stated
        proven = {claim for claim in known if claim.holds}
        check = self._companions.check(sighting, proven)
        check.claims += inner.claims
        check.findings += inner.findings
        claims = [
            proof if (proof := claim._replace(holds=True)) in proven else claim for claim in check.claims
        ]
        if has_passed(earlier, sighting.signature):
            # What held stays on record when its companion leaves, or goes on to list other files.
            sources = {claim.source for claim in claims}
            claims += [claim for claim in known if claim.holds and claim.source not in sources]
        elif check.unlisted:
            self.unlisted[sighting.path] = check.unlisted
        ready = self._look.companions.of(sighting.path).ready
        sighting.claims = StoredClaims(
            tuple(claims), self._look.files[ready].signature if ready else ""
        ).as_json()
        sighting.findings = [*check.findings, *sighting.findings]
