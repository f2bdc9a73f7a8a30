"""Says which landed files go to the archive with a delivery, and when a shared companion may follow."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from filedge_dagster.config.entries import Pipeline
from filedge_dagster.core.claims import StoredClaims
from filedge_dagster.core.documents import read_within
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.manifests.companions.checksums import ChecksumFile
from filedge_dagster.manifests.companions.control import ControlFile
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.storage.companions import folder_prefix, split
from filedge_dagster.storage.scan import FolderScan, delivery_pattern, matcher

_JOB_FILES = ("_metadata", "_common_metadata", "_started_", "_committed_", "_SUCCESS")
"""The prefixes of the files that Spark and Hadoop leave beside their parts."""


class Belongings:
    """The companions in one listing, each with the deliveries that need it."""

    def __init__(self, context: RunContext, pipeline: Pipeline, look: FolderScan) -> None:
        self._context = context
        self._pipeline = pipeline
        self._look = look
        self._others = [
            (name, f"{other.dir.rstrip('/')}/", matcher(delivery_pattern(other.file_pattern, other)))
            for name, other in context.project.pipelines.items()
            if name != context.name
        ]
        self._job_files = defaultdict(list)
        for path in look.files if look.parts else ():
            if split(path)[1].startswith(_JOB_FILES):
                self._job_files[split(path)[0]].append(path)
        theirs = filter(self.other_reader, look.files.keys() - look.companions.paths) if self._others else ()
        self._users: dict[str, set[str]] = defaultdict(set)
        for path in (*look.paths, *theirs):
            for companion in self._companions(path):
                self._users[companion].add(path)
        templates = look.companions.checksum, look.companions.control
        fixed = [
            template for template in templates if template and not template.placeholder and not look.parts
        ]
        self._lists = {path for template in fixed for path in template.listed.values()}
        """The companions that may have lines for files which are yet to come."""

    def other_reader(self, path: str) -> str | None:
        """Returns another pipeline whose pattern matches a file."""
        full = f"{self._pipeline.dir.rstrip('/')}/{path}"
        for name, folder, wanted in self._others:
            if (
                full.startswith(folder)
                and wanted(full.removeprefix(folder))
                and not full.endswith(SIDECAR_SUFFIX)
            ):
                return name
        return None

    def data(self, path: str) -> list[str]:
        return self._look.parts.get(path, [path])

    def own(self, path: str) -> list[str]:
        """Returns a delivery's data files, and the companions that nothing else needs."""
        companions = (c for c in self._companions(path) if len(self._users[c]) == 1 and c not in self._lists)
        return self.with_checksums([*self.data(path), *companions])

    def released(self, batch: Collection[str], moved: set[str]) -> Iterator[tuple[str, str]]:
        """Yields each shared companion whose last delivery is in `batch`, with that delivery's path."""
        last_user = {companion: path for path in batch for companion in self._companions(path)}
        for companion, path in last_user.items():
            users = self._users[companion]
            if users <= moved and (self._is_spent(companion) if companion in self._lists else len(users) > 1):
                yield companion, path

    def with_checksums(self, paths: list[str]) -> list[str]:
        """Adds Hadoop's `.crc` file of each path, and the checksum files of those that are companions."""
        look = self._look
        crc = (name for path in paths for name in ("{}.{}.crc".format(*split(path)), f"{path}.crc"))
        described = (path for path in paths if path in look.companions.paths or path.endswith(SIDECAR_SUFFIX))
        checksums = (checksum for path in described for checksum in look.companions.unasked.get(path, ()))
        spare = (
            name for name in crc if name in look.files and (look.parts or split(name)[1].startswith("."))
        )
        return list(dict.fromkeys([*paths, *spare, *checksums]))

    def _companions(self, path: str) -> set[str]:
        look = self._look
        found = {*look.companions.of(path).all, *look.claiming(path)}
        found.update([path.removesuffix("/") + SIDECAR_SUFFIX] if look.sidecar(path) else ())
        return found.union(self._job_files.get(folder_prefix(path), ()))

    def _is_spent(self, companion: str) -> bool:
        """Whether every file that a shared checksum or control file has a line for has come."""
        pipeline, folder, index = self._pipeline, split(companion)[0], self._look.companions
        content = read_within(self._context.folder, companion, pipeline.limits, "manifest_bytes")
        if not (index.checksum and companion in index.checksum.listed.values()):
            records = ControlFile(content, pipeline.control_record or "", pipeline.encoding).records
            return len(records) <= len(self._users[companion])
        file, wanted = ChecksumFile(content), matcher(pipeline.file_pattern)
        paths = {folder + split(entry.name)[1] for entry in file.entries} - index.paths
        paths = {path for path in paths if wanted(path) and not path.endswith(SIDECAR_SUFFIX)}
        with self._context.reading() as session:
            seen = session.sightings.ever_at(paths | self._users[companion])
        checked = {
            claim.value for sighting in seen for claim in StoredClaims.from_json(sighting.claims).stated
        }
        return all(line.digest in checked for path in paths for line in file.naming(split(path)[1]))
