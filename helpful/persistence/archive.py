"""The container: an uncompressed zip of a manifest, the state as JSON, and `.npy` arrays."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from helpful import __version__
from helpful.errors import InputError
from helpful.persistence.migrations import FORMAT_VERSION
from helpful.persistence.serialization import ClassRegistry, StateEncoder, deserialize_state
from helpful.runtime.files import atomic_write

_MANIFEST_KIND = "helpful model"
_MAX_CAUSE_LENGTH = 200


def write_archive(
    value: Any, path: Path, metadata: dict[str, Any], registry: ClassRegistry
) -> None:
    """Write `value` to `path` atomically, with `metadata` added to the manifest."""
    encoder = StateEncoder(registry)
    state = json.dumps(encoder.encode(value), separators=(",", ":"))
    header = {"kind": _MANIFEST_KIND, "format": FORMAT_VERSION, "written_by": __version__}
    manifest = json.dumps(header | metadata, indent=2) + "\n"
    with atomic_write(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(_create_entry("manifest.json"), manifest)
        archive.writestr(_create_entry("state.json"), state)
        for index, array in enumerate(encoder.arrays):
            entry = _create_entry(f"arrays/{index}.npy")
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def read_archive(path: Path, registry: ClassRegistry) -> Any:
    """Return the migrated and validated value in `path`, or raise a one-line `InputError`."""
    with _open_archive(path) as archive:
        version = _read_format_version(archive, path)
        # Each entry is read at most once, which bounds memory use by the file's size.
        unread_entries = {entry.filename: entry for entry in archive.infolist()}

        def read_array(index: int) -> np.ndarray:
            entry = unread_entries.pop(f"arrays/{index}.npy")
            with archive.open(entry) as member:
                return _read_array(member, entry.file_size)

        state = json.loads(archive.read("state.json"))
        return deserialize_state(state, read_array, version, registry)


def _create_entry(name: str) -> zipfile.ZipInfo:
    """Return an uncompressed entry whose header is independent of the time and the platform."""
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = 3, 0o644 << 16
    return entry


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open the zip, and convert any error that its content causes to a one-line `InputError`."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot open the model {path}: {error.strerror}") from None
    with file:
        try:
            if file.read(2) != b"PK":
                raise InputError(f"{path} is not a model file; `helpful fit` makes one")
            with zipfile.ZipFile(file) as archive:
                _check_entries(archive, path)
                yield archive
        except InputError, MemoryError, ImportError:
            raise
        except Exception as error:
            raise InputError(f"the model file {path} is damaged: {_format_cause(error)}") from error


def _check_entries(archive: zipfile.ZipFile, path: Path) -> None:
    if "manifest.json" not in archive.namelist():
        raise InputError(f"{path} is not a model file, or is damaged: it has no manifest")
    entries = archive.infolist()
    is_compressed = any(entry.compress_type != zipfile.ZIP_STORED for entry in entries)
    if is_compressed or sum(entry.file_size for entry in entries) > path.stat().st_size:
        raise InputError(
            f"{path} is damaged or was recompressed: it would unpack to more than its size"
        )


def _format_cause(error: Exception) -> str:
    if isinstance(error, zipfile.BadZipFile) and "not a zip" in str(error):
        return "it is truncated"
    cause = f"unknown or missing {error}" if isinstance(error, KeyError) else str(error)
    # The cause may quote the file, so control characters must not reach a terminal.
    printable = "".join(char if char.isprintable() else " " for char in cause[:_MAX_CAUSE_LENGTH])
    return " ".join(printable.split())


def _read_format_version(archive: zipfile.ZipFile, path: Path) -> int:
    manifest = json.loads(archive.read("manifest.json"))
    if manifest["kind"] != _MANIFEST_KIND:
        raise InputError(f"{path} is not a model file")
    version = manifest["format"]
    if type(version) is not int or version < 1:
        raise ValueError(f"format must be a positive integer; got {version!r}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in model format {version}, and helpful {__version__} "
            f"reads up to format {FORMAT_VERSION}: upgrade helpful-reviews"
        )
    return version


def _read_array(member: IO[bytes], byte_count: int) -> np.ndarray:
    """Check the header against `byte_count` before NumPy allocates the array."""
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    if math.prod(shape) * dtype.itemsize != byte_count - member.tell():
        raise ValueError(f"array shape {shape} does not match its entry of {byte_count} bytes")
    member.seek(0)
    return np.lib.format.read_array(member, allow_pickle=False)
