import pytest
from typer.testing import CliRunner

from helpful.cli.app import app
from helpful.datasets import make_reviews


@pytest.fixture(scope="session")
def run_command():
    """Return a function that runs the command in this process and checks its exit status."""

    def invoke_app(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke_app


@pytest.fixture(scope="session")
def reviews():
    return make_reviews(1200, random_state=0, mean_words=30)


@pytest.fixture(scope="session")
def reviews_path(reviews, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "reviews.parquet"
    reviews.to_parquet(path)
    return path


@pytest.fixture(scope="session")
def model_path(run_command, reviews_path):
    path = reviews_path.with_name("model.helpful")
    run_command("fit", reviews_path, "-o", path)
    return path
