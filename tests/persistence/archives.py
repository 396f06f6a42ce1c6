"""The kept model files, and edits of archives that leave their checksums valid."""

import zipfile
from pathlib import Path

KEPT_DIRECTORY = Path(__file__).with_name("kept")
KEPT_PATHS = sorted(KEPT_DIRECTORY.glob("*/*.helpful"))


def read_entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_entries(entries, path, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path
