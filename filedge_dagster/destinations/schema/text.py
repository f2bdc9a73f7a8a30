"""Writes exact text for values that a database has no type for. Arrays must be in their `plain_type`."""

import binascii

import pyarrow as pa
import pyarrow.compute as pc

from filedge_dagster.destinations.schema.arrays import elements, in_nanoseconds

types = pa.types
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # 0001-01-01 and 9999-12-31
_DAY_IN_MICROSECONDS = 86_400_000_000


def exact_text(array: pa.Array) -> pa.Array:
    """ISO 8601 for dates and times, all digits for numbers, hex for bytes and JSON for nested values."""
    kind = array.type
    if kind == pa.uuid():
        text = _hex(array.storage.cast(pa.binary()))
        for place in (20, 16, 12, 8):
            text = pc.binary_replace_slice(text, place, place, "-")
        return text
    if types.is_nested(kind):
        return _json(array)
    if types.is_binary(kind):
        return _hex(array)
    if types.is_decimal(kind):
        return _with_point(unscaled_digits(array), kind.scale)
    if types.is_duration(kind):
        seconds = _with_point(array.view(pa.int64()).cast(pa.string()), 9 if in_nanoseconds(kind) else 6)
        return pc.replace_substring(_join("PT", seconds, "S"), "PT-", "-PT")
    if types.is_temporal(kind):
        return _iso(array)
    return array.cast(pa.string())


def unscaled_digits(decimals: pa.Array) -> pa.Array:
    """Writes decimals as digits without a point. Arrow's own text for them may use an exponent."""
    whole = pa.decimal128 if types.is_decimal128(decimals.type) else pa.decimal256
    return decimals.view(whole(decimals.type.precision, 0)).cast(pa.string())


def join_lists(offsets: pa.Array, values: pa.Array, separator: str | bytes) -> pa.Array:
    return pc.binary_join(pa.ListArray.from_arrays(offsets, values), separator)


def _join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _with_point(digits: pa.Array, scale: int) -> pa.Array:
    if not scale:
        return digits
    padded = pc.ascii_lpad(pc.ascii_ltrim(digits, "-"), scale + 1, "0")
    sign = pc.if_else(pc.starts_with(digits, "-"), "-", "")
    return _join(sign, pc.binary_replace_slice(padded, -scale, -scale, "."))


def _hex(array: pa.Array) -> pa.Array:
    array = pa.concat_arrays([array])  # A copy that holds the bytes of this slice only.
    validity, offsets, data = array.buffers()
    starts = pa.Array.from_buffers(pa.int32(), len(array) + 1, [None, offsets])
    doubled = pc.add_checked(starts, starts)
    buffers = [validity, doubled.buffers()[1], pa.py_buffer(binascii.hexlify(data or b""))]
    return pa.Array.from_buffers(pa.string(), len(array), buffers)


def _iso(array: pa.Array) -> pa.Array:
    """Writes dates and times as Python's `isoformat` and Filedge do. The text sorts as the values do."""
    kind = array.type
    if types.is_date(kind):
        _check_years(array.view(pa.int32()), 1)
        return array.cast(pa.string())
    zero_fraction = ".000000000" if in_nanoseconds(kind) else ".000000"
    if types.is_time(kind):
        return pc.replace_substring(array.cast(pa.string()), zero_fraction, "")
    if not in_nanoseconds(kind):
        _check_years(array.view(pa.int64()), _DAY_IN_MICROSECONDS)
    text = pc.binary_replace_slice(array.view(pa.timestamp(kind.unit)).cast(pa.string()), 10, 11, "T")
    text = pc.replace_substring(text, zero_fraction, "")
    return _join(text, "+00:00") if kind.tz else text


def _check_years(ticks: pa.Array, per_day: int) -> None:
    low, high = pc.min_max(ticks).as_py().values()
    if low is not None and (low // per_day < _FIRST_DAY or high // per_day > _LAST_DAY):
        raise ValueError("a date outside the years 1 to 9999 cannot be written as text")


def _json(array: pa.Array) -> pa.Array:
    """JSON for each value, and null for null."""
    kind = array.type
    if types.is_struct(kind):
        names = _json_strings(pa.array([field.name for field in kind], pa.string())).to_pylist()
        members = [
            _join(f"{name}:", _json(child).fill_null("null"))
            for name, child in zip(names, array.flatten(), strict=True)
        ]
        text = _join("{", pc.binary_join_element_wise(*members, ",") if members else "", "}")
    elif types.is_map(kind):
        offsets, entries = elements(array)
        keys, items = entries.flatten()
        members = _join(_json_strings(exact_text(keys)), ":", _json(items).fill_null("null"))
        text = _join("{", join_lists(offsets, members, ","), "}")
    elif types.is_list(kind):
        offsets, values = elements(array)
        text = _join("[", join_lists(offsets, _json(values).fill_null("null"), ","), "]")
    elif types.is_floating(kind):
        text = array.cast(pa.float64()).cast(pa.string())
        return pc.if_else(pc.is_finite(array), text, _join('"', text, '"'))
    elif types.is_integer(kind) or types.is_boolean(kind) or types.is_decimal(kind):
        return exact_text(array)
    else:
        return _json_strings(exact_text(array))
    return pc.if_else(array.is_valid(), text, pa.scalar(None, pa.string()))


def _json_strings(text: pa.Array) -> pa.Array:
    text = pc.replace_substring(pc.replace_substring(text, "\\", "\\\\"), '"', '\\"')
    if pc.any(pc.match_substring_regex(text, r"[\x00-\x1f]")).as_py():
        for code in range(32):
            text = pc.replace_substring(text, chr(code), f"\\u{code:04x}")
    return _join('"', text, '"')
