"""Reads a delivery's checksum and control files, and compares the checksums with its bytes."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial

from filedge_dagster.audit.records import Sighting
from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import RECORD_COUNT, Claim
from filedge_dagster.core.documents import read_within
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.folder import sha256_of
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.claims import COMPANION_INVALID, contradiction, with_remedy
from filedge_dagster.manifests.companions.checksums import Checksum, ChecksumFile
from filedge_dagster.manifests.companions.control import ControlFile
from filedge_dagster.manifests.sidecar.reading import check_sidecar
from filedge_dagster.pipeline.plan.stated import claims_of_record
from filedge_dagster.storage.companions import NameTemplate, folder_prefix, split, stems, unwrapped_names
from filedge_dagster.storage.content import Contents, FileChanged
from filedge_dagster.storage.scan import FolderScan


@dataclass
class CompanionCheck:
    """What a delivery's companions claim, and what is wrong so far. Claims about rows are compared later."""

    claims: list[Claim] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unlisted: str | None = None
    """A companion that many files share, and that has no line for this one yet."""


class CompanionReader:
    """Reads the companions in one listing. One that many files share is parsed once."""

    def __init__(self, contents: Contents, look: FolderScan, pipeline: Pipeline) -> None:
        self._contents = contents
        self._folder = contents.folder
        self._look = look
        self._pipeline = pipeline
        self._clear_digests = lru_cache(8)(self._unwrap_and_hash)
        self._checksum_file = lru_cache(8)(lambda path: ChecksumFile(self._read(path)))
        self._control_file = lru_cache(8)(
            lambda path: ControlFile(self._read(path), pipeline.control_record or "", pipeline.encoding)
        )

    def check(self, sighting: Sighting, proven: Collection[Claim] = ()) -> CompanionCheck:
        """Checks a hashed delivery. The claims in `proven` are known to hold for its bytes.

        Raises `FileChanged` if a companion has vanished, and `OSError` if the delivery cannot be read.
        """
        check, index = CompanionCheck(), self._look.companions
        own = index.of(sighting.path)
        subjects: list[tuple[str, str | None]] = [
            (source, None) for source in (own.checksum, *own.unasked) if source
        ]
        for part in self._look.parts.get(sighting.path, ()):
            member = part.removeprefix(folder_prefix(sighting.path))
            subjects += [(source, member) for source in index.of(part).unasked if source != own.checksum]
            if self._pipeline.source_manifest != "disabled" and self._look.sidecar(part):
                self._add_part_sidecar(check, part, member)
        for source, part_name in subjects:
            add = partial(self._add_checksums, check, sighting, source, part_name, proven)
            self._attempt(check, source, add, is_asked=source == own.checksum)
        if own.control:
            add = partial(self._add_control, check, sighting, own.control)
            self._attempt(check, own.control, add, is_asked=True)
        return check

    def _attempt(
        self, check: CompanionCheck, source: str, add: Callable[[], None], *, is_asked: bool
    ) -> None:
        """Runs one check. An unreadable companion is an error if a key names it, and else a warning."""
        try:
            add()
        except FileChanged:
            raise
        except BadInput as error:
            where = self._folder.locate(source)
            cause = error.detail.removeprefix(f"{where}: ")
            finding = Finding.error(COMPANION_INVALID, where, cause)
            check.findings.append(finding if is_asked else finding.as_warning())

    def _read(self, source: str) -> bytes:
        try:
            return read_within(self._folder, source, self._pipeline.limits, "manifest_bytes")
        except FileNotFoundError as error:
            raise FileChanged(self._folder.locate(source), "vanished") from error
        except OSError as error:
            raise BadInput(COMPANION_INVALID, f"{error.strerror}. Mend that, and requeue the file") from error

    def _add_checksums(
        self,
        check: CompanionCheck,
        sighting: Sighting,
        source: str,
        part: str | None,
        proven: Collection[Claim],
    ) -> None:
        file, where = self._checksum_file(source), self._folder.locate(source)
        is_asked = source == self._look.companions.of(sighting.path).checksum
        is_shared = is_asked and _is_shared(self._look.companions.checksum, sighting)
        if is_asked and sighting.path in self._look.parts:
            lines = list(self._lines_for_folder(file, sighting))
            check.findings += self._absent_parts(file, sighting, where)
        else:
            lines = self._lines_for_file(file, sighting, part, is_shared=is_shared)
        if not lines and is_shared:
            check.unlisted = source
        elif not lines:
            what = "no line for this file" if file.entries else "no MD5, SHA-1 or SHA-2 digest"
            raise BadInput(COMPANION_INVALID, f"it holds {what}. Have it sent again")
        for member, line in lines:
            claim = Claim(source, line.algorithm, line.digest, True, member)
            found = claim.value if claim in proven else self._digest(sighting, claim)
            if (
                found != claim.value
                and not sighting.fingerprint
                and not _names_landed(sighting, source, line)
            ):
                continue  # It is about content that cannot be unwrapped, and the file fails for that.
            if finding := contradiction(claim, found, where):
                check.findings.append(with_remedy(finding))
            check.claims.append(claim._replace(holds=not finding))

    def _lines_for_file(
        self, file: ChecksumFile, sighting: Sighting, part: str | None, *, is_shared: bool
    ) -> list[tuple[str | None, Checksum]]:
        """Returns the lines that name the file, or else its members, or else what is inside its wrapping."""
        folder, name = split(folder_prefix(sighting.path) + part if part else sighting.path)
        if lines := file.naming(name):
            return [(part, line) for line in lines]
        members = () if part else sighting.members or ()
        if named := [(member.name, line) for member in members for line in file.naming(member.name)]:
            return [*named]
        inside = (inner for inner in unwrapped_names(name) if folder + inner not in self._look.files)
        lines = next(filter(None, map(file.naming, inside)), [])
        # A file's own checksum may have been made under another name, or from a pipe.
        if not lines and not is_shared and len({line.name for line in file.entries}) == 1:
            lines = list({line.algorithm: line for line in file.entries}.values())
        return [(part, line) for line in lines]

    def _lines_for_folder(
        self, file: ChecksumFile, sighting: Sighting
    ) -> Iterator[tuple[str | None, Checksum]]:
        for part in self._look.parts[sighting.path]:
            member = part.removeprefix(folder_prefix(sighting.path))
            if not (lines := file.naming(member)):
                raise BadInput(COMPANION_INVALID, f"it holds no line for {member}. Have it sent again")
            yield from ((member, line) for line in lines)

    def _absent_parts(self, file: ChecksumFile, sighting: Sighting, where: str) -> list[Finding]:
        prefix = folder_prefix(sighting.path)
        listed = {
            line
            for part in self._look.parts[sighting.path]
            for line in file.naming(part.removeprefix(prefix))
        }
        names = {line.name for line in file.entries} - {line.name for line in listed}
        absent = sorted(name for name in names if prefix + split(name)[1] not in self._look.files)
        cause = f"it lists {''.join(absent[:1])[:200]}, which is not in the folder"
        return (
            [with_remedy(Finding.error("content_hash_mismatch", where, cause, absent[0]))] if absent else []
        )

    def _digest(self, sighting: Sighting, claim: Claim) -> str:
        """Returns the digest that a checksum must equal: of the landed bytes, or of the clear content."""
        path, content_hash, member = sighting.path, sighting.content_hash, claim.member
        if member and path in self._look.parts:
            path, content_hash, member = folder_prefix(path) + member, "", None
        if member:
            return self._clear_digests(path, content_hash, claim.name).get(member, "unknown")
        landed = content_hash
        if claim.name != "sha256" or not content_hash:
            digest = hashlib.new(claim.name, usedforsecurity=False)
            for block in self._contents.payload(path, content_hash, raw=True):
                digest.update(block)
            landed = digest.hexdigest()
        if landed == claim.value:
            return landed
        clear = list(self._clear_digests(path, content_hash, claim.name).values())
        return claim.value if clear == [claim.value] else landed

    def _unwrap_and_hash(self, path: str, content_hash: str, algorithm: str) -> dict[str, str]:
        try:
            return self._contents.clear_digests(path, content_hash, algorithm)
        except FileChanged:
            raise
        except BadInput:
            return {}

    def _add_part_sidecar(self, check: CompanionCheck, part: str, member: str) -> None:
        """Adds what the sidecar of a folder's part claims. Only the folder's own says where it came from."""
        with self._folder.open(part) as stream:
            facts = sha256_of(stream), self._look.files[part].size
        provenance, findings = check_sidecar(self._folder, part, self._pipeline.limits, facts)
        check.findings += findings
        counts = {provenance.record_count, provenance.output_rows} - {None}
        check.claims += [Claim(part + SIDECAR_SUFFIX, RECORD_COUNT, str(n), member=member) for n in counts]

    def _add_control(self, check: CompanionCheck, sighting: Sighting, source: str) -> None:
        file, name = self._control_file(source), split(sighting.path.rstrip("/"))[1]
        is_shared = _is_shared(self._look.companions.control, sighting)
        records = next(filter(None, map(file.naming, [name, *stems(name)])), [])[-1:] if is_shared else []
        if not records and is_shared and len(file.records) > 1:
            check.unlisted = source
            return
        if not (records := records or file.records):
            raise BadInput(COMPANION_INVALID, "control_record matches nothing in it. Mend one of the two")
        if any(record != records[0] for record in records):
            cause = f"control_record matches {len(records):,} different records in it. Make it match only one"
            raise BadInput(COMPANION_INVALID, cause)
        check.claims += claims_of_record(source, records[0], self._pipeline)


def _names_landed(sighting: Sighting, source: str, line: Checksum) -> bool:
    return split(sighting.path)[1] in (line.name or source)


def _is_shared(template: NameTemplate | None, sighting: Sighting) -> bool:
    """Whether a companion has one name for all deliveries in its folder."""
    return template is not None and not template.placeholder and not sighting.path.endswith("/")
