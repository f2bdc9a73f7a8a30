"""Lets a load read a file from the archive under the path at which it landed."""

import copy
from functools import lru_cache

from filedge_dagster.config.archive import AfterLoad
from filedge_dagster.core.folder import Folder
from filedge_dagster.pipeline.context import RunContext
from filedge_dagster.storage import open_folder
from filedge_dagster.storage.content import Contents


def with_archive(context: RunContext, settings: AfterLoad, landed: Contents) -> Contents:
    """Returns contents that share the cache of `landed`, and also open the files that have been moved."""

    @lru_cache(16)
    def below(prefix: str) -> Folder:
        return open_folder(f"{settings.move_to}/{prefix}", settings.storage_options)

    def folder_of(path: str, content_hash: str) -> Folder:
        with context.reading() as session:
            archive_path = session.sightings.archive_path_of(path, content_hash)
        return landed.folder if archive_path is None else below(archive_path.removesuffix(path))

    contents = copy.copy(landed)
    contents.folder_of = folder_of
    return contents
