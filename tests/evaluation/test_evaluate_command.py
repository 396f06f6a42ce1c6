import json

import pytest
from typer.testing import CliRunner

import helpful
from helpful.cli.app import app

FAST_FLAGS = ["--models", "liu-2008,mean", "--resamples", "50"]


@pytest.fixture(scope="module")
def reviews_path(tmp_path_factory):
    reviews = helpful.datasets.make_reviews(800, n_users=40, n_items=20)
    path = tmp_path_factory.mktemp("evaluate") / "reviews.csv"
    reviews.assign(position=-helpful.helpfulness(reviews, min_votes=1), note="x").to_csv(
        path, index=False
    )
    return path


def run_command(reviews_path, *flags):
    return CliRunner().invoke(app, ["evaluate", str(reviews_path), *flags])


def test_output_starts_with_verdict_and_has_sizes_and_times(reviews_path):
    text = run_command(reviews_path, *FAST_FLAGS).stdout
    for part in ("Split: time, of 800 reviews", "Train: ", "Test: ", "fit (s)", "NDCG@5"):
        assert part in text
    assert text.startswith("At ordering each item's test reviews, liu-2008 beats newest-first")
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        (["time", "--min-votes", "2"], {"test_size": 0.2, "min_votes": 2}),
        (["random", "--seed", "3"], {"test_size": 0.15, "min_votes": 1, "random_state": 3}),
        (
            ["latest-per-user", "--latest", "1", "--min-train-votes", "5"],
            {"n_latest": 1, "min_votes": 5, "min_train_votes": 5},
        ),
    ],
)
def test_json_holds_the_protocol_and_each_models_metrics(reviews_path, flags, settings):
    data = json.loads(run_command(reviews_path, *FAST_FLAGS, "--json", "--protocol", *flags).stdout)
    assert (data["protocol"], data["settings"]) == (flags[0], settings)
    assert list(data["models"]) == ["liu-2008", "mean", "newest-first", "longest-first"]
    low, high = data["models"]["mean"]["intervals"]["mse"]
    assert low < data["models"]["mean"]["mse"] < high


def test_held_out_votes_compares_current_order_and_all_sort_orders(reviews_path):
    flags = "--protocol", "held-out-votes", "--test-size", "0.5", "--current-rank", "position"
    data = json.loads(run_command(reviews_path, *flags, "--estimator", "trees", "--json").stdout)
    assert data["settings"] == {"test_size": 0.5, "min_votes": 1, "random_state": 0}
    vote_orders = ["most-votes", "wilson", "bayesian-mean"]
    orders = ["current-rank", *vote_orders, "newest-first", "longest-first"]
    assert list(data["models"]) == ["trees", *orders] and list(data["outcomes"]) == orders
    assert data["outcomes"]["current-rank"] == "loses to"


def test_current_order_is_evaluated_in_either_direction(reviews_path):
    flags = "--current-rank", "position", "--current-score", "position", "--json"
    models = json.loads(run_command(reviews_path, *FAST_FLAGS, *flags).stdout)["models"]
    assert models["current-rank"]["kendall"] == pytest.approx(1)
    assert models["current-score"]["kendall"] == pytest.approx(-1)


@pytest.mark.parametrize("protocol", ["time", "held-out-votes"])
def test_as_of_reaches_the_models(reviews_path, protocol, monkeypatch):
    fit, days = helpful.FeatureTreesRegressor.fit, []

    def record_fit(model, X, y, sample_weight=None):
        days.append(model.as_of)
        return fit(model, X, y, sample_weight)

    monkeypatch.setattr(helpful.FeatureTreesRegressor, "fit", record_fit)
    flags = "--models", "trees,mean", "--as-of", "2031-02-03", "--resamples", "0"
    assert run_command(reviews_path, "--protocol", protocol, *flags).exit_code == 0
    assert days == ["2031-02-03"]


def test_estimator_flag_selects_one_regressor(reviews_path):
    data = json.loads(
        run_command(reviews_path, "--estimator", "trees", "--json", "--resamples", "0").stdout
    )
    assert data["reference"] == "trees"
    assert "kim-2006" in data["models"] and "default" not in data["models"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min-votes", "9999"], "0 of 800 have 9999 or more votes"),
        (["--protocol", "latest-per-user", "--latest", "999"], "0 to train on"),
        (["--latest", "2"], "--latest does not apply to --protocol time"),
        (["--protocol", "held-out-votes", "--min-votes", "9999"], "0 of 800 have enough"),
        (["--test-size", "20"], "--test-size must be a share between 0 and 1"),
        (["--models", "best"], "no model named 'best'"),
        (["--current-rank", "place"], "no column 'place'"),
        (["--current-rank", "note"], "must be numeric"),
    ],
)
def test_input_error_is_one_line(reviews_path, flags, message):
    result = run_command(reviews_path, *flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1]
