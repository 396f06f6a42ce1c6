import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import helpful
from helpful.datasets import make_reviews
from helpful.explain import explain_ranking, leading_reasons, suggest_edits
from helpful.explain.templates import render_template
from helpful.features import reasons
from helpful.models.votes import fit_votes
from tests.estimators import REGRESSORS, create_test_estimator
from tests.explain.planted import PLANTED_CASES, fit_planted_model

DEFAULT, HMM, TREES = REGRESSORS
WORD = r"[\w']+"
# By group: its statements, in which `{name}` is a figure of `compute_reference_figures`.
STATEMENTS = {
    reasons.RECORD: [
        "the author's {user_voted} other voted reviews? (?:was|were) {user_y}% helpful, "
        "against {mean_y}% overall",
        "the author's {user_voted} other reviews? (?:got|averaged) {user_y} votes, "
        "against {mean_y} overall",
        "{user_size} reviews? by this author, against {mean_user_size} on average",
    ],
    reasons.ITEM: [
        "the item's {item_voted} other voted reviews? (?:was|were) {item_y}% helpful, "
        "against {mean_y}% overall",
        "the item's {item_voted} other reviews? (?:got|averaged) {item_y} votes, "
        "against {mean_y} overall",
        "{item_size} reviews? of this item, against {mean_item_size} on average",
    ],
    reasons.AGREEMENT: [
        "{rating} stars?, where the item averages {item_rating}",
        "{rating} stars?, where all reviews average {mean_rating}",
        "a {thumb} rating, where {item_positive}% of the item's ratings are positive",
        "a {thumb} rating, where {mean_positive}% of all ratings are positive",
    ],
    reasons.TIMING: [
        "posted {date}, review {position} of {item_size} for this item",
        "posted {date}, where the median date is {median_date}",
        "{age} days? old, against {median_age} overall",
    ],
    reasons.STRUCTURE: [
        "{length} words?, against {item_length} for this item",
        "{length} words?, against {median_length} overall",
        "style: {length} words? in {sentences} sentences?",
    ],
    reasons.WORDING: ["wording such as: {terms}", "the wording as a whole"],
    reasons.FACETS: ["discusses: {terms}"],
    reasons.EXPERTISE: ["(?:expertise|writing style) level {level}, on a scale of 0 to 2"],
}


def parse_reasons(text):
    """Yield the group, the quoted figures and the effect of each statement."""
    for statement in filter(None, text.split("; ")):
        ((group, match),) = [
            (group, match)
            for group, templates in STATEMENTS.items()
            for template in templates
            if (
                match := re.fullmatch(
                    re.sub(r"{(\w+)}", r"(?P<\1>.+?)", template) + r" \((?P<effect>\S+)\)",
                    statement,
                )
            )
        ]
        figures = match.groupdict()
        yield group, figures, figures.pop("effect")


def compute_reference_figures(table):
    """Compute every figure with pandas alone, from the input table."""
    words = (table.title + " " + table.text).str.lower().str.findall(WORD)
    y = (
        100 * table.helpful_votes / table.total_votes
        if "total_votes" in table
        else table.helpful_votes
    )
    figures = pd.DataFrame({"length": words.str.len(), "rating": table.rating, "mean_y": y.mean()})
    for owner in ("user", "item"):
        groups = y.groupby(table[owner])
        figures[f"{owner}_size"] = groups.transform("size")
        figures[f"mean_{owner}_size"] = groups.size().mean()
        figures[f"{owner}_voted"] = groups.transform("count") - y.notna()
        figures[f"{owner}_y"] = (groups.transform("sum") - y.fillna(0)) / figures[f"{owner}_voted"]
    is_positive, age = 100 * (table.rating == 5), table.time.max() - table.time
    return figures.assign(
        terms=words.str.join(" "),
        sentences=table.text.str.count(r"[.!?]+(?: |$)"),
        item_length=figures.length.groupby(table.item).transform("median"),
        median_length=figures.length.median(),
        item_rating=table.rating.groupby(table.item).transform("mean"),
        mean_rating=table.rating.mean(),
        thumb=np.where(is_positive, "positive", "negative"),
        item_positive=is_positive.groupby(table.item).transform("mean"),
        mean_positive=is_positive.mean(),
        date=table.time.dt.strftime("%F"),
        median_date=table.time.median().strftime("%F"),
        position=table.time.groupby(table.item).rank(method="min"),
        age=age.dt.days,
        median_age=age.median().days,
    )


@pytest.mark.parametrize(
    ("name", "variant"),
    [*((name, "ratio") for name in REGRESSORS), (DEFAULT, "count"), (HMM, "thumbs")],
)
def test_every_figure_and_effect_matches_the_table(get_fitted_model, reviews, name, variant):
    if variant == "ratio":
        table, model = reviews, get_fitted_model(name)
    else:
        table = make_reviews(500, target="count" if variant == "count" else "ratio")
        table = table.assign(item=table.item.mask(table.index % 10 == 0, table.index.astype(str)))
        if variant == "thumbs":
            table = table.assign(rating=np.where(table.rating > 3, 5, 1))
        model = fit_votes(create_test_estimator(name), table)
    expected = compute_reference_figures(table)
    expected["level"] = model.predict_levels(table) if name != TREES else np.nan
    contributions = model.explain(table, out_of_fold=True).to_dict("records")
    checked_names = set()
    texts = leading_reasons(model, table, out_of_fold=True)
    for text, row, effects in zip(texts, expected.to_dict("records"), contributions, strict=True):
        sizes = []
        for group, figures, effect in parse_reasons(text):
            size = effects[group]
            assert effect == (f"x{np.exp(size):.2f}" if variant == "count" else f"{size:+.2f}")
            sizes.append(abs(size))
            checked_names |= figures.keys()
            for figure, value in figures.items():
                if figure == "terms":
                    assert all(f" {term} " in f" {row[figure]} " for term in value.split(", "))
                elif isinstance(row[figure], str):
                    assert value == row[figure]
                else:
                    tolerance = 0.0501 if "." in value else 0.501
                    assert abs(float(value.replace(",", "")) - row[figure]) < tolerance, figure
            for typical in figures.keys() & {"item_length", "median_length"}:
                assert (row["length"] > row[typical]) == (size > 0)
        assert sizes == sorted(sizes, reverse=True) and len(sizes) <= 3
    assert len(checked_names) >= 10 and (texts != "").mean() > 0.95


@pytest.mark.parametrize(("name", "cause"), PLANTED_CASES)
def test_planted_cause_is_the_leading_reason(name, cause):
    model, X, _ = fit_planted_model(name, cause)
    texts = leading_reasons(model, X, out_of_fold=True)
    assert np.mean([next(parse_reasons(text), [None])[0] == cause for text in texts]) > 0.9


def test_shorter_is_stated_where_shorter_is_better():
    _, X, is_long = fit_planted_model(DEFAULT, reasons.STRUCTURE)
    model = create_test_estimator(DEFAULT).fit(X, 0.7 - 0.4 * is_long)
    assert leading_reasons(model, X[~is_long]).str.match(r"15 words, against 60 .*?\(\+").all()
    draft = X[is_long][:1].assign(text=" ".join(X.text[is_long][:2]))
    assert suggest_edits(model, draft).item().startswith("shorten it: 120 words, against 60")


def test_padding_and_extra_columns_are_quoted(reviews):
    is_verified = np.arange(600) % 2 == 0
    table = reviews[:600].assign(verified=is_verified)
    model = create_test_estimator(DEFAULT, extra_features=["verified"]).fit(
        table, 0.3 + 0.4 * is_verified
    )
    leading = leading_reasons(model, table[:2]).str.split(" (", regex=False).str[0]
    assert leading.tolist() == ["data: verified is True", "data: verified is False"]
    draft = table[:1].assign(title="", text="The cable broke after one week of use. " * 30)
    assert re.match(r"remove padding: \d{1,2} of its 240 words", suggest_edits(model, draft).item())


def test_copies_do_not_count_as_the_authors_other_reviews(reviews):
    copies = reviews[:1].loc[[0, 0]].assign(item=["a", "b"], total_votes=9, helpful_votes=9)
    table = pd.concat([reviews[1:200], copies.assign(user="new")])
    model = fit_votes(create_test_estimator(HMM), table)
    figures = model.context_summary.look_up(model.encode_fitted(table[-2:]).table)
    assert figures["user_size"].tolist() == [1, 1] and not figures["user_voted_count"].any()


def test_reasons_of_new_reviews_are_independent_of_other_rows(model):
    reviews = make_reviews(40, random_state=2)
    expected = leading_reasons(model, reviews)
    pd.testing.assert_series_equal(leading_reasons(model, reviews[::-7]), expected[::-7])
    pd.testing.assert_series_equal(leading_reasons(model, pl.from_pandas(reviews)), expected)
    assert leading_reasons(model, reviews[:0]).empty


@pytest.mark.parametrize("name", REGRESSORS)
def test_format_1_model_explains_rows_with_missing_columns(name):
    directory = Path(__file__).parents[1] / "persistence/kept/format-1-release-0.1.0"
    model = helpful.load_model(directory / f"{name}.helpful")
    table = pd.concat(
        [make_reviews(20, random_state=3), pd.DataFrame({"text": ["", "Good bass."]})]
    )
    texts = leading_reasons(model, table)
    assert all(list(parse_reasons(text)) for text in texts[:20])
    assert not texts.str.contains(r"\bnan\b").any() and len(suggest_edits(model, table)) == 22


def test_ranking_reasons_state_what_set_the_position(get_fitted_model, reviews):
    model = get_fitted_model(DEFAULT)
    original = reviews[reviews.text.str.len() > 200][:1]
    duplicate = original.assign(user="other", helpful_votes=0, total_votes=50)
    table = pd.concat([reviews, duplicate], ignore_index=True)
    ranked = explain_ranking(table, model, explore=1)
    expected = helpful.rank_reviews(table, model, explore=1)
    pd.testing.assert_frame_equal(ranked.drop(columns="reasons"), expected)

    votes = ranked.reasons.str.extract(r"(\d+) of (\d+) voters? found it helpful").astype(float)
    np.testing.assert_array_equal(votes.fillna(0), table[["helpful_votes", "total_votes"]])
    assert (ranked.reasons.str.contains("no votes yet") == (table.total_votes == 0)).all()
    assert ranked.reasons.iloc[-1].endswith("a copy of a higher review")
    explored = ranked[ranked.reasons.str.contains("exploration")]
    assert len(explored) > 20 and explored.item.is_unique and (explored["rank"] <= 5).all()
    shares = ranked.reasons.str.extract(r"quota: (\d+)% of the item's reviews are critical")[0]
    is_critical = table.rating <= 2
    expected_shares = 100 * is_critical.groupby(table.item).transform("mean")
    assert shares.notna().sum() > 20 and is_critical[shares.notna()].all()
    assert (shares.astype(float) - expected_shares).abs().max() < 0.501
    assert not explain_ranking(table, model, balance=False).reasons.str.contains("quota").any()


def test_hints_ignore_the_rating_and_name_no_word(get_fitted_model, reviews):
    model, drafts = get_fitted_model(DEFAULT), make_reviews(200, random_state=4)
    hints = suggest_edits(model, drafts)
    for rating in (1, 5):
        pd.testing.assert_series_equal(suggest_edits(model, drafts.assign(rating=rating)), hints)
    actions = set(hints.str.split("; ").explode().str.split(":").str[0])
    specific = "be specific about the item and your experience with it"
    assert actions == {"", "add detail", "remove padding", specific}
    assert suggest_edits(model, pd.DataFrame({"text": ["Nice."]}))[0].startswith(
        "add detail: 1 word,"
    )
    lengths = hints.str.extract(r"add detail: (\d+) words?, against (\d+)").astype(float).dropna()
    assert (lengths[0] == compute_reference_figures(drafts).length[lengths.index]).all()
    assert len(lengths) > 20 and (lengths[0] < lengths[1]).all()


def test_capitals_and_exclamation_marks_are_quoted():
    _, X, is_calm = fit_planted_model(DEFAULT, reasons.WORDING)
    X = X.assign(text=X.text.str.replace("handle|parcel", "plain", regex=True))
    for texts, statement, hint in (
        (X.text.str.upper(), "100% capital letters", "use fewer capitals: 100% of"),
        (X.text + "!!!!", "4 exclamation marks", "use fewer exclamation marks: it has 4"),
    ):
        table = X.assign(text=X.text.where(is_calm, texts))
        model = create_test_estimator(TREES).fit(table, 0.3 + 0.4 * is_calm)
        assert leading_reasons(model, table[~is_calm]).str.startswith(statement).all()
        assert suggest_edits(model, table[~is_calm]).str.startswith(hint).all()


def test_template_matches_str_format():
    values = np.random.default_rng(0).normal(0, 2000, 50)
    template = "{x:,.0f} and {x:+.2f}, {x:.0%} of {y:.1f}"
    actual = render_template(template, {"x": values, "y": 2.26}, np.arange(0, 50, 2)).to_pylist()
    assert actual == [template.format(x=value, y=2.26) for value in values[::2]]
    actual = render_template("{x:day|days} {x:date}", {"x": np.array([1, -1, 1000])}, np.arange(3))
    assert actual.to_pylist() == ["1 day 1970-01-02", "-1 days 1969-12-31", "1,000 days 1972-09-27"]
