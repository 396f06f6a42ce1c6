"""The fetcher, against a local HTTP server."""

import gzip
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from helpful.datasets import fetch_amazon
from helpful.runtime.progress import listen_to_progress

RECORD = {"reviewerID": "A", "asin": "B", "helpful": [2, 3], "reviewText": "Good."}
DATA = gzip.compress(f"{json.dumps(RECORD)}\n".encode() * 3)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_paths.append(self.path)
        status, size, body = self.server.response
        self.send_response(status)
        if size is not None:
            self.send_header("Content-Length", str(size))
        for header in self.server.extra_headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested_paths, server.response = [], (200, len(DATA), DATA)
        server.extra_headers = {}
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def fetch_category(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HELPFUL_DATA", str(tmp_path))
    url = f"http://127.0.0.1:{server.server_port}/"
    return lambda category="Gift Cards", **options: fetch_amazon(category, base_url=url, **options)


def test_a_set_is_downloaded_once_with_progress(fetch_category, server):
    events = []
    with listen_to_progress(lambda *step: events.append(step)):
        assert fetch_category()["total_votes"].tolist() == [3, 3, 3]
    assert ("Downloading reviews_Gift_Cards.json.gz", len(DATA), len(DATA)) in events
    assert fetch_category(download_if_missing=False, return_path=True).read_bytes() == DATA
    assert len(server.requested_paths) == 1


def test_each_edition_has_its_own_url_and_file(fetch_category, server, tmp_path):
    editions = [(2013, False), (2014, False), (2014, True), (2018, False), (2018, True)]
    paths = {
        fetch_category(
            "X", year=year, five_core=core, return_path=True, data_home=tmp_path / "home"
        )
        for year, core in [*editions, (2023, False)]
    }
    assert len(paths) == 6 and all(path.is_relative_to(tmp_path / "home") for path in paths)
    assert server.requested_paths == [
        "/X.txt.gz",
        "/amazon/productGraph/categoryFiles/reviews_X.json.gz",
        "/amazon/productGraph/categoryFiles/reviews_X_5.json.gz",
        "/amazon_v2/categoryFiles/X.json.gz",
        "/amazon_v2/categoryFilesSmall/X_5.json.gz",
        "/amazon_2023/raw/review_categories/X.jsonl.gz",
    ]


def test_content_length_is_optional(fetch_category, server):
    server.response = (200, None, DATA)
    assert len(fetch_category()) == 3


@pytest.mark.parametrize("body", [DATA, gzip.compress(DATA)], ids=["labelled", "recompressed"])
def test_content_encoding_gzip_gives_the_same_file(fetch_category, server, body):
    server.response, server.extra_headers = (200, len(body), body), {"Content-Encoding": "gzip"}
    assert fetch_category(return_path=True).read_bytes() == DATA


@pytest.mark.parametrize(
    "response",
    [
        (404, 0, b""),
        (200, 0, b""),
        (200, len(DATA), DATA[:30]),
        (200, None, DATA[:30]),
        (200, None, b"<html>Please log in</html>"),
    ],
)
def test_a_failed_download_leaves_no_file_and_can_be_retried(
    fetch_category, server, tmp_path, response
):
    valid_response, server.response = server.response, response
    with pytest.raises(OSError, match=r"could not download http://127\.0\.0\.1"):
        fetch_category()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    server.response = valid_response
    assert len(fetch_category()) == 3


def test_invalid_arguments_send_no_request(fetch_category, server):
    with pytest.raises(ValueError, match="category must be"):
        fetch_category("../elsewhere")
    with pytest.raises(ValueError, match="five_core"):
        fetch_category(year=2023, five_core=True)
    with pytest.raises(OSError, match="not in the cache"):
        fetch_category(download_if_missing=False)
    assert not server.requested_paths
