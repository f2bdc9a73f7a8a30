"""Proposes a pipeline for each feed in a folder of data files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress

from filedge_dagster.config.companions import CompanionSettings
from filedge_dagster.config.project import identifier
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.core.decoding import peek
from filedge_dagster.core.errors import BadInput, ConfigError
from filedge_dagster.core.folder import Folder, Listing
from filedge_dagster.core.paths import natural_order
from filedge_dagster.core.provenance import SIDECAR_SUFFIX
from filedge_dagster.envelopes.selection import MemberGlob
from filedge_dagster.operations.init_files.companions import (
    FoundCompanion,
    companion_keys,
    find_companions,
    is_companion,
)
from filedge_dagster.operations.init_files.feeds import Feed, Layout, split_feeds
from filedge_dagster.operations.init_files.sampling import layout_of, opened, reason_against_dates
from filedge_dagster.readers import SourceFile
from filedge_dagster.readers.inference.path_columns import add_date_column, add_folder_columns
from filedge_dagster.readers.inference.proposal import Proposal
from filedge_dagster.readers.inference.stated_figures import add_control_claims, added_up, figures_of
from filedge_dagster.readers.inference.suggest import UnloadableFile, suggest_settings
from filedge_dagster.readers.names import listed
from filedge_dagster.storage.scan import sort_listing

FILES_READ = 50
_CONTROL_BYTES = 1 << 16
_OWN_FILES = ("filedge.yaml", "definitions.py")
_KEY_ORDER = (
    *("dir", "file_pattern", "path_regex", "pgp", "members", "delivery", "ready_file", "checksum_file"),
    *("control_file", "control_record", "source_manifest", "dest_table", "replace_by"),
)
_NEEDS_KEY = (
    "The files are encrypted, so their columns are not known and nothing is loaded yet. Run init again with "
    "--force and --pgp-key secrets:/path/to/secret-key.asc, "
    "and with --pgp-passphrase env:NAME if the key has "
    "one. It then writes the columns, and these keys. signer, the sender's public key, is yours to add:\n"
    "pgp: "
    "{key: 'secrets:/path/to/secret-key.asc', passphrase: 'env:NAME', signer: 'secrets:/path/to/sender.asc'}"
)


class PipelineProposer:
    """Looks at one folder. `notes` gathers what the user is told."""

    def __init__(self, folder: Folder, listing: Listing, given: ReadSettings, notes: list[str]) -> None:
        self._folder, self._listing, self._given, self._notes = folder, listing, given, notes

    def propose(self, name: str) -> dict[str, Proposal]:
        """Returns the keys of each pipeline but `dir`, by its name. A lone pipeline has `name`."""
        everything = sorted(sort_listing(self._listing, "**", None).paths, key=natural_order)
        # `init .` puts its own files into the folder, and they must not be loaded.
        is_home = os.path.realpath(".") == self._folder.location
        data = [p for p in everything if not is_companion(p) and not (is_home and _is_ours(p))]
        if not data:
            raise ConfigError("nothing_found", f"{self._folder.location} holds no data file and no manifest")
        feeds = split_feeds(data, self._layout, self._selected_by, picky=is_home)
        if left_out := sorted(set(data).difference(*(feed.paths for feed in feeds))):
            self._notes.append(f"file_pattern leaves out files of other kinds: {listed(left_out)}.")
        found = [
            ("_".join(filter(None, [feed.label * (len(feeds) > 1), part])), keys)
            for feed in feeds
            for part, keys in self._pipelines(feed)
        ]
        pipelines: dict[str, Proposal] = {}
        for label, keys in found:
            own = identifier(label.strip("._- ") or name).lower() if len(found) > 1 else name
            while own in pipelines or own == "source":
                own += "_"
            keys |= {"dest_table": own} if "format" in keys else {}
            pipelines[own] = _in_order(keys)
        return pipelines

    def _selected_by(self, pattern: str, settings: CompanionSettings | None = None) -> set[str]:
        paths = sort_listing(self._listing, pattern, settings).paths
        return {path for path in paths if settings or not is_companion(path)}

    def _layout(self, path: str) -> Layout | None:
        with suppress(BadInput), ExitStack() as stack:
            layouts = [
                layout_of(source, self._given)
                for source in opened(self._folder, path, self._given, stack)[:5]
            ]
            return max(filter(None, layouts), key=lambda layout: len(layout.names), default=None)
        return None

    def _pipelines(self, feed: Feed) -> Iterator[tuple[str, Proposal]]:
        """Yields one pipeline, or one for each kind of member in the feed's archives, with a word for it."""
        companions = find_companions(feed.paths, self._listing.files)
        with ExitStack() as stack:
            sources = self._sample(feed, stack)
            if sources is None:
                keys = self._around(feed, companions)
                keys.comment("", _NEEDS_KEY)
                self._notes.append(f"Found {len(feed.paths)} encrypted files. To read them, give --pgp-key.")
                self._without_control_file(keys)
                yield "", self._with_pattern(feed, keys)
                return
            for part in self._member_feeds(sources):
                keys = self._around(feed, companions)
                own = [source for source in sources if source.member is None or source.member in part.paths]
                if part.pattern != "*":
                    keys["members"] = part.pattern
                self._add_reading(feed, own, companions, keys)
                yield part.label, self._with_pattern(feed, keys)

    def _sample(self, feed: Feed, stack: ExitStack) -> list[SourceFile] | None:
        """Opens files spread over the feed. Returns None if they are encrypted and no key was given."""
        paths = [path for path in feed.paths if self._listing.files[path].size]
        sources, errors = [], []
        for path in paths[:: -(-len(paths) // FILES_READ) or 1]:
            try:
                sources += opened(self._folder, path, self._given, stack)
            except BadInput as error:
                errors.append(error)
            if len(sources) >= 4 * FILES_READ:
                break
        is_locked = not self._given.pgp and any(error.code == "decryption_failed" for error in errors)
        if errors and len(errors) >= len({source.name for source in sources}):
            if is_locked:
                return None
            raise ConfigError(errors[0].code, errors[0].detail)
        self._notes += [f"Passed over {error.detail}" for error in errors]
        return sources

    def _member_feeds(self, sources: Sequence[SourceFile]) -> list[Feed]:
        members = {source.member: source for source in sources if source.member is not None}
        if not members or self._given.members != "*":
            return [Feed(list(members), self._given.members)]
        data = [name for name in members if not is_companion(name)] or list(members)

        def selected_by(pattern: str) -> set[str]:
            return set(filter(MemberGlob(pattern).matches, members))

        feeds = split_feeds(data, lambda name: layout_of(members[name], self._given), selected_by)
        return [Feed(feed.paths, feed.pattern.removeprefix("**/"), feed.label) for feed in feeds]

    def _around(self, feed: Feed, companions: dict[str, FoundCompanion]) -> Proposal:
        """The keys for what is around the files."""
        keys = companion_keys(feed.paths, companions)
        is_described = all(path + SIDECAR_SUFFIX in self._listing.files for path in feed.paths)
        keys["source_manifest"] = "required" if is_described and "delivery" not in keys else "optional"
        if self._given.pgp:
            keys["pgp"] = self._given.pgp.model_dump(exclude_none=True)
            keys.comment("pgp", "To refuse files that the sender did not sign, add signer: their public key.")
        return keys

    def _add_reading(
        self, feed: Feed, sources: list[SourceFile], companions: dict[str, FoundCompanion], keys: Proposal
    ) -> None:
        keys.take(self._settings(sources))
        self._describe(feed, sources, keys)
        columns = keys.get("columns", [])
        in_files = [column["source"] for column in columns if "from" not in column]
        is_dated = any(column["type"] in ("date", "timestamp") for column in columns)
        self._add_control_record(sources, companions, keys)
        if ReadSettings(format=keys["format"]).is_self_describing and "sum_" not in keys.get(
            "control_record", ""
        ):
            keys.pop("columns", None)
        # The parts of a folder share their delivery's path.
        paths = feed.paths
        if "delivery" in keys:
            ready = companions["ready_file"].paths
            paths = sorted({ready.get(path, path).rpartition("/")[0] + "/" for path in paths})
        if not add_folder_columns(feed.paths, keys, in_files):
            add_date_column(
                paths, keys, in_files, reason_against_dates(sources[:FILES_READ], self._given, is_dated)
            )

    def _settings(self, sources: list[SourceFile]) -> Proposal:
        """Suggests settings, and takes damaged files out of `sources` for as long as most remain."""
        count = len(sources)
        while True:
            try:
                return suggest_settings(sources, given=self._given)
            except BadInput as error:
                if not isinstance(error, UnloadableFile) or 2 * (len(sources) - 1) <= count:
                    raise ConfigError(error.code, error.detail) from error
                sources[:] = [source for source in sources if source.content is not error.source.content]
                self._notes.append(f"Passed over {error.detail}")

    def _describe(self, feed: Feed, sources: list[SourceFile], keys: Proposal) -> None:
        described = sum(path + SIDECAR_SUFFIX in self._listing.files for path in feed.paths)
        found = f"Found {len(feed.paths)} {keys['format']} files, {described} with a sidecar"
        self._notes.append(f"{found}, and read {len({source.name for source in sources})}.")
        if keys.get("header_row") == 0:
            self._notes.append("The files have no header. Give each column a name in its dest.")
        if footer := keys.get("skip_footer"):
            lines = "line" if footer == 1 else f"{footer} lines"
            self._notes.append(
                f"The files end in totals or notes, so skip_footer leaves out the last {lines} of each."
            )

    def _add_control_record(
        self, sources: list[SourceFile], companions: dict[str, FoundCompanion], keys: Proposal
    ) -> None:
        """Finds what the control files, or ready files that are not empty, truly say."""
        key = "control_file" if "control_file" in keys else "ready_file"
        if key not in keys:
            return
        deliveries: dict[str, list[SourceFile]] = {}
        for source in sources:
            path = companions[key].paths.get(source.name)
            if path and 0 < self._listing.files[path].size <= _CONTROL_BYTES:
                deliveries.setdefault(path, []).append(source)
        is_own = "delivery" in keys or all(len({s.name for s in parts}) == 1 for parts in deliveries.values())
        if deliveries and is_own:
            texts = [
                peek(self._folder.read(path, _CONTROL_BYTES), self._given.encoding) for path in deliveries
            ]
            figures = [
                added_up([figures_of(s, keys, self._given) for s in parts]) for parts in deliveries.values()
            ]
            if add_control_claims(texts, list(deliveries), figures, keys):
                keys["control_file"] = keys.pop(key)
                return
        self._without_control_file(keys)

    def _without_control_file(self, keys: Proposal) -> None:
        """Makes the files only wait for a control file in which no claim was found."""
        if template := keys.pop("control_file", None):
            keys.setdefault("ready_file", template)
            prose = f"No number in {template} was found to be a count or a sum of the rows. To check one, set"
            keys.comment("ready_file", f"{prose} control_file and control_record.")

    def _with_pattern(self, feed: Feed, keys: Proposal) -> Proposal:
        """Adds `file_pattern`, narrowed if it would take a companion that no key names for data."""
        own = {key: keys[key] for key in CompanionSettings.model_fields if key in keys and key != "delivery"}
        settings, pattern = CompanionSettings(**own), feed.pattern
        if self._selected_by(pattern, settings) - set(feed.paths):
            narrower = split_feeds(feed.paths, lambda _: None, lambda each: self._selected_by(each, settings))
            pattern = narrower[0].pattern
        if pattern != "*":
            keys["file_pattern"] = pattern
        return keys


def _is_ours(path: str) -> bool:
    return path in _OWN_FILES or path.startswith("var/")


def _in_order(keys: Proposal) -> Proposal:
    first = [key for key in _KEY_ORDER if key in keys]
    ordered = Proposal(
        {key: keys[key] for key in sorted(dict.fromkeys([*first, *keys]), key="columns".__eq__)}
    )
    ordered.comments = keys.comments
    return ordered
