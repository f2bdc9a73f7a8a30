"""Has the bank send a week of files and then a correction, loads them, and shows what happened."""

import os
import subprocess
import sys
from datetime import date
from pathlib import Path

import bank
import duckdb

HERE = Path(__file__).resolve().parent
# The 27th is Thanksgiving. The file for the 26th does not come.
DAYS = [date(2025, 11, 24), date(2025, 11, 25), date(2025, 11, 28), date(2025, 12, 1), date(2025, 12, 2)]


def command(*words: str) -> None:
    print(f"\n$ filedge-dagster {' '.join(words)}", flush=True)
    environment = os.environ | {
        "FILEDGE_PROJECT": str(HERE / "filedge.yaml"),
        "OUR_PGP_KEY": (bank.VAR / "keys/us.secret.asc").read_text(),
        "BANK_PGP_CERTIFICATE": (bank.VAR / "keys/bank.public.asc").read_text(),
    }
    subprocess.run([Path(sys.executable).with_name("filedge-dagster"), *words], env=environment, check=True)


def show_table() -> None:
    query = "select day, count(*), sum(amount) from settlements group by day order by day"
    with duckdb.connect(bank.VAR / "warehouse.duckdb", read_only=True) as warehouse:
        for day, rows, total in warehouse.sql(query).fetchall():
            print(f"  {day}: {rows} rows, {total:,}")


def main() -> None:
    is_repeat = (bank.VAR / "archive").exists()
    print(f"The bank sends {', '.join(map(bank.send, DAYS))}, each with a checksum file.")
    if is_repeat:
        print("It has sent them before. They are encrypted anew, and nothing must load twice.")
    command("run")
    show_table()
    print(f"\nThe bank corrects a day with {bank.send(DAYS[1], version=2)}.")
    command("run")
    show_table()
    command("status")
    archived, left = (len(list((bank.VAR / name).rglob("*.pgp"))) for name in ("archive", "landing"))
    print(f"\nThe archive has {archived} files, and the landing folder {left}.")
    print("Next: examples/bank/README.md shows the missing day in Dagster, and has the bank send it.")


if __name__ == "__main__":
    main()
