"""The settings that place an entry in a Dagster platform. They never change what is loaded."""

from pydantic import Field

from filedge_dagster.core.settings import SettingsModel


class PlatformSettings(SettingsModel):
    """How an entry's assets, job and sensor appear in Dagster."""

    sensor_interval_seconds: int = Field(default=30, ge=1, description="Time between the sensor's ticks.")
