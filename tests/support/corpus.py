"""Builds sound corpus manifests."""

import csv
import hashlib

import yaml

HEADER = ["uri", "sha256", "source_url", "document_identifier", "identifier_source", "identifier_certainty"]
SUBSTRATE = {"processing": {"chunk_size": 400}, "embeddings": {"name": "tiny", "vector_dim": 64}}


def row(name, content=None, url="", identifier=("", "", ""), root="file:///shelf"):
    """A document whose hash is that of `content`, by default its name. Empty content gives no hash."""
    sha256 = "" if content == "" else hashlib.sha256((content or name).encode()).hexdigest()
    return [f"{root}/{name}", sha256, url, *identifier]


ROWS = [
    row("pump.pdf", url="https://example.org/pump", identifier=("PM 100", "llm", "4")),
    row("valve.pdf", identifier=("VL 7", "llm", "3")),
    row("seal.pdf", "", "https://example.org/seal", ("SL 2", "override", "")),
    row("hose.pdf", identifier=("HS 9", "unrecorded", "")),
]


def write(folder, rows=ROWS, stem="manuals", header=HEADER, **about):
    """Save a pair, and return the path of its CSV."""
    folder.mkdir(parents=True, exist_ok=True)
    about = {"documents": len(rows), "substrate": SUBSTRATE, **about}
    (folder / f"{stem}.yaml").write_text(yaml.safe_dump(about, sort_keys=False))
    with (folder / f"{stem}.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, quoting=csv.QUOTE_ALL).writerows([header, *rows])
    return folder / f"{stem}.csv"
