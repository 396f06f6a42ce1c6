"""Layouts from vendors' documentation of their exports and APIs. The reviews are invented."""

import json

import pandas as pd
import pytest

from helpful.errors import InputWarning

pytestmark = pytest.mark.filterwarnings("error")

REVIEWS = pd.DataFrame(
    {
        "user": [f"user{index % 6}" for index in range(8)],
        "item": ["1001", "1002"] * 4,
        "rating": [1, 5, 3, 4, 2, 4, 2, 5],
        "title": [f"Cracked lid {index}" for index in range(8)],
        "text": [f"The lid cracked after {index} weeks of daily use." for index in range(8)],
        "time": pd.date_range("2021-01-13", periods=8),
        "helpful_votes": [4, 12, 0, 3, 7, 9, 1, 0],
        "total_votes": [5, 12, 2, 3, 10, 10, 1, 0],
    }
)
LATER = "2022-06-01T10:00:00Z"
REPLY = "Thank you for taking the time to write to us."


def build_okendo(row):
    """docs.okendo.io/merchant-rest-api/endpoints/reviews"""
    return {
        "subscriberId": "123e4567",
        "reviewId": f"r{row.Index}",
        "productId": row.item,
        "attributesWithRating": [{"title": "Sizing", "type": "centered-range", "value": 1}],
        "body": row.text,
        "containsProfanity": False,
        "dateCreated": f"{row.time.isoformat()}.000Z",
        "helpfulCount": row.helpful_votes,
        "isRecommended": row.rating > 2,
        "productName": f"Kettle {row.item}",
        "order": {"orderId": str(row.Index), "orderNumber": f"#OK{row.Index}"},
        "rating": row.rating,
        "reply": {"body": REPLY, "dateCreated": LATER, "isPrivate": False},
        "reviewer": {"displayName": "A. B.", "email": row.user, "isVerified": True},
    }


def build_google_business(row):
    """developers.google.com/my-business/reference/rest/v4/accounts.locations.reviews"""
    return {
        "name": f"accounts/1/locations/2/reviews/r{row.Index}",
        "reviewId": f"r{row.Index}",
        "reviewer": {"profilePhotoUrl": "https://example.com", "displayName": row.user},
        "starRating": ["ONE", "TWO", "THREE", "FOUR", "FIVE"][row.rating - 1],
        "comment": row.text,
        "createTime": f"{row.time.isoformat()}.000000000Z",
        "updateTime": LATER,
        "reviewReply": {"comment": REPLY, "updateTime": LATER},
    }


def build_bigcommerce(row):
    """developer.bigcommerce.com/docs/rest-catalog/products/reviews"""
    return {
        "title": row.title,
        "text": row.text,
        "status": "approved",
        "rating": row.rating,
        "email": row.user,
        "name": "A. B.",
        "date_reviewed": f"{row.time.isoformat()}Z",
        "id": row.Index,
        "product_id": int(row.item),
        "date_created": LATER,
        "date_modified": LATER,
    }


def build_powerreviews(row):
    """help.powerreviews.com/hc/en-us/articles/7216638586651-Review-Import-Process"""
    return {
        "Review Id": row.Index,
        "Page Id": row.item,
        "Review Display": row.user,
        "Review Title": row.title,
        "Review Date": row.time.strftime("%m/%d/%Y"),
        "Review Location": "Leeds",
        "Review Text": row.text,
        "Rating": row.rating,
        "Verified Buyer": "Yes",
        "Review Status": "Approved",
    }


def build_reevoo(row):
    """developer.reevoo.com/reference/detail-2"""
    return {
        "id": row.Index,
        "overall_score": row.rating,
        "helpful": row.helpful_votes,
        "not_helpful": row.total_votes - row.helpful_votes,
        "good_points": row.text,
        "bad_points": "The cord is short.",
        "general_comments": None,
        "product": {"id": int(row.item), "name": "Kettle", "image_url": "https://example.com"},
        "retailer_product": {"sku": f"K{row.item}", "name": "Kettle"},
        "fast_responses": [{"response": REPLY}],
    }


def build_yourshop(row):
    """yourshop.swiss/help-backoffice-import-export-review-table-b14h266l1.html"""
    return {
        "id": row.Index,
        "ida": row.item,
        "clid": 60 + int(row.user[-1]),
        "state": 1,
        "lang": 2,
        "stars": row.rating,
        "vb": row.Index % 2,
        "name": row.user,
        "climsg": row.text,
        "ownmsg": REPLY if row.Index == 0 else None,
        "stamp": str(row.time),
    }


def read_records(read_content, build_record, container_key, **options):
    """Read the records as JSON under `container_key` or, if that is None, as CSV."""
    records = list(map(build_record, REVIEWS.itertuples()))
    if container_key:
        return read_content(json.dumps({container_key: records}), "a.json", **options)
    return read_content(pd.DataFrame(records).to_csv(index=False), **options)


@pytest.mark.parametrize(
    ("build_record", "container_key", "roles"),
    [
        (build_okendo, "reviews", "user item rating time helpful_votes"),
        (build_google_business, "reviews", "user rating time"),
        (build_bigcommerce, "data", "user item rating title time"),
        (build_powerreviews, None, "user item rating title time"),
        (build_reevoo, "reviews", "item rating helpful_votes total_votes"),
    ],
)
def test_vendor_layouts_need_no_options(read_content, build_record, container_key, roles):
    reviews, roles = read_records(read_content, build_record, container_key), roles.split()
    assert reviews.attrs["columns"].keys() - {"review_id", "text"} == set(roles)
    pd.testing.assert_frame_equal(reviews[roles], REVIEWS[roles], check_dtype=False)
    assert reviews["text"].str.partition("\n")[0].tolist() == REVIEWS["text"].tolist()


def test_an_abbreviated_item_name_is_suggested(read_content):
    with pytest.warns(InputWarning, match="no recognized item column, but it could be 'ida'"):
        read_records(read_content, build_yourshop, None)
    reviews = read_records(read_content, build_yourshop, None, columns={"item": "ida"})
    roles = ["user", "item", "rating", "text", "time"]
    pd.testing.assert_frame_equal(reviews[roles], REVIEWS[roles], check_dtype=False)
