"""`helpful fit`."""

from helpful.cli.messages import format_count, print_result
from helpful.cli.options import CheckpointOption, CommonOptions, ModelOutputOption, ReviewsArgument
lazy from helpful.models.votes import fit_votes


def run_fit(
    options: CommonOptions,
    reviews: ReviewsArgument,
    output: ModelOutputOption,
    checkpoint: CheckpointOption = None,
) -> None:
    """Fit a model on the reviews' votes, and save it."""
    options.check_output(output, reviews, None)
    with options.open_source(reviews) as source:
        voted = source.encode()
        model = fit_votes(options.create_model(), voted, checkpoint, min_votes=options.min_votes)
        options.save_model(model, output)
    target = "share" if model.target_ == "ratio" else "count"
    action = f"Learned the {target} of helpful votes from"
    if getattr(model, "is_prior_only_", False):
        action = "Applied the prior to"
    print_result(
        f"{action} {format_count(len(voted.corpus), 'review')}, and saved the model to {output}."
    )
