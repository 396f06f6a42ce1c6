"""`helpful remove`."""

from typing import Annotated, Any

from helpful.cli.messages import format_count, print_result
from helpful.cli.options import CommonOptions, ModelArgument, ModelOutputOption, make_option
from helpful.errors import InputError
lazy from helpful.runtime.files import lock_file


def _make_id_option(help: str) -> Any:
    return make_option(help=f"{help} Repeatable.", metavar="ID")


def run_remove(
    options: CommonOptions,
    model_path: ModelArgument,
    output: ModelOutputOption,
    user: Annotated[list[str] | None, _make_id_option("Remove this user's reviews.")] = None,
    item: Annotated[list[str] | None, _make_id_option("Remove this item's reviews.")] = None,
    review: Annotated[list[str] | None, _make_id_option("Remove this review.")] = None,
    review_item: Annotated[
        str | None,
        make_option(help="The item of each --review, if items share review ids.", metavar="ID"),
    ] = None,
) -> None:
    """Delete users, items or reviews from a saved model, without a refit.

    Their rows, votes and profiles are deleted. What the trees and the vocabulary learned from them
    stays until the next fit. The output may be the same file as MODEL.
    """
    if not (user or item or review):
        raise InputError("there is nothing to remove; give --user, --item or --review")
    if review_item and not review:
        raise InputError("--review-item needs --review; to remove a whole item, give --item")
    review_ids = [(review_item, each) if review_item else each for each in review or ()]
    options.check_output(output, [], None)
    with lock_file(output):
        model = options.load_model(model_path)
        previous_count = model.n_reviews_
        model.remove_reviews(users=user, items=item, review_ids=review_ids)
        options.save_model(model, output)
    print_result(
        f"Removed {format_count(previous_count - model.n_reviews_, 'review')}, and saved the model "
        f"to {output}. Its trees and vocabulary are unchanged until the next fit."
    )
