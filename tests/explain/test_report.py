import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import helpful
from helpful.corpus.votes import encode_voted
from helpful.datasets import make_reviews
from helpful.evaluation import evaluate
from helpful.evaluation.held_out_votes import VoteSplit
from helpful.explain import cards, figures, page_summary, write_report
from helpful.explain.labels import get_feature_label
from helpful.ranking.page import build_page
from tests.estimators import REGRESSORS, create_test_estimator

DEFAULT, HMM, TREES = REGRESSORS
VOTE_COLUMNS = ["helpful_votes", "total_votes"]
MARKUP = "</script><script>window.ran = 1</script><img src=x onerror='window.ran = 1'> {{ 7 }} $^$"


def extract_data(html):
    return json.loads(re.search('id="data">(.*?)</script>', html)[1])


def extract_text(html):
    return re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", html, flags=re.DOTALL)


@pytest.fixture
def render_report(tmp_path, monkeypatch):
    """Return a function that returns a report's HTML. Plots are drawn, but not rendered as SVG."""
    monkeypatch.setattr(
        figures, "_render_svg", lambda display: display.plot(Figure().subplots()) and ""
    )

    def render_html(reviews, model):
        write_report(reviews, tmp_path / "report.html", model)
        return (tmp_path / "report.html").read_text("utf-8")

    return render_html


def test_verdict_matches_evaluate(render_report, reviews):
    table = reviews[:400]
    html = render_report(table, create_test_estimator(DEFAULT))
    expected = evaluate(table, {"model": create_test_estimator(DEFAULT)}, protocol="held-out-votes")
    ginis = [f"{metrics['gini']:z.2f}" for metrics in expected.metrics.values()]
    assert re.findall(r'class="gini">(.*?)<', html) == ginis
    assert re.findall(r">([a-z ]+) it</span>", html) == list(expected.outcomes.values())
    sections = ["verdict", "pages", "coverage", "findings", "diagnostics"]
    assert re.findall(r'<section id="(\w+)"', html) == sections


def test_verdict_of_a_saved_model_does_not_use_the_votes_that_it_learned(render_report, reviews):
    noise = np.random.default_rng(0).integers(11, size=600)
    table = reviews[:600].assign(helpful_votes=noise, total_votes=10)
    model = create_test_estimator(DEFAULT).fit(table, noise / 10)
    html, expected = (
        render_report(table, model),
        render_report(table, create_test_estimator(DEFAULT)),
    )
    pattern = r'<h1>.*</h1>|class="gini">.*'
    assert re.findall(pattern, html) == re.findall(pattern, expected)
    assert "test refitted" in html and "test refitted" not in expected


def test_pages_match_rank_reviews_and_the_votes(render_report, get_fitted_model, reviews):
    model = get_fitted_model(DEFAULT)
    html, ranked = render_report(reviews, model), helpful.rank_reviews(reviews, model)
    assert "user-" not in html and not re.search(r"smog|facet\d", extract_text(html))
    data = extract_data(html)
    item = data["items"][0]
    rows = ranked[ranked.item == item["name"]].set_index("rank")
    assert item["size"] == len(rows) == reviews.item.value_counts().max()
    assert item["classCounts"] == np.histogram(rows.rating, [1, 3, 4, 6])[0].tolist()
    for card in item["reviews"]:
        row = rows.loc[card["model"]]
        assert card["text"][:900] == row.text[:900]
        expected = [row.blended_lower, row.blended, row.blended_upper]
        assert card["posterior"] == pytest.approx(expected, abs=1e-3)
    by_votes = sorted(item["reviews"], key=lambda card: card["baseline"])[:5]
    votes = [rows.helpful_votes[card["model"]] for card in by_votes]
    assert votes == rows.helpful_votes.nlargest(5).tolist()
    unvoted = ranked[ranked.total_votes == 0].sort_values("blended", ascending=False)
    expected = unvoted.drop_duplicates("item").text.str[:900][:10].tolist()
    assert [card["text"][:900] for card in data["unvoted"]] == expected


def test_polars_frame_gives_the_same_report(render_report, reviews):
    table = reviews[:150]
    assert render_report(pl.from_pandas(table), create_test_estimator(HMM)) == render_report(
        table, create_test_estimator(HMM)
    )


def test_page_shares_match_pandas(get_fitted_model, reviews):
    voted = encode_voted(reviews)
    page = build_page(get_fitted_model(DEFAULT), voted)
    baseline = page_summary.BaselineOrder.from_corpus(voted)
    actual = page_summary.compute_page_shares(voted, page, baseline)
    table = reviews.assign(
        model=page.columns["rank"],
        baseline=baseline.rank,
        all=1,
        critical=reviews.rating <= 2,
        newest=reviews.groupby("item").time.rank(pct=True) > 0.8,
        unvoted=reviews.total_votes == 0,
    )
    table = table[table.groupby("item").text.transform("size") > 5]
    has_critics = table.groupby("item").critical.mean() >= 0.1
    for order in ("all", "model", "baseline"):
        shares = table[table[order] <= 5].groupby("item")[["critical", "newest", "unvoted"]].mean()
        assert [actual[name][order] for name in shares] == pytest.approx(shares.mean().tolist())
        expected = (shares.critical[has_critics] == 0).mean()
        assert actual["no_critical"].get(order, 0) == pytest.approx(expected)


@pytest.mark.parametrize("target", ["ratio", "count"])
def test_calibration_of_the_true_scores_matches_held_out_votes(target):
    generator, size = np.random.default_rng(0), 20_000
    truth, total = generator.uniform(0.2, 0.8, size), generator.integers(1, 20, size)
    table = pd.DataFrame({"text": np.arange(size).astype(str)})
    if target == "ratio":
        table = table.assign(total_votes=total, helpful_votes=generator.binomial(total, truth))
    else:
        table = table.assign(helpful_votes=generator.poisson(truth := 10 * truth))
    rows = page_summary.compute_calibration_by_votes(encode_voted(table), truth, VoteSplit())
    frame = pd.DataFrame(rows)
    assert frame.label[:4].tolist() == ["0", "1", "2", "3–4"]
    np.testing.assert_allclose(frame.expected[:4], frame.observed[:4], rtol=0.06)


@pytest.mark.parametrize("name", [DEFAULT, TREES])
def test_features_have_plain_labels(get_fitted_model, name):
    for feature in get_fitted_model(name).feature_names_:
        label = get_feature_label(feature)
        assert feature in ("length", "rating") or label.lower() != feature.replace("_", " ")
    assert get_feature_label("feature__platform=linux") == "Your column “platform”"


@pytest.mark.parametrize(
    ("name", "transform", "expected"),
    [
        (DEFAULT, lambda X: X.drop(columns="total_votes"), "as a factor"),
        (DEFAULT, lambda X: X[["text", *VOTE_COLUMNS]], "On held-out votes"),
        (DEFAULT, lambda X: X.assign(item=X.index.astype(str)), "Nothing could be tested"),
        (DEFAULT, lambda X: X[X.total_votes > 4][:3], "too few votes"),
        (DEFAULT, lambda X: X.assign(text="", title=""), "On held-out votes"),
        (DEFAULT, lambda X: X.assign(helpful_votes=X.total_votes), "Nothing could be tested"),
        (DEFAULT, lambda X: X.assign(helpful_votes=0), "Nothing could be tested"),
        (HMM, lambda X: X.assign(user=X.index.astype(str)), "writing style, not expertise"),
        (TREES, lambda X: X, "which this model does not have"),
    ],
)
def test_report_handles_other_tables_and_models(render_report, name, transform, expected):
    html = render_report(transform(make_reviews(150)), create_test_estimator(name))
    assert expected in html and extract_data(html)["items"][0]["reviews"]
    assert not re.search(r"\b(nan|NaN|NaT|None|inf)\b", html)


def test_report_without_votes_says_that_nothing_was_tested(render_report, get_fitted_model):
    table = make_reviews(60, random_state=5).drop(columns=VOTE_COLUMNS)
    with pytest.warns(helpful.InputWarning, match="prior"):
        html = render_report(table, create_test_estimator(DEFAULT))
    assert "these reviews have no votes" in html and "built-in prior" in html
    assert extract_data(html)["baselineLabel"] == "Newest first"
    model = get_fitted_model(DEFAULT)
    assert "comes from the saved model" in render_report(table, model)
    assert len(model.context_) == 1500


def test_long_text_is_truncated_to_bound_the_file_size(render_report, get_fitted_model, reviews):
    html = render_report(reviews.assign(text="😀" * 1500 + reviews.text), get_fitted_model(HMM))
    items = extract_data(html)["items"]
    assert len(html.encode()) < 4_500_000
    assert f"holds the {len(items)} most reviewed of the {reviews.item.nunique()} items" in html
    assert items[0]["reviews"][0]["text"] == "😀" * cards.MAX_TEXT_LENGTH + "…"


def test_wrong_suffix_raises(reviews, tmp_path):
    with pytest.raises(helpful.InputError, match=r"must end in \.html"):
        write_report(reviews, tmp_path / "report.csv")


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    if not chromium:
        abort_test = pytest.fail if os.environ.get("HELPFUL_TEST_BROWSER") else pytest.skip
        abort_test("there is no `chromium` on the PATH; on Debian: apt-get install chromium")
    from playwright.sync_api import sync_playwright

    offline_flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as driver:
        arguments = ["--no-sandbox", *offline_flags]
        browser = driver.chromium.launch(executable_path=chromium, args=arguments)
        yield browser.new_page(viewport={"width": 360, "height": 700})
        browser.close()


def test_picker_works_in_a_browser_without_errors_or_requests(
    page, get_fitted_model, reviews, tmp_path
):
    has_markup = reviews.item == reviews.item.value_counts().index[3]
    table = reviews.assign(
        item=reviews.item.mask(has_markup, MARKUP),
        title=reviews.title.mask(has_markup, MARKUP),
        text=reviews.text.mask(has_markup, MARKUP + "<br />Tom &amp; Jo&notes " + reviews.text),
    )
    path = tmp_path / "report.html"
    write_report(table, path, get_fitted_model(HMM), title=MARKUP)
    items = extract_data(path.read_text("utf-8"))["items"]
    errors, requests = [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

    def assert_item_is_shown(index):
        (first,) = [card for card in items[index]["reviews"] if card["model"] == 1]
        assert page.locator("#model .text").first.text_content() == first["text"]

    assert_item_is_shown(0)
    page.focus("#search")
    for key, index in ("ArrowDown", 1), ("ArrowDown", 2), ("ArrowUp", 1), ("Tab", 1), ("End", -1):
        page.keyboard.press(key)
        assert_item_is_shown(index)
    page.fill("#search", "no such item")
    assert page.inner_text("#status") == "No item matches" and page.is_hidden("#comparison")
    page.fill("#search", items[7]["name"].upper())
    assert page.locator("#item option").first.text_content().startswith(items[7]["name"])
    page.fill("#search", "tom & jo")
    assert page.inner_text("#status") == f"1 of {len(items)} items"
    assert page.inner_text("#item") == f"{MARKUP} ({has_markup.sum()} reviews)"

    for order in ("#model", "#baseline"):
        texts = page.locator(f"{order} .text").all_text_contents()
        assert len(texts) == page.locator(f"{order} .estimate").count() == 5
        assert all(text.startswith(f"{MARKUP}\nTom & Jo&notes ") for text in texts)
        assert page.locator(f"{order} h4").first.inner_text() == MARKUP
        assert page.locator(f"{order} mark").count() > 5
        critical_share = (table.rating[has_markup] <= 2).mean()
        assert (
            f"{critical_share:.0%} critical" in page.locator(f"{order} .shares").last.inner_text()
        )
    assert MARKUP in page.inner_text("header") and page.locator("#unvoted article").count() == 10
    page.locator("#model button:visible").first.press("Enter")
    assert page.locator(".text.open").count() == 1
    assert not page.locator("img:visible").count()
    page.locator("#diagnostics summary").first.press("Enter")
    assert page.locator("img:visible").count() == 8

    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 2]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
