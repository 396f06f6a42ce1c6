"""Write docs/results.md from the tables in HELPFUL_TEST_DATA, or run the papers' experiments."""

import argparse
import json
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import papers
import results_page
from common import get_data_directory, use_held_out_prior

from helpful import InputError, read_reviews
from helpful.corpus.votes import encode_voted
from helpful.evaluation import evaluate

PAGE_PATH = Path(__file__).parents[1] / "docs" / "results.md"
ALL_PROTOCOLS = ("held-out-votes", "random", "time", "latest-per-user")
# Each table's path and protocols. IMDb omits two, since each would take as long as all the rest.
TABLES = {
    "books": ("books.parquet", ALL_PROTOCOLS),
    "music": ("music.parquet", ALL_PROTOCOLS),
    "imdb": ("imdb", ("held-out-votes", "time")),
    "instruments": ("instruments.parquet", ALL_PROTOCOLS),
    "yelp-phoenix": ("yelp-phoenix", ALL_PROTOCOLS),
}


def load_or_run(cache_directory, name, run):
    """Return the result of `run()` as JSON data, from `cache_directory` if it is there."""
    path = cache_directory / f"{name}.json"
    if not path.exists():
        print(f"Running {name}", file=sys.stderr)
        try:
            result = run().to_dict()
        except InputError as error:
            if not str(error).startswith("too few voted reviews"):
                raise
            result = {"skipped": str(error).partition(";")[0]}
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def run_protocols(table, data_directory, cache_directory):
    """Return the result of each of `table`'s protocols. The table is encoded at most once."""
    path, protocols = TABLES[table]
    use_held_out_prior(table)
    encode_table = cache(lambda: encode_voted(read_reviews(data_directory / path)))

    def run_protocol(protocol):
        return evaluate(encode_table(), protocol=protocol)

    return {
        (table, protocol): load_or_run(
            cache_directory, f"{table} {protocol}", partial(run_protocol, protocol)
        )
        for protocol in protocols
    }


def build_page(tables, data_directory, cache_directory):
    runs, yelp_runs = {}, []
    for table in tables:
        runs |= run_protocols(table, data_directory, cache_directory)
    if "yelp-phoenix" in tables:
        path = data_directory / TABLES["yelp-phoenix"][0]
        yelp_runs = [
            load_or_run(cache_directory, run.__name__, partial(run, path))
            for run in papers.YELP_EXPERIMENTS
        ]
    return "\n\n".join(results_page.format_page(runs, yelp_runs)) + "\n"


def run_experiments(amazon_files, yelp_directory):
    """Yield the papers' experiments on their own data sets, as blocks of Markdown."""
    for domain, path in amazon_files:
        yield f"## Mukherjee, Popat and Weikum: {domain}"
        run = papers.run_amazon_experiment(path, domain).to_dict()
        yield from results_page.format_amazon_experiment(run, domain)
    if yelp_directory:
        yield "## Kumar and Upadhyay"
        runs = [run(yelp_directory).to_dict() for run in papers.YELP_EXPERIMENTS]
        yield from results_page.format_yelp_experiment(*runs)


def parse_amazon_argument(text):
    domain, _, path = text.partition("=")
    if domain not in papers.DOMAINS or not path:
        raise argparse.ArgumentTypeError(
            f"expected DOMAIN=FILE, with a domain among {', '.join(papers.DOMAINS)}; got {text!r}"
        )
    return domain, Path(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add_option = parser.add_argument
    add_option("--tables", nargs="+", choices=TABLES, default=list(TABLES), help="all by default")
    add_option("--keep", type=Path, metavar="DIR", help="cache finished runs here, and reuse them")
    add_option("-o", "--output", type=Path, default=PAGE_PATH, help="the page to write")
    add_option(
        "--amazon",
        type=parse_amazon_argument,
        action="append",
        default=[],
        metavar="DOMAIN=FILE",
        help="print the HMM-LDA paper's experiment on a file of SNAP's 2013 set; repeatable",
    )
    add_option("--yelp", type=Path, metavar="DIR", help="print the Yelp paper's experiment")
    options = parser.parse_args(arguments)
    if options.amazon or options.yelp:
        for block in run_experiments(options.amazon, options.yelp):
            print(block, end="\n\n", flush=True)
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = options.keep or Path(temporary_directory)
        cache_directory.mkdir(parents=True, exist_ok=True)
        options.output.write_text(
            build_page(options.tables, get_data_directory(), cache_directory), "utf-8"
        )


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        raise SystemExit(str(error)) from None
