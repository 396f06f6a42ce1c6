"""Roles are inferred from the words of column names and from the values."""

import pandas as pd
import pytest

from helpful.errors import InputError, InputWarning
from helpful.io import iter_reviews, read_reviews

pytestmark = pytest.mark.filterwarnings("error")

ROW_COUNT = 12
GENERATORS = {
    "text": lambda i: f"The lid of number {i} cracked after two weeks of daily use.",
    "title": lambda i: f"Cracked lid {i}",
    "user": lambda i: f"person{i % 10}",
    "item": lambda i: ["kettle", "toaster"][i % 2],
    "review_id": lambda i: f"r{i}",
    "time": lambda i: f"2021-03-{i + 1:02}",
    "rating": lambda i: 1 + i % 5,
    "helpful_votes": lambda i: 3 * i % 14,
    "unhelpful_votes": lambda i: i % 3,
    "total_votes": lambda i: 3 * i % 14 + i % 3,
    "old": lambda i: f"2019-01-{i + 1:02}",
    "count": lambda i: 17 * i,
    "bool": lambda i: i % 3 > 0,
    "bit": lambda i: int(i % 3 > 0),
    "share": lambda i: round(i / 13, 3),
    "tenths": lambda i: 2.5 + i / 2,
    "mean": lambda i: [4.27, 3.81][i % 2],
    "verdict": lambda i: ["Recommended", "Not Recommended"][i % 3 == 0],
    "phrase": lambda i: f"{i} people found this helpful",
    "ago": lambda i: f"{i + 2} days ago",
    "url": lambda i: f"https://example.com/{i}",
    "same": lambda i: "en",
    "empty": lambda i: None,
}
# Each column is `role=name`, `name:generator` or `role=name:generator`.
HEADERS = {
    "Judge.me": "title=title,text=body,rating=rating,time=review_date,reviewer_name:user,"
    "user=reviewer_email,item=product_id,product_handle:item,reply:text,reply_date:old",
    "Yotpo": "ID:count,Published:bool,title=Review Title,text=Review Content,rating=Review Score,"
    "time=Date,item=Product ID,Product Title:item,Product Description:text,Display Name:user,"
    "user=Email,Comment Content:text,Comment Date:old",
    "Bazaarvoice": "Id:count,item=ProductId,user=AuthorId,UserNickname:user,rating=Rating,"
    "RatingRange:rating,title=Title,text=ReviewText,time=SubmissionTime,LastModificationTime:old,"
    "total_votes=TotalFeedbackCount,Helpfulness:share,helpful_votes=TotalPositiveFeedbackCount,"
    "TotalNegativeFeedbackCount:unhelpful_votes,IsRecommended:bool,TotalCommentCount:count,"
    "TotalInappropriateFeedbackCount:count,Pros:empty,Cons:empty",
    "Trustpilot": "review_id=Review Id,time=Review Created (UTC),user=Review Consumer User Id,"
    "Review Username:user,title=Review Title,text=Review Content,rating=Review Stars,"
    "Company Reply Date (UTC):old,Reference Id:review_id,Review Language:same",
    "Trustpilot scrape": "user=Reviewer Name,Profile Link:url,Review Count:count,time=Review Date,"
    "rating=Rating,title=Review Title,text=Review Text,Date of Experience:old",
    "WooCommerce": "review_id=comment_ID,item=comment_post_ID,user=comment_author_email,"
    "time=comment_date,comment_date_gmt:time,text=comment_content,user_id:count,rating=rating",
    "Google Play": "review_id=reviewId,user=userName,userImage:url,text=content,rating=score,"
    "helpful_votes=thumbsUpCount,reviewCreatedVersion:tenths,time=at,replyContent:text,"
    "repliedAt:old,item=appId",
    "Play Console": "item=Package Name,App Version Code:count,time=Review Submit Date and Time,"
    "Review Last Update Date and Time:old,rating=Star Rating,title=Review Title,text=Review Text,"
    "Developer Reply Text:text,Review Link:url",
    "App Store feed": "user=author.name.label,time=updated.label,rating=im:rating.label:rating,"
    "title=title.label,text=content.label,helpful_votes=im:voteSum.label:helpful_votes,"
    "total_votes=im:voteCount.label:total_votes",
    "Steam": "item=app_id,app_name:item,review_id=review_id,text=review,time=timestamp_created,"
    "timestamp_updated:old,rating=recommended:bool,helpful_votes=votes_helpful,votes_funny:count,"
    "weighted_vote_score:share,comment_count:count,user=author.steamid,author.num_reviews:count",
    "Steam 2015": "text=review,rating=rating:verdict,helpful_votes=num_found_helpful,"
    "total_votes=num_voted_helpfulness,num_found_funny:count,found_helpful_percentage:share,"
    "time=date_posted,date_updated:old,user=steam_id_number,username:user,num_comments:count",
    "Steam by title": "time=date_posted,funny:count,helpful_votes=helpful,hour_played:count,"
    "is_early_access_review:bool,rating=recommendation:verdict,text=review,item=title",
    "Booking": "Hotel_Address:item,Additional_Number_of_Scoring:mean,time=Review_Date,"
    "Average_Score:mean,item=Hotel_Name,Reviewer_Nationality:same,text=Negative_Review,"
    "Review_Total_Negative_Word_Counts:count,Total_Number_of_Reviews:count,text=Positive_Review,"
    "Review_Total_Positive_Word_Counts:count,rating=Reviewer_Score:tenths,days_since_review:count",
    "Booking scrape": "item=hotelId,user=userName,rating=rating:tenths,title=reviewTitle,"
    "text=likedText,text=dislikedText,time=reviewDate,checkInDate:old,helpful_votes=helpfulVotes",
    "TripAdvisor": "id:count,item=locationId,time=publishedDate,travelDate:old,rating=rating,"
    "helpful_votes=helpfulVotes,title=title,text=text,user=user.userId,user.name:user,"
    "user.contributions.helpfulVotes:count,ownerResponse.text:text,placeInfo.rating:mean",
    "Goodreads": "user=user_id,item=book_id,review_id=review_id,rating=rating,text=review_text,"
    "time=date_added,date_updated:old,read_at:old,started_at:old,helpful_votes=n_votes,"
    "n_comments:count",
    "Book club": "item=Book Title,Author:item,user=Reviewer Name,rating=My Rating,text=My Review",
    "Sephora": "user=author_id,rating=rating,is_recommended:bit,helpfulness:share,"
    "total_votes=total_feedback_count,total_neg_feedback_count:unhelpful_votes,"
    "helpful_votes=total_pos_feedback_count,time=submission_time,text=review_text,"
    "title=review_title,skin_tone:item,item=product_id,product_name:item,brand_name:item",
    "Flipkart": "item=product_name,product_price:count,rating=Rate,title=Review,text=Summary",
    "Ulta": "title=Review_Title,text=Review_Text,Verified_Buyer:bool,time=Review_Date:ago,"
    "Review_Location:same,helpful_votes=Review_Upvotes,unhelpful_votes=Review_Downvotes,"
    "item=Product,Brand:same,Scrape_Date:old",
    "Datafiniti": "item=asins,id:item,name:item,dateAdded:old,time=reviews.date,"
    "reviews.dateSeen:old,reviews.doRecommend:bool,helpful_votes=reviews.numHelpful,"
    "rating=reviews.rating,text=reviews.text,title=reviews.title,user=reviews.username",
    "Clothing": "item=Clothing ID,Age:count,title=Title,text=Review Text,rating=Rating,"
    "Recommended IND:bit,helpful_votes=Positive Feedback Count,Division Name:item,Class Name:item",
    "Ice cream": "brand:same,item=key,user=author,time=date,rating=stars,title=title,"
    "helpful_votes=helpful_yes,unhelpful_votes=helpful_no,text=text,taste:rating,likes:title",
    "Glassdoor": "item=firm,time=date_review,job_title:title,rating=overall_rating,"
    "work_life_balance:rating,recommend:bool,title=headline,text=pros,text=cons",
    "Google Maps": "item=placeId,user=reviewerId,name:user,review_id=reviewId,text=text,"
    "publishAt:ago,time=publishedAtDate,helpful_votes=likesCount,rating=stars,rating:empty,"
    "totalScore:mean,reviewsCount:count,responseFromOwnerText:text,scrapedAt:old",
    "Airbnb": "item=listing_id,id:count,time=date,user=reviewer_id,reviewer_name:user,"
    "text=comments",
    "Rotten Tomatoes": "item=movie_title,user=critic_name,top_critic:bool,publisher_name:item,"
    "rating=review_score,time=review_date,text=review_content",
    "Theme parks": "review_id=Review_ID,rating=Rating,time=Year_Month,Reviewer_Location:same,"
    "text=Review_Text,item=Branch",
    "Beer": "item=beer/beerId,beer/name:item,beer/brewerId:item,review/aroma:rating,"
    "rating=review/overall,time=review/time,user=review/profileName,text=review/text",
    "Cars": "time=Review_Date,user=Author_Name,item=Vehicle_Title,title=Review_Title,text=Review,"
    "rating=Rating",
    "Unknown domain": "item=teaName,user=name,text=blurb,rating=STARRATING,time=POSTEDON,"
    "helpful_votes=No. of likes,unhelpful_votes=No. of dislikes",
    "Counts of reviews": "text=verified_reviews,feedback:bit,item=urlDrugName,"
    "product_reviews:count,user=consumer.displayName,consumer.numberOfReviews:count",
    "Phrases": "text=Body,helpful_votes=reaction:phrase,item=businessUnit.displayName",
    "Directions": "text=Comment,helpful_votes=Helpful (yes),unhelpful_votes=Helpful (no)",
    "Two families": "text=Comment,helpful_votes=Useful,Likes:count,Dislikes:count",
    "German": "item=Produkt,user=Kunde,rating=Sterne,title=Titel,text=Bewertung,time=Datum,"
    "helpful_votes=Hilfreich,unhelpful_votes=Nicht hilfreich",
    "Chinese": "item=商品名称,user=用户名,rating=评分,"
    "text=评论内容,time=评论时间,helpful_votes=点赞数",
}


def build_frame(header):
    """Return a frame for a header in the notation above, and the expected `attrs["columns"]`."""
    columns, names_by_role = {}, {}
    for cell in header.split(","):
        role, _, specification = cell.rpartition("=")
        name, _, generator = specification.rpartition(":")
        name, generator = (name, generator) if name else (specification, role)
        columns[name] = list(map(GENERATORS[generator], range(ROW_COUNT)))
        if role:
            names_by_role.setdefault(role, []).append(name)
    if "unhelpful_votes" in names_by_role:
        unhelpful_names = names_by_role.pop("unhelpful_votes")
        names_by_role["total_votes"] = names_by_role["helpful_votes"] + unhelpful_names
    return pd.DataFrame(columns), {role: " + ".join(n) for role, n in names_by_role.items()}


@pytest.mark.parametrize("site", HEADERS)
def test_roles_of_site_exports(read_content, site):
    frame, expected = build_frame(HEADERS[site])
    assert read_content(frame.to_csv(index=False)).attrs["columns"] == expected
    assert read_reviews(frame).attrs["columns"] == expected


def test_columns_without_a_role_are_listed():
    frame, _ = build_frame("text=Body,helpful_votes=Up,unhelpful_votes=Down,Language:same")
    reviews = read_reviews(frame)
    assert reviews.attrs["unused_columns"] == ["Language"]
    assert list(reviews) == ["text", "helpful_votes", "total_votes", "Down", "Language"]


def test_close_candidates_raise_until_one_is_chosen(read_content):
    content = "Review,Comments,Stars\nGood.,Thanks.,5\n"
    with pytest.raises(
        InputError, match=r"""'Review' or 'Comments'.*`columns={"text": "Review"}`"""
    ):
        read_content(content)
    reviews = read_content(content, columns={"text": "comments", "rating": None})
    assert reviews.to_dict("records") == [{"text": "Thanks.", "Review": "Good.", "Stars": 5}]


def test_equivalent_candidates_do_not_raise():
    frame, _ = build_frame("text=Body,item=product_id,item_id:item,time=date,timestamp:time")
    reviews = read_reviews(frame.assign(item_id=frame["item_id"].str.upper()))
    assert reviews["item"].nunique() == 2
    with pytest.raises(InputError, match="time could be 'date' or 'timestamp'"):
        read_reviews(frame.assign(timestamp="2019-01-01"))


@pytest.mark.parametrize(
    ("role", "column"),
    [
        ("item", "flavour:item"),
        ("item", "brand:item"),
        ("rating", "smileys:rating"),
        ("time", "order_date:time"),
        ("helpful_votes", "claps:helpful_votes"),
    ],
)
def test_an_unused_candidate_for_a_missing_role_is_named(role, column):
    frame, _ = build_frame(f"text=Body,{column}")
    name = frame.columns[-1]
    with pytest.warns(InputWarning, match=f"no recognized {role} column, but it could be '{name}'"):
        assert role not in read_reviews(frame)
    assert role in read_reviews(frame, columns={role: name})
    assert role not in read_reviews(frame, columns={role: None})


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no column of review text among 'Meinung', 'Sterne'"),
        ({"text": "Body"}, "no column 'Body'; it has 'Meinung'"),
        ({"body": "Meinung"}, "'body' is not a role"),
        ({"title": ["Meinung", "Sterne"]}, "only text can have several columns"),
    ],
)
def test_invalid_columns_are_named(read_content, columns, message):
    with pytest.raises(InputError, match=message):
        read_content("Meinung;Sterne\nGut;5\n", columns=columns)


def test_values_overrule_misleading_names(read_content):
    reviews = read_content("text,score,helpfulness,Time\na,0.61,1.0,10:30\nb,0.72,0.5,11:00\n")
    assert reviews.attrs["columns"] == {"text": "text"}
    assert "total_votes" not in read_content("text,likes,Total\na,3,$19.99\n")
    assert "total_votes" not in read_content("text,likes,total\na,3,1\nb,9,2\nc,5,1\n")
    assert "helpful_votes" not in read_content("text,helpful\na,true\nb,false\n")


def test_an_empty_text_column_does_not_hide_prose():
    frame, _ = build_frame("Comments:empty,story_told:text")
    assert read_reviews(frame).attrs["columns"] == {"text": "story_told"}
    with pytest.raises(InputError, match="no column of review text"):
        read_reviews(frame.assign(blurb=frame["story_told"]))


def test_several_text_columns_are_joined(read_content):
    content = "Good,Other,Notes\nQuiet,Heavy,x\n,Loud,y\nLight,No Negative,z\n,,w\n"
    reviews = read_content(content, columns={"text": ["Good", "Other"]})
    assert reviews["text"].tolist() == ["Quiet\nHeavy", "Loud", "Light", ""]
    assert reviews.attrs["columns"] == {"text": "Good + Other"}


def test_a_column_that_fills_late_gets_its_role(write_file, small_blocks):
    path = write_file("text,likes,product\n" + "a,,\n" * 200 + "b,4,kettle\n")
    for reviews in read_reviews(path), pd.concat(iter_reviews(path)):
        assert reviews.loc[200, ["item", "helpful_votes"]].tolist() == ["kettle", 4]


def test_files_with_the_same_columns_get_the_same_roles(write_file):
    write_file("text,reviewer_name,email\na,Ann,\n", "parts/1.csv")
    path = write_file("text,reviewer_name,email\nb,Ann,ann@example.com\n", "parts/2.csv")
    assert read_reviews(path.parent).attrs["columns"]["user"] == "email"


@pytest.mark.parametrize("header", ["review_id,helpful_votes", "id,Likes"])
def test_a_file_of_ids_and_votes_needs_no_text(write_file, header):
    path = write_file(f"{header}\nr1,3\nr2,0\n")
    with pytest.raises(InputError, match="no column of review text"):
        read_reviews(path)
    for reviews in read_reviews(path, require_text=False), *iter_reviews(path, require_text=False):
        assert reviews.to_dict("list") == {"review_id": ["r1", "r2"], "helpful_votes": [3, 0]}
