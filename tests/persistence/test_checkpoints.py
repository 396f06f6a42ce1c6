import pytest

import helpful
from helpful.models.votes import fit_votes
from helpful.runtime.progress import listen_to_progress

REVIEWS = helpful.datasets.make_reviews(300, random_state=0, mean_words=20).assign(title="Good buy")
PARAMS = {"n_facets": 4, "n_levels": 3, "random_state": 0}


def make_hmm_lda(**params):
    return helpful.HMMLDAHelpfulnessRegressor(max_iter=3, **PARAMS | params)


def make_default():
    return helpful.HelpfulnessRegressor(**PARAMS)


def interrupt_fit(model, directory):
    """Interrupt a fit as soon as two of its stages are saved."""

    def raise_interrupt(*_):
        if len(list(directory.glob("*.stage"))) >= 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), listen_to_progress(raise_interrupt):
        fit_votes(model, REVIEWS, directory)


def complete_fit(model, reviews, directory):
    """Return the bytes of the model's file, and the number of resumed stages."""
    stages, path = [], directory.with_name("model")
    with listen_to_progress(lambda stage, *_: stages.append(stage)):
        helpful.save_model(fit_votes(model, reviews, directory), path)
    return path.read_bytes(), sum(stage.startswith("Resumed") for stage in stages)


@pytest.fixture
def directory(tmp_path):
    """A checkpoint directory with two stages of an HMM-LDA fit."""
    interrupt_fit(make_hmm_lda(), tmp_path / "stages")
    return tmp_path / "stages"


@pytest.mark.parametrize("make_model", [make_hmm_lda, make_default])
def test_resumed_fit_gives_the_same_model_and_removes_its_stages(make_model, tmp_path):
    interrupt_fit(make_model(), tmp_path / "stages")
    content, resumed_count = complete_fit(make_model(), REVIEWS, tmp_path / "stages")
    assert resumed_count >= 1 and not (tmp_path / "stages").exists()
    helpful.save_model(fit_votes(make_model(), REVIEWS), tmp_path / "uninterrupted")
    assert content == (tmp_path / "uninterrupted").read_bytes()


def test_only_the_same_data_and_parameters_resume(directory):
    assert complete_fit(make_hmm_lda(random_state=1), REVIEWS, directory)[1] == 0
    more_votes = REVIEWS.assign(total_votes=REVIEWS.total_votes + 1)
    assert complete_fit(make_hmm_lda(), more_votes, directory)[1] == 0
    assert complete_fit(make_hmm_lda(n_jobs=1), REVIEWS, directory)[1] == 2


@pytest.mark.parametrize("title", ["Poor buy", "buy Good", "Good buy!", "Another longer title"])
def test_edited_title_resumes_nothing(title, directory):
    edited = REVIEWS.copy()
    edited.loc[7, "title"] = title
    assert complete_fit(make_hmm_lda(), edited, directory)[1] == 0


def test_damaged_stage_is_recomputed(directory):
    next(directory.iterdir()).write_bytes(b"PK")
    content, resumed_count = complete_fit(make_hmm_lda(), REVIEWS, directory)
    assert resumed_count == 1
    assert content == complete_fit(make_hmm_lda(), REVIEWS, directory)[0]
