"""Dialects whose first evidence comes after the header's sample."""

import pandas as pd
import pytest

from helpful.io import limits

FILLER_COUNT = 6000  # Over 100 KB.


@pytest.fixture(params=[40_000, limits.BLOCK_BYTES], autouse=True)
def block_bytes(request, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize(
    "texts",
    [
        ['"Great', "swallowed", 'ends"'],
        ['"Great" it is not', "b"],
        ['"Never closed', "b"],
        ['a 5" screen', '"', "b"],
    ],
)
@pytest.mark.parametrize("template", ["{}\t5\n", "5\t{}\n"])
def test_a_late_quote_in_unquoted_tsv_is_literal(read_content, texts, template):
    texts = ["An ordinary review"] * FILLER_COUNT + texts
    header = template.format("text").replace("5", "stars")
    assert read_content(header + "".join(map(template.format, texts)))["text"].tolist() == texts


@pytest.mark.parametrize("text", ["two\nlines", "a\ttab", 'a "word"', '"\n\n"'])
@pytest.mark.parametrize("names", [["text", "stars"], ["stars", "text"]])
def test_a_late_quoted_field_in_tsv_is_unquoted(read_content, text, names):
    frame = pd.DataFrame({"text": ["An ordinary review"] * FILLER_COUNT + [text, "b"], "stars": 5})
    reviews = read_content(frame[names].to_csv(sep="\t", index=False))
    assert reviews["text"].tolist() == frame["text"].tolist()


def test_late_backslash_escapes_are_decoded(read_content):
    rows = '"An ordinary review",5\n' * FILLER_COUNT + r'"A \"warm\", C:\\",4' + "\n"
    assert read_content("text,stars\n" + rows)["text"].iloc[-1] == 'A "warm", C:\\'


def test_backslashes_in_standard_csv_are_literal(read_content):
    frame = pd.DataFrame({"text": ["a, C:\\", 'a \\"b\\" c', "\\\\"], "stars": 5})
    assert read_content(frame.to_csv(index=False))["text"].tolist() == frame["text"].tolist()
