"""Time `read_reviews` on each text layout, beside the recipe that its users run today.

    python benchmarks/reading.py [MEGABYTES] [LAYOUT...]

The files are synthetic and are deleted afterwards. Every run has a process of its own. Imports are
not timed, and memory is the rise of the peak resident size over the size after imports.
"""

import ast
import csv
import json
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from common import print_table

from helpful.datasets import make_reviews
from helpful.io import read_reviews

# Each layout's fields: a column of `build_sample`, or else a constant.
MCAULEY = {"reviewerID": "user", "asin": "item", "reviewerName": "name", "reviewText": "text"}
MCAULEY |= {"overall": "rating", "summary": "title", "unixReviewTime": "seconds"}
MCAULEY |= {"reviewTime": "amazon_day"}
SNAP = {"review/profileName": "name", "review/helpfulness": "fraction", "review/score": "rating"}
SNAP |= {"review/time": "seconds", "review/summary": "title", "review/text": "text"}
FIELDS = {
    "snap": {"product/productId": "item", "review/userId": "user"} | SNAP,
    "2014-literals": MCAULEY | {"helpful": "pair"},
    "2014": MCAULEY | {"helpful": "pair"},
    "2018": MCAULEY | {"vote": "vote", "verified": True, "style": {"Format:": " Paperback"}},
    "2023": {"rating": "rating", "title": "title", "text": "text", "images": [], "asin": "item"}
    | {"parent_asin": "item", "user_id": "user", "timestamp": "milliseconds"}
    | {"helpful_vote": "helpful", "verified_purchase": True},
    "yelp": {"review_id": "id", "user_id": "user", "business_id": "item", "stars": "rating"}
    | {"useful": "helpful", "funny": 0, "cool": 1, "text": "text", "date": "datetime"},
    "aws": {"marketplace": "US", "customer_id": "number", "review_id": "id", "product_id": "item"}
    | {"product_parent": "number", "product_title": "title", "product_category": "Books"}
    | {"star_rating": "rating", "helpful_votes": "helpful", "total_votes": "total", "vine": "N"}
    | {"verified_purchase": "Y", "review_headline": "title", "review_body": "text"}
    | {"review_date": "day"},
    "kaggle-foods": {"Id": "number", "ProductId": "item", "UserId": "user", "ProfileName": "name"}
    | {"HelpfulnessNumerator": "helpful", "HelpfulnessDenominator": "total", "Score": "rating"}
    | {"Time": "seconds", "Summary": "title", "Text": "text"},
    "kaggle-books": {"Id": "item", "Title": "title", "Price": 9.95, "User_id": "user"} | SNAP,
    "kaggle-instruments": MCAULEY | {"helpful": "pair"},
    "imdb": {"username": "user", "rating": "rating", "helpful": "helpful", "total": "total"}
    | {"date": "written_day", "title": "title", "review": "text"},
}
CSV_LAYOUTS = ("kaggle-foods", "kaggle-books", "kaggle-instruments", "imdb")
REPEAT_COUNT = 3  # The fastest run is reported.
TIME_BUDGET_SECONDS = 20  # A reader that has used this much time is not run again.


def build_sample(size=20_000):
    reviews = make_reviews(size, random_state=0)
    times, rng = reviews["time"].dt.floor("s"), np.random.default_rng(0)
    total = rng.geometric(0.2, size) - 1
    helpful = rng.binomial(total, 0.7)
    seconds = (times - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
    # Real reviews have quotes and occasional accents, which parsers must handle.
    endings = rng.choice(["", ' It is "fine", I\'d say.', " Café."], size, p=[0.8, 0.19, 0.01])
    return reviews[["user", "item", "rating", "title"]].assign(
        text=reviews["text"].str.replace(r"\s+", " ", regex=True) + endings,
        name="Name of " + reviews["user"],
        id=[f"R{number:013X}" for number in rng.integers(2**50, size=size)],
        number=rng.integers(10**8, size=size),
        helpful=helpful,
        total=total,
        vote=helpful.astype(str),
        pair=np.c_[helpful, total].tolist(),
        fraction=[f"{a}/{b}" for a, b in zip(helpful, total, strict=True)],
        seconds=seconds,
        milliseconds=seconds * 1000,
        datetime=times.astype(str),
        day=times.dt.strftime("%Y-%m-%d"),
        amazon_day=times.dt.strftime("%m %d, %Y"),
        written_day=times.dt.strftime("%d %B %Y"),
    )


def write_layout(layout, reviews, path, megabytes):
    """Write the sample in a layout, repeated up to `megabytes`."""
    rows = [
        {name: row.get(str(field), field) for name, field in FIELDS[layout].items()}
        for row in reviews.to_dict("records")
    ]
    header = ""
    if layout in CSV_LAYOUTS:
        header, body = pd.DataFrame(rows).to_csv(index=False).split("\n", 1)
    elif layout == "aws":
        header = "\t".join(rows[0])
        body = "".join("\t".join(map(str, row.values())) + "\n" for row in rows)
    elif layout == "snap":
        body = "".join("".join(f"{k}: {v}\n" for k, v in row.items()) + "\n" for row in rows)
    else:
        body = "".join((repr if "literals" in layout else json.dumps)(row) + "\n" for row in rows)
    data = body.encode("latin-1" if layout == "snap" else "utf-8")
    with path.open("wb") as file:
        file.write(f"{header}\n".lstrip().encode())
        for _ in range(max(1, round(megabytes * 1e6 / len(data)))):
            file.write(data)


def read_with_recipe(layout, path):
    """Read a file as its publisher or the usual notebook does, without converting any column."""
    if layout in CSV_LAYOUTS:
        return pd.read_csv(path)
    if layout == "aws":
        return pd.read_csv(path, sep="\t", quoting=csv.QUOTE_NONE)
    with path.open(encoding="latin-1" if layout == "snap" else "utf-8") as lines:
        if layout != "snap":
            return pd.DataFrame(
                map(ast.literal_eval if "literals" in layout else json.loads, lines)
            )
        rows, row = [], {}
        for line in lines:
            key, colon, value = line.rstrip("\n").partition(": ")
            if colon:
                row[key] = value
            elif row:
                rows.append(row)
                row = {}
        return pd.DataFrame(rows)


def read_with_arrow(layout, path):
    """Parse a delimited file into string columns with `pyarrow.csv`, without converting any."""
    options = pyarrow.csv.ParseOptions(newlines_in_values=True)
    if layout == "aws":
        options = pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False)
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(FIELDS[layout], "large_string"))
    return pyarrow.csv.read_csv(path, parse_options=options, convert_options=types)


def get_peak_memory():
    """Return this process's peak resident bytes. Linux's rusage would include its parent's."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def read_with_helpful(_, path):
    return read_reviews(path)


def measure_reader(read, layout, path):
    """Return the wall time, the CPU time, the row count and the peak memory per byte of table."""
    start_memory, start_wall, start_cpu = (
        get_peak_memory(),
        time.perf_counter(),
        time.process_time(),
    )
    table = read(layout, path)
    wall, cpu = time.perf_counter() - start_wall, time.process_time() - start_cpu
    memory = get_peak_memory() - start_memory
    table_bytes = table.nbytes if read is read_with_arrow else table.memory_usage(deep=True).sum()
    return wall, cpu, len(table), memory / table_bytes


def main(megabytes="100", *layouts):
    reviews, results = build_sample(), []
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(directory, "reviews.txt")
        for layout in layouts or FIELDS:
            write_layout(layout, reviews, path, float(megabytes))
            runs = {read_with_helpful: [], read_with_recipe: []}
            if layout in (*CSV_LAYOUTS, "aws"):
                runs[read_with_arrow] = []
            for _ in range(REPEAT_COUNT):
                for read, timings in runs.items():
                    if sum(timing[0] for timing in timings) < TIME_BUDGET_SECONDS:
                        timings.append(pool.submit(measure_reader, read, layout, path).result())
            own, baseline, *arrow = map(min, runs.values())
            assert own[2] == baseline[2]
            results.append(
                {
                    "layout": layout,
                    "MB": round(path.stat().st_size / 1e6),
                    "recipe, s": baseline[0],
                    "pyarrow.csv, s": arrow[0][0] if arrow else "",
                    "read_reviews, s": own[0],
                    "speedup": baseline[0] / own[0],
                    "CPU speedup": baseline[1] / own[1],
                    "peak memory / table": own[3],
                }
            )
    print_table(results)


if __name__ == "__main__":
    main(*sys.argv[1:])
