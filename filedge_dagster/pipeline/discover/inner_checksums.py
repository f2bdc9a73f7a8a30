"""Compares the checksum files inside an archive with the members beside them."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate

from filedge_dagster.core.claims import Claim
from filedge_dagster.core.errors import BadInput
from filedge_dagster.core.findings import Finding
from filedge_dagster.core.limits import Limits
from filedge_dagster.manifests.claims import contradiction, with_remedy
from filedge_dagster.manifests.companions.checksums import ChecksumFile
from filedge_dagster.pipeline.discover.companions import CompanionCheck
from filedge_dagster.storage.content import Contents, Hashed
from filedge_dagster.storage.hashing import chunks


def check_inner_checksums(contents: Contents, path: str, hashed: Hashed, limits: Limits) -> CompanionCheck:
    """Returns what the checksum files in an archive claim about its data, and which claims are false.

    A checksum may be that of a member as it is stored, or of what it unwraps to.
    """
    check, where = CompanionCheck(), contents.folder.locate(path)
    if not (hashed.members and hashed.checksum_files):
        return check
    try:
        claims = list(_claims(contents, path, hashed, limits))
        known = {(member.name, "sha256", member.content_hash) for member in hashed.members}
        unproven = [claim for claim in claims if (claim.member, claim.name, claim.value) not in known]
        stored = _stored_digests(contents, path, hashed, unproven)
        clear = cache(partial(contents.clear_digests, path, hashed.content_hash))
        for claim in claims:
            found = stored.get((claim.member, claim.name), claim.value)
            if found != claim.value and clear(claim.name).get(claim.member or "") == claim.value:
                found = claim.value
            if finding := contradiction(claim, found, where):
                check.findings.append(with_remedy(finding))
            check.claims.append(claim._replace(holds=not finding))
    except BadInput as error:
        check.findings.append(Finding.from_error(error, path))
    return check


def _claims(contents: Contents, path: str, hashed: Hashed, limits: Limits) -> Iterator[Claim]:
    """Yields a claim for each line that names a member which is data, or an archive around one."""
    names = (member.name.split("/") for member in hashed.members or ())
    subjects = {start for parts in names for start in accumulate(parts, "{}/{}".format)}
    for name, stream in contents.stored_members(path, hashed.content_hash, set(hashed.checksum_files)):
        file, folder = ChecksumFile(stream.read(limits.manifest_bytes)), name[: name.rfind("/") + 1]
        own = name.rpartition(".")[0]
        is_about_one = own in subjects and len({line.name for line in file.entries}) == 1
        for line in file.entries:
            listed = line.name.rpartition("/")[2] if line.name.startswith("/") else line.name
            member = own if is_about_one else folder + listed
            if member in subjects:
                yield Claim(f"{path}/{name}", line.algorithm, line.digest, member=member)


def _stored_digests(
    contents: Contents, path: str, hashed: Hashed, claims: list[Claim]
) -> dict[tuple[str | None, str], str]:
    """Returns the digests that the claims are about, by member and algorithm."""
    algorithms = defaultdict(set)
    for claim in claims:
        algorithms[claim.member or ""].add(claim.name)
    found: dict[tuple[str | None, str], str] = {}
    # An inner archive that is left wrapped hides its members, so each depth has a pass of its own.
    for depth in {name.count("/") for name in algorithms}:
        names = {name for name in algorithms if name.count("/") == depth}
        for name, stream in contents.stored_members(path, hashed.content_hash, names):
            digests = {
                algorithm: hashlib.new(algorithm, usedforsecurity=False) for algorithm in algorithms[name]
            }
            for block in chunks(stream):
                for digest in digests.values():
                    digest.update(block)
            found |= {(name, algorithm): digest.hexdigest() for algorithm, digest in digests.items()}
    return found
