"""Every example in the manual, the README and the docstrings runs."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from typer.testing import CliRunner

import helpful
from helpful.cli.app import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("helpful/**/*.py"))
    if ">>>" in path.read_text()
]


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def parametrize_pages(language):
    return pytest.mark.parametrize(
        "page",
        [page for page in PAGES if find_code_blocks(page, language)],
        ids=lambda page: page.name,
    )


@pytest.fixture(autouse=True)
def _enter_example_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    helpful.datasets.make_reviews(300).to_csv("reviews.csv", index=False)


@parametrize_pages("python")
def test_python_examples_run(page):
    """A block with a `__main__` guard runs as a script; a page's other blocks share a namespace."""
    namespace = {"__name__": "example"}
    for number, block in enumerate(find_code_blocks(page, "python"), 1):
        if '__name__ == "__main__"' in block:
            run_script(block)
        else:
            exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


def run_script(source):
    """Run `source` in a new process, beside a directory of Parquet files named `reviews`."""
    os.makedirs("reviews", exist_ok=True)
    helpful.datasets.make_reviews(300).to_parquet("reviews/part.parquet")
    Path("example.py").write_text(source)
    result = subprocess.run(
        [sys.executable, "example.py"], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr


def write_yelp_files(reviews):
    """Write the four JSON Lines files of Yelp's format."""
    names = {"user": "user_id", "item": "business_id", "rating": "stars", "helpful_votes": "useful"}
    table = reviews[[*names, "text"]].rename(columns=names).assign(date=reviews.time.astype(str))
    users, items = table[["user_id"]].drop_duplicates(), table[["business_id"]].drop_duplicates()
    files = {
        "review": table,
        "user": users.assign(review_count=3),
        "business": items.assign(city="Phoenix"),
        "checkin": items.assign(date="2016-04-26 19:49:16, 2016-08-30 18:36:57"),
    }
    for name, frame in files.items():
        frame.to_json(f"{name}.json", orient="records", lines=True)


@parametrize_pages("sh")
def test_command_examples_run(page):
    """Input files are synthetic, and each scheduler address is replaced by `local`."""
    reviews = helpful.datasets.make_reviews(300, random_state=1)
    reviews[:100].to_csv("today.csv", index=False)
    reviews[100:].to_csv("this-week.csv", index=False)
    os.mkdir("reviews")
    reviews.to_parquet("reviews/part.parquet")
    write_yelp_files(reviews)
    script = re.sub(r"tcp://\S+", "local", "".join(find_code_blocks(page, "sh")))
    commands = [shlex.split(line, comments=True) for line in script.splitlines()]
    if "shop.helpful" in script:
        commands.insert(0, ["helpful", "fit", "reviews.csv", "-o", "shop.helpful"])
    for program, *arguments in commands:
        if program == "helpful":
            result = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples_match_their_output(name):
    failure_count, example_count = doctest.testmod(
        import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert example_count and not failure_count
