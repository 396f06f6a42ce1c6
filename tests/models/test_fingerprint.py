import helpful
from helpful.corpus.encoding import encode_batches
from helpful.models.fingerprint import compute_fit_digest


def test_digest_is_independent_of_partitioning():
    reviews = helpful.datasets.make_reviews(90, random_state=0).assign(user__fans=3)
    reviews.loc[::4, "title"] = None
    model = helpful.HelpfulnessRegressor()
    whole, split = encode_batches([reviews]), encode_batches([reviews[:20], reviews[20:]])
    assert compute_fit_digest(model, whole) == compute_fit_digest(model, split)
