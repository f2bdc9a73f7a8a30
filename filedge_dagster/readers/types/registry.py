"""The converter for each declared column type."""

from filedge_dagster.config.columns import Column
from filedge_dagster.config.reading import ReadSettings
from filedge_dagster.readers.types.converter import BooleanConverter, Converter, JsonConverter
from filedge_dagster.readers.types.date_columns import DateConverter, TimestampConverter
from filedge_dagster.readers.types.implied_decimals import ImpliedDecimalConverter, ImpliedFloatConverter
from filedge_dagster.readers.types.number_columns import DecimalConverter, FloatConverter, IntegerConverter

_CONVERTERS: dict[str, type[Converter]] = {
    "string": Converter,
    "json": JsonConverter,
    "boolean": BooleanConverter,
    "integer": IntegerConverter,
    "float": FloatConverter,
    "decimal": DecimalConverter,
    "date": DateConverter,
    "timestamp": TimestampConverter,
}
_IMPLIED: dict[str, type[Converter]] = {"decimal": ImpliedDecimalConverter, "float": ImpliedFloatConverter}


def converter_for(column: Column, settings: ReadSettings, separator: str | None = None) -> Converter:
    """A new converter for one column of a file that has `separator` between its cells."""
    return (_IMPLIED if column.implied_decimals else _CONVERTERS)[column.base_type](
        column, settings, separator
    )
