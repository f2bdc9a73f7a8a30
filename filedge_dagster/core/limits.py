"""Bounds on input. Past one, that file is refused with `limit_exceeded`."""

from pydantic import Field

from filedge_dagster.core.settings import SettingsModel

MIB = 1 << 20


class Limits(SettingsModel):
    """Bounds on what one file may cost."""

    sidecar_bytes: int = Field(default=4 * MIB, gt=0, description="Size of a sidecar.")
    manifest_bytes: int = Field(default=128 * MIB, gt=0, description="Size of any other manifest.")
    nesting: int = Field(default=100, gt=0, le=400, description="Depth of a JSON or YAML value.")
    yaml_alias_values: int = Field(
        default=100_000, ge=0, description="Values that the aliases of a YAML manifest may stand for."
    )
    line_bytes: int = Field(default=16 * MIB, gt=0, description="Length of one record in a text file.")
    decompression_ratio: int = Field(
        default=500,
        gt=0,
        description="Growth of a compressed file, once it is past decompression_free_bytes.",
    )
    decompression_free_bytes: int = Field(
        default=1024 * MIB, gt=0, description="Size to which any file may unpack, however small it is."
    )
    archive_members: int = Field(
        default=100_000, gt=0, description="Entries of an archive, with those of the archives inside it."
    )
    wrapping_depth: int = Field(
        default=8, gt=0, le=32, description="Archives, compressions and encryptions inside one another."
    )
    sheet_bytes: int = Field(
        default=4096 * MIB, gt=0, description="Memory for one sheet: its text, and 100 bytes for each cell."
    )
