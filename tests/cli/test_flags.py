import json
import shlex
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpful.cli.flags import rewrite_parameters
from helpful.cli.messages import report_errors
from helpful.errors import InputWarning


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        ("encoding", "--encoding"),
        ('encoding="cp1252"', "--encoding cp1252"),
        ("sheet='Q1 2024'", "--sheet 'Q1 2024'"),
        ("day_first", "--day-first or --month-first"),
        ("day_first=True", "--day-first"),
        ("day_first=False", "--month-first"),
        ("columns", "--column"),
        ('columns={"text": "Body"}', "--column text=Body"),
        ('columns={"text": "My $review"}', "--column 'text=My $review'"),
        ('columns={"text": ["Pros", "Cons"]}', "--column text=Pros --column text=Cons"),
        ('columns={"user": "A", "item": "B"}', "--column user=A --column item=B"),
        ('columns={"text": ...}', "--column text=..."),
        ("min_votes=3", "--min-votes 3"),
        ("min_train_votes", "--min-train-votes"),
        ("test_size=0.2", "--test-size 0.2"),
        ("n_latest", "--latest"),
        ('protocol="random"', "--protocol random"),
        ("scheduler", "--scheduler"),
        ('as_of="2020-01-31"', "--as-of 2020-01-31"),
        ('extra_features=["a", "b"]', "--feature a --feature b"),
    ],
)
def test_parameter_is_rewritten_as_its_flag(parameter, expected):
    template = "the users' file doesn't parse; pass {0}, or ({0})."
    assert rewrite_parameters(template.format(f"`{parameter}`")) == template.format(expected)


@pytest.mark.parametrize(
    "message",
    [
        "there is no column 'the `encoding` used'",
        'cannot parse "it\'s `day_first=True` here"',
        "cannot open data/`sheet`.csv",
        "cannot open `sheet`.csv",
        "`n_facets` must be positive",
        "`encoding=open(path)` is not a literal",
    ],
)
def test_other_text_is_unchanged(message):
    assert rewrite_parameters(message) == message


def test_command_argument_is_unchanged():
    path = "my `sheet` 1.xlsx"
    assert rewrite_parameters(f"{path}: pass `sheet`", [path]) == f"{path}: pass --sheet"


@given(st.lists(st.sampled_from([*"`'\"\\ $é😀;", "`sheet`", "a"]), min_size=1).map("".join))
def test_column_name_survives_shell_parsing(name):
    literal = json.dumps({"text": name}, ensure_ascii=False)
    prefix = f"{name!r} is ambiguous; pass "
    message = rewrite_parameters(f"{prefix}`columns={literal}`")
    assert shlex.split(message.removeprefix(prefix)) == ["--column", f"text={name}"]


def test_only_input_warnings_are_rewritten(capsys):
    with report_errors():
        warnings.warn("pass `encoding`", InputWarning, stacklevel=1)
        warnings.warn("pass `encoding`", UserWarning, stacklevel=1)
    assert capsys.readouterr().err == "Warning: pass --encoding\nWarning: pass `encoding`\n"
