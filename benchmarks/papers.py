"""Both papers' experiments, and the figures that they published."""

from unittest.mock import patch

from helpful import FeatureTreesRegressor, read_reviews
from helpful.evaluation import LatestPerUserSplit, RandomSplit, evaluate
from helpful.features import profile_leaks, side_columns

BASELINES = ("omahony-2009", "lu-2010", "kim-2006", "liu-2008")
DOMAINS = ("movies", "music", "books", "food", "electronics")

# Mukherjee, Popat and Weikum (2017), tables 2 and 3: by metric and model, for each of DOMAINS.
AMAZON_RESULTS = {
    "mse": {
        "hmm-lda-paper": (0.058, 0.059, 0.055, 0.053, 0.050),
        "omahony-2009": (0.067, 0.069, 0.069, 0.060, 0.064),
        "lu-2010": (0.093, 0.087, 0.077, 0.072, 0.071),
        "kim-2006": (0.107, 0.125, 0.094, 0.073, 0.161),
        "liu-2008": (0.091, 0.091, 0.082, 0.075, 0.063),
    },
    "squared_correlation": {
        "hmm-lda-paper": (0.438, 0.405, 0.397, 0.345, 0.197),
        "omahony-2009": (0.325, 0.295, 0.249, 0.312, 0.134),
        "lu-2010": (0.111, 0.128, 0.139, 0.134, 0.056),
        "kim-2006": (0.211, 0.025, 0.211, 0.309, 0.065),
        "liu-2008": (0.076, 0.053, 0.076, 0.039, 0.043),
    },
    "spearman": {
        "hmm-lda-paper": (0.657, 0.610, 0.603, 0.533, 0.394),
        "omahony-2009": (0.591, 0.554, 0.496, 0.541, 0.340),
        "lu-2010": (0.330, 0.349, 0.334, 0.367, 0.205),
        "kim-2006": (0.489, 0.166, 0.474, 0.551, 0.261),
        "liu-2008": (0.268, 0.232, 0.258, 0.199, 0.159),
    },
    "kendall": {
        "hmm-lda-paper": (0.475, 0.440, 0.435, 0.387, 0.280),
        "omahony-2009": (0.414, 0.390, 0.347, 0.398, 0.237),
        "lu-2010": (0.224, 0.242, 0.230, 0.259, 0.144),
        "kim-2006": (0.342, 0.114, 0.334, 0.414, 0.184),
        "liu-2008": (0.183, 0.161, 0.178, 0.141, 0.112),
    },
}

# Kumar and Upadhyay (2013), table 4 and section 7.2, on their held-out 15%.
YELP_RESULTS = {
    "ensemble": {"rmsle": 0.4469, "decile_lift": 3.91, "normalised_gini": 0.7687},
    "boosted trees": {"rmsle": 0.4505},
    "extra trees": {"rmsle": 0.4577},
}


def run_amazon_experiment(path, domain):
    """Run section 6 of Mukherjee, Popat and Weikum on one domain's file from SNAP's 2013 set."""
    split = LatestPerUserSplit(3, min_votes=5, min_train_votes=5 if domain == "food" else 20)
    return evaluate(
        read_reviews(path), list(AMAZON_RESULTS["mse"]), split, context=False, weighted=False
    )


def run_yelp_experiment(directory):
    """Run table 4 of Kumar and Upadhyay on a directory of reviews, users, businesses and check-ins.

    As there, the profiles' totals still hold the votes that are being predicted.
    """
    params_by_name = {
        "ensemble": {},
        "boosted trees": {"trees__n_extra_trees": 0},
        "extra trees": {"trees__n_estimators": 0},
    }
    models = {
        name: FeatureTreesRegressor.paper(random_state=0, **params)
        for name, params in params_by_name.items()
    }
    reviews = read_reviews(directory, subtract_own_votes=False)
    # The library drops such totals and has no option to keep them, so its check is disabled here.
    with (
        patch.object(profile_leaks, "find_leaking_columns", return_value=[]),
        patch.object(side_columns, "find_leaking_columns", return_value=[]),
    ):
        return evaluate(reviews, models, RandomSplit(0.15))


def run_leak_free_yelp_experiment(directory):
    """Run the same ensemble on the same split, with the reviews' votes subtracted from totals."""
    models = {"ensemble": FeatureTreesRegressor.paper(random_state=0)}
    return evaluate(read_reviews(directory), models, RandomSplit(0.15))


YELP_EXPERIMENTS = (run_yelp_experiment, run_leak_free_yelp_experiment)
