"""Read tables that are not reviews, under their own column names."""

from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from helpful.errors import InputError
from helpful.io import limits
from helpful.io.arrays import STRING, arrow_to_frame, cast_column
from helpful.io.formats.sources import Source, find_sources, read_all_tables
from helpful.io.inference.numbers import infer_type, unify_types


def read_table(source: Any) -> pd.DataFrame:
    """Read any supported files, or a frame, with their own column names.

    A string column becomes numeric or boolean if that is lossless. Nested values stay JSON strings,
    except that objects such as Yelp's ``votes`` get one column per key.
    """
    return read_side_table(find_sources(source))


def read_side_table(sources: list[Source], n_jobs: int | None = None) -> pd.DataFrame:
    sources = [replace(source, is_side_table=True) for source in sources]
    tables, types = [], dict[str, pa.DataType]()
    for index, table in read_all_tables(sources, n_jobs):
        tables.append(table)
        for name, column in zip(table.column_names, table.columns, strict=True):
            data_type = column.type if sources[index].is_typed else infer_type(name, column)
            types[name] = unify_types(types.get(name, data_type), data_type)
        limits.check_column_count(sources[index], len(types))
    if not tables:
        raise InputError(f"{sources[0]} is empty, and so is every other file")
    types = {name: STRING if dtype == pa.null() else dtype for name, dtype in types.items()}
    tables = [
        pa.table({name: cast_column(table[name], types[name]) for name in table.column_names})
        for table in tables
    ]
    return arrow_to_frame(pa.concat_tables(tables, promote_options="default"))
