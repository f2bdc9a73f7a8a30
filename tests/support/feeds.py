"""A feed with a business date in its names, and short ways to ask what became of its files."""

import io
import zipfile

ID = {"source": "id", "type": "integer"}
DAY = {"source": "day", "from": "path", "type": "date", "date_format": "%Y%m%d"}
PATH_REGEX = r"_(?P<day>\d{8})(_v(?P<version>\d+))?"


def by_day(zone, **keys):
    zone.configure(columns=[ID, DAY], path_regex=PATH_REGEX, **keys)


def ids_csv(*ids):
    return "id\n" + "".join(f"{number}\n" for number in ids)


def days(zone):
    """The day of the month, or 0, and the id of each row."""
    return sorted((int(str(day or 0)[-2:]), id_) for id_, day in zone.rows("id, day"))


def failures(zone):
    """The code of each standing failure, by path."""
    standing = (failure for failure in zone.ask("status")["recent_failures"] if failure["standing"])
    return {failure["path"]: failure["error_message"].partition(":")[0] for failure in standing}


def zip_of(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.csv"), text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
