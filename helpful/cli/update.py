"""`helpful update`."""

from helpful.cli.inspection import print_error, print_refit_advice
from helpful.cli.messages import format_count, print_result
from helpful.cli.options import CommonOptions, ModelArgument, ModelOutputOption, ReviewsArgument
lazy from helpful.models.monitoring import list_refit_reasons, measure_error
lazy from helpful.models.votes import update_votes
lazy from helpful.runtime.files import lock_file


def run_update(
    options: CommonOptions,
    model_path: ModelArgument,
    reviews: ReviewsArgument,
    output: ModelOutputOption,
) -> None:
    """Add new reviews and new votes to a saved model, without a refit.

    A file of review ids and votes needs no other column. The output may be the same file as MODEL.
    Concurrent updates of one output run in sequence.
    """
    options.check_output(output, reviews, None)
    with lock_file(output):
        model = options.load_model(model_path)
        previous_count = model.n_reviews_
        with options.open_source(reviews, require_text=False) as source:
            voted = source.encode()
            error = measure_error(model, voted)
            update_votes(model, voted, as_of=options.model_parameters.get("as_of"))
            options.save_model(model, output)
    print_result(
        f"Read {format_count(len(voted.corpus), 'review')}, "
        f"{model.n_reviews_ - previous_count:,} of them new, and saved the model to {output}."
    )
    if voted.votes:
        print_error(model, error)
    print_refit_advice(list_refit_reasons(model, error))
