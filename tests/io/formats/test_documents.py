"""Records inside JSON documents, and objects inside records."""

import json

import pytest

from helpful.errors import InputError


@pytest.fixture
def read_json(read_content):
    return lambda *values: read_content("\n".join(map(json.dumps, values)), "a.json")


def test_a_map_by_id_may_exceed_the_column_limit(read_json):
    reviews = read_json({f"r{index}": {"text": "a", "stars": 4} for index in range(3000)})
    assert reviews.iloc[-1].to_dict() == {"rating": 4, "text": "a", "key": "r2999"}


def test_a_map_by_item_gives_each_review_its_item(read_json):
    reviews = read_json({"B1": [{"text": "a"}] * 3, "B2": [], "B3": [{"text": "b"}] * 2})
    assert reviews["item"].tolist() == ["B1"] * 3 + ["B3"] * 2


@pytest.mark.parametrize("key", ["sku", "id", "name"])
def test_reviews_inside_items_get_the_enclosing_item(read_json, key):
    items = [
        {key: "mug", "description": "A mug.", "reviews": []},
        {key: "cup", "description": "A cup.", "reviews": [{"text": "a"}, {"text": "b"}]},
        {key: "pot", "description": "A pot."},
    ]
    for reviews in read_json(items), read_json(*items):
        assert reviews.to_dict("list") == {"item": ["cup", "cup"], "text": ["a", "b"]}


@pytest.mark.parametrize("record", [{"text": None}, {"text": "Mine"}, {"description": "Mine"}])
def test_comments_inside_a_review_are_not_the_records(read_json, record):
    reviews = read_json(record | {"stars": 5, "comments": [{"text": "Theirs"}]})
    assert reviews["rating"].tolist() == [5] and "Theirs" not in reviews["text"][0]


def test_two_arrays_of_reviews_raise(read_json):
    with pytest.raises(InputError, match=r"records under each of \['data', 'results'\]"):
        read_json({"data": [{"text": "a"}], "results": [{"text": "b"}]})


@pytest.mark.parametrize("other_value", [[], None, "", 7, "n/a"])
def test_a_value_of_another_type_costs_only_its_own_row(read_json, other_value):
    records = [{"text": "a", "votes": {"useful": count}} for count in (0, 4)]
    reviews = read_json({"text": "b", "votes": other_value}, *records)
    assert reviews["helpful_votes"].tolist()[1:] == [0, 4]


def test_only_objects_with_a_role_are_flattened(read_json):
    record = {"text": "a", "votes": {"yes": 3, "no": 1}, "style": {"Size": "L"}}
    reviews = read_json(record | {"extra": {"created": {"$date": "2020-01-02"}}})
    assert reviews.loc[0, ["helpful_votes", "total_votes", "style"]].tolist() == [
        3,
        4,
        '{"Size": "L"}',
    ]
    assert reviews["time"][0].day == 2
