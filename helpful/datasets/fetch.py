"""Download the public Amazon review sets."""

import gzip
import os
import re
import shutil
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

import pandas as pd
lazy import pooch

from helpful.io import read_reviews
from helpful.runtime.files import atomic_write
from helpful.runtime.progress import report_progress

_SNAP = "https://snap.stanford.edu/data"
_MCAULEY = "https://mcauleylab.ucsd.edu/public_datasets/data"
# By year and whether it is the 5-core subset: the host, and the path on it.
_URLS = {
    (2013, False): (_SNAP, "{}.txt.gz"),
    (2014, False): (_SNAP, "amazon/productGraph/categoryFiles/reviews_{}.json.gz"),
    (2014, True): (_SNAP, "amazon/productGraph/categoryFiles/reviews_{}_5.json.gz"),
    (2018, False): (_MCAULEY, "amazon_v2/categoryFiles/{}.json.gz"),
    (2018, True): (_MCAULEY, "amazon_v2/categoryFilesSmall/{}_5.json.gz"),
    (2023, False): (_MCAULEY, "amazon_2023/raw/review_categories/{}.jsonl.gz"),
}
_CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 60


def fetch_amazon(
    category: str,
    *,
    year: Literal[2013, 2014, 2018, 2023] = 2014,
    five_core: bool = False,
    data_home: str | os.PathLike | None = None,
    download_if_missing: bool = True,
    base_url: str | None = None,
    return_path: bool = False,
) -> pd.DataFrame | Path:
    """Load one category of a public Amazon review set, downloading it the first time.

    Parameters
    ----------
    category : str
        As the set spells it, such as ``"Musical_Instruments"``; for 2013, ``"finefoods"`` or
        ``"movies"``.
    year : {2013, 2014, 2018, 2023}, default=2014
        The edition. 2013 and 2014 have total votes; the later ones have helpful votes alone.
    five_core : bool, default=False
        Take the subset whose users and items have five reviews or more (2014 and 2018).
    data_home : path, optional
        The cache; by default ``$HELPFUL_DATA``, or else ``helpful`` in the user's cache directory.
    download_if_missing : bool, default=True
        If false, raise ``OSError`` instead of downloading.
    base_url : str, optional
        A mirror with the same paths as the set's own host.
    return_path : bool, default=False
        Return the cached file's path instead of reading it, as for a set larger than memory.

    Returns
    -------
    DataFrame or Path
        The table that `read_reviews` gives, or the file.

    Raises
    ------
    OSError
        If the download fails. Nothing is then left in the cache.
    """
    if (year, five_core) not in _URLS:
        raise ValueError(
            "year must be 2013, 2014, 2018 or 2023, and 2014 or 2018 with five_core=True; "
            f"got year={year!r}, five_core={five_core!r}"
        )
    if not re.fullmatch(r"[\w -]+", category, re.ASCII):
        raise ValueError(f"category must be a name such as 'Musical_Instruments'; got {category!r}")
    host, template = _URLS[year, five_core]
    url_path = template.format(category.replace(" ", "_"))
    cache_directory = data_home or os.environ.get("HELPFUL_DATA") or pooch.os_cache("helpful")
    path = Path(cache_directory).expanduser() / f"amazon-{year}" / Path(url_path).name
    if not path.exists():
        if not download_if_missing:
            raise OSError(f"{path} is not in the cache, and download_if_missing is false")
        _download_file(f"{(base_url or host).rstrip('/')}/{url_path}", path)
    return path if return_path else read_reviews(path)


def _download_file(url: str, path: Path) -> None:
    """Download a gzip file. The hosts publish no checksums, so gzip's own CRC is verified."""
    path.parent.mkdir(parents=True, exist_ok=True)
    download = pooch.HTTPDownloader(
        progressbar=_ProgressBar(f"Downloading {path.name}"),
        chunk_size=_CHUNK_BYTES,
        timeout=_TIMEOUT_SECONDS,
        headers={"Accept-Encoding": "identity"},
        hooks={"response": _disable_content_decoding},
    )
    with atomic_write(path) as temporary_path:
        try:
            download(url, str(temporary_path), None)
            _remove_outer_compression(temporary_path)
            with gzip.open(temporary_path) as stream:
                if not sum(map(len, iter(lambda: stream.read(_CHUNK_BYTES), b""))):
                    raise EOFError("the file is empty")
        except (OSError, EOFError, zlib.error) as error:
            raise OSError(f"could not download {url}: {error}") from None


def _disable_content_decoding(response: Any, **_: Any) -> None:
    """Keep the body as sent: some servers label a .gz file `Content-Encoding: gzip`."""
    response.raw.headers.pop("Content-Encoding", None)


def _remove_outer_compression(path: Path) -> None:
    """Decompress `path` in place if the server compressed the .gz file a second time."""
    with gzip.open(path) as stream:
        if not stream.peek(2).startswith(b"\x1f\x8b"):
            return
        with TemporaryFile(dir=path.parent) as inner_file:
            shutil.copyfileobj(stream, inner_file)
            inner_file.seek(0)
            with path.open("wb") as file:
                shutil.copyfileobj(inner_file, file)


@dataclass
class _ProgressBar:
    """The interface that pooch expects. It notifies the listeners, and draws on a terminal."""

    stage: str
    total: int = 0
    received_bytes: int = 0

    def update(self, byte_count: int) -> None:
        self.received_bytes += byte_count
        self.received_bytes = min(self.received_bytes, self.total or self.received_bytes)
        report_progress(self.stage, self.received_bytes, self.total or None)
        self._print_status(f"{self.received_bytes / 1e6:,.0f} of {self.total / 1e6:,.0f} MB")

    def reset(self) -> None:
        self.received_bytes = 0

    def close(self) -> None:
        self._print_status("done\x1b[K\n")

    def _print_status(self, status: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{self.stage}: {status}", end="", file=sys.stderr, flush=True)
