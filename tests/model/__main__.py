"""Runs many sequences against the model: `make model`. It exits 1 if any differs."""

import argparse
import gc
import logging
import os
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from filedge_dagster.audit.database import Audit
from tests.model.feed_sequences import FeedSequence
from tests.model.sequences import Differs, Sequence

STEPS = 12
CHUNK = 50
KINDS = {"files": Sequence, "feeds": FeedSequence}
IN_MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None


def differences(seeds, kind=Sequence, connector="sqlite", steps=STEPS):
    """The story of each of these sequences that ends otherwise than the model says."""
    found = []
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as scratch:
        root = Path(scratch, "zone")
        with Audit(f"sqlite:///{root}/audit.db") as audit:
            for seed in seeds:
                sequence = kind(root, audit, seed) if kind is Sequence else kind(root, audit, seed, connector)
                try:
                    sequence.live(steps)
                except Differs as difference:
                    found.append(str(difference))
                except Exception:  # noqa: BLE001 - A crash is a difference too.
                    found.append("\n".join([*sequence.log, traceback.format_exc()]))
    logging.disable(logging.NOTSET)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=5000)
    parser.add_argument("--events", type=int, default=STEPS, help="in each sequence")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--kind", choices=KINDS, default="feeds")
    parser.add_argument(
        "--connector", choices=["sqlite", "delta", "iceberg"], default="sqlite", help="for feeds"
    )
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.sequences)
    differing = 0
    gc.set_threshold(100_000, 20, 20)  # As the command does.
    with ProcessPoolExecutor(options.processes) as pool:
        for found in pool.map(
            partial(differences, kind=KINDS[options.kind], connector=options.connector, steps=options.events),
            [seeds[start : start + CHUNK] for start in range(0, len(seeds), CHUNK)],
        ):
            differing += len(found)
            print(*(f"{story}\n\n" for story in found), sep="", end="", flush=True)
            print(".", end="", file=sys.stderr, flush=True)
    print(f"{len(seeds):,} sequences of {options.events} events, {differing} differed")
    raise SystemExit(bool(differing))


if __name__ == "__main__":
    main()
