"""An invented bank, which sends one file of settlements for each business day.

`python bank.py 2025-11-26` sends that day's file, and `python bank.py 2025-11-26 2` its second version.
"""

import hashlib
import io
import random
import sys
import zipfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import pysequoia

VAR = Path(__file__).resolve().parent / "var"
MERCHANTS = ("Harbour Books", "Juniper Cafe", "Northside Cycles")


def secret_key(owner: str) -> pysequoia.Tsk:
    """Returns the key of `us` or `bank`. The first call makes it, and saves it with its certificate."""
    path = VAR / f"keys/{owner}.secret.asc"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        key = pysequoia.Tsk.generate(f"{owner} <{owner}@example.org>")
        path.with_name(f"{owner}.public.asc").write_text(str(key.extract_certificate()))
        path.write_text(str(key))
    return pysequoia.Tsk.from_file(str(path))


def settlements(day: date, version: int) -> str:
    """Returns a day's CSV. Its last line states the number of rows and their total."""
    chance = random.Random(day.toordinal())
    amounts = [Decimal(chance.randrange(500, 90_000)).scaleb(-2) for _ in range(20)]
    amounts += [Decimal("-12.50")] * (version - 1)  # Each correction adds a refund that was left out.
    rows = [f"{day:%m%d}-{n:03},{MERCHANTS[n % len(MERCHANTS)]},{amount}" for n, amount in enumerate(amounts)]
    return "\r\n".join(["reference,merchant,amount", *rows, f"TRL,{len(rows)},{sum(amounts)}", ""])


def send(day: date, version: int = 1) -> str:
    """Lands a day's file, zipped, signed and encrypted, and then its checksum. Returns its name."""
    stem = f"SETTLE_{day:%Y%m%d}" + (f"_v{version}" if version > 1 else "")
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{stem}.csv", settlements(day, version))
    recipient, signer = secret_key("us").extract_certificate(), secret_key("bank").signer()
    message = pysequoia.encrypt(zipped.getvalue(), recipients=[recipient], signer=signer, armor=False)
    path = VAR / f"landing/{stem}.zip.pgp"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(message)
    Path(f"{path}.sha256").write_text(f"{hashlib.sha256(message).hexdigest()}  {path.name}\n")
    return path.name


if __name__ == "__main__":
    print(send(date.fromisoformat(sys.argv[1]), *map(int, sys.argv[2:3])))
