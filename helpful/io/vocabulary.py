"""The words of column names by class, and the combinations of classes that denote each role."""

from typing import NamedTuple

# Singular, in lower case and without accents. A word may belong to several classes.
WORD_CLASSES = {
    "filler": "the of a an this that it for in to on at out my your our what do you did how many "
    "who s x y de da del la value label data attribute node field info meta metadata stat "
    "statistic metric im raw full plain main str string int numeric utc gmt iso unix epoch ms "
    "local unique public external internal reaction engagement unit",
    "verified": "verified",
    "flag": "is has was would will does",
    # Entities.
    "review": "review opinion testimonial critique avis bewertung rezension resena avaliacao "
    "recensione recensie отзыв 评论 评价 レビュー 리뷰",
    "comment": "comment commentaire kommentar comentario commento комментарии コメント",
    "feedback": "feedback",
    "recommendation": "recommendation",
    "user": "user reviewer author customer consumer member buyer profile guest shopper client "
    "contributor critic poster writer commenter rater player patient traveler traveller visitor "
    "student cust usr account autor auteur kunde benutzer nutzer usuario cliente "
    "utilisateur utente автор пользователь 用户 作者",
    "account": "user",
    "steam": "steam",
    "uid": "uid",
    "product": "item product prod produkt produit producto produto prodotto artikel товар 商品",
    "item": "listing game movie film book hotel restaurant place property drug medicine medication "
    "course attraction venue recipe beer wine album song podcast anime show series clothing "
    "vehicle car article offering gmap doctor professor extension plugin software tour",
    # An item only if the table names nothing more specific, such as the business's products.
    "business": "business company firm employer airline school park app application model",
    "site": "location store shop branch seller vendor page",
    "branch": "branch",
    "group": "brand category store shop variant variation department seller vendor",
    # Identifiers.
    "id": "id uuid guid uid identifier key",
    "code": "code handle slug number no nr ref reference nummer",
    "asin": "asin",
    "sku": "sku",
    "barcode": "isbn gtin upc ean mpn pid",
    "parent": "parent",
    "package": "package bundle",
    "name": "name nom nombre nome имя 名称 名",
    "nickname": "nickname nick alias login pseudo 昵称",
    "display": "display screen persona",
    "email": "email mail",
    "address": "address",
    "url": "url link uri href permalink",
    "by": "by",
    # Text.
    "text": "text body content verbatim texte texto testo tekst inhalt contenu текст 内容 本文",
    "message": "message msg remark quote snippet",
    "description": "description desc detail note experience post story",
    "title": "title headline titel titre titulo titolo заголовок 标题 タイトル",
    "summary": "summary subject heading header head caption tagline",
    "pros": "pro positive pos advantage like liked good plus vorteile достоинства",
    "cons": "con negative neg disadvantage dislike disliked bad minus nachteile недостатки",
    "best": "best most least about point",
    # Ratings.
    "rating": "rating rated bewertung calificacion puntuacion valoracion valutazione оценка "
    "реитинг 评分 評価 평점",
    "star": "star sterne etoile estrella estrela stelle bubble 星级",
    "score": "score",
    "grade": "rate grade note nota",
    "overall": "overall general global given",
    "recommend": "recommend recommended recommendation verdict",
    "sentiment": "sentiment polarity",
    "voted": "voted",
    "thumb": "thumb",
    "liked": "liked like positive",
    # Times.
    "time": "date time timestamp stamp datetime ts dt when "
    "datum fecha data zeit дата 时间 日期 日付",
    "at": "at",
    "period": "year month day",
    "created": "created create creation posted post submitted submit submission written reviewed",
    "reviewed": "reviewed",
    "published": "published publish publication pub added",
    "updated": "updated update modified modification edited edit last",
    "visit": "experience experienced visit visited stay stayed travel trip flown",
    "scraped": "scraped scrape scraping crawl crawled collected collection retrieved fetched "
    "extracted extraction downloaded exported export snapshot seen captured",
    # Votes.
    "helpful": "helpful useful hilfreich nutzlich utile util uteis полезно 有用 参考になった",
    "helpfulness": "helpfulness usefulness",
    "upvote": "upvote upvoted up",
    "like": "like liked kudo agree 点赞",
    "positive": "positive pos yes plus",
    "unhelpful": "unhelpful useless unuseful inutile",
    "downvote": "downvote downvoted down dislike disliked disagree",
    "negative": "negative neg no minus",
    "not": "not no non un nicht down negative",
    "vote": "vote voter voting stimmen voto 数",
    "count": "count cnt num number n nb nr amount qty counter anzahl 数",
    "total": "total tot all gesamt",
    "sum": "sum",
    "numerator": "numerator",
    "denominator": "denominator",
    "found": "found find marked received",
    "people": "people person reader",
    # Words that exclude every role: the column describes something else.
    "other": "reply replied response responded answer owner developer merchant admin management "
    "average avg mean median max min percent percentage pct ratio share weighted range rank "
    "length len word char funny cool award report reported flagged abuse inappropriate spam "
    "status state type kind source language lang locale country city region nationality "
    "zip postal latitude longitude price cost currency order purchase purchased transaction "
    "invoice delivery shipping release released birth join joined since registered start started "
    "end read expiry deleted moderated moderation version device platform os browser ip image "
    "img photo picture avatar video media tag badge level age gender size color colour style "
    "format hour playtime friend follower first file job role session campaign channel "
    "syndication incentivized predicted true blended topic question index row unnamed",
}


class Rule(NamedTuple):
    """A name matches if it has one word of each `required` class; `a|b` accepts either class."""

    score: int
    required: str
    optional: str = ""  # Classes of further words that do not change the meaning.


_ITEM = "product|item|business"
_KEY = "review product item id code"
_AUTHOR = "review comment user"
_TEXT = "user text review overall"
_RATING = "review user rating star score overall"
_TIME = "review time created published period"
_VOTES = "review vote count found people thumb feedback"
_UPVOTES = f"{_VOTES} positive upvote"

# A score of 50 or more can assign the role; a lower one only makes the column a suggestion.
ROLE_RULES = {
    "review_id": [Rule(100, "review id"), Rule(95, "recommendation id"), Rule(70, "comment id")],
    "user": [
        Rule(100, "user|steam id", f"{_AUTHOR} steam id code"),
        Rule(88, "user", _AUTHOR),
        Rule(84, "account name", _AUTHOR),
        Rule(80, "email", f"{_AUTHOR} address"),
        Rule(80, "uid"),
        Rule(78, "user code", _AUTHOR),
        Rule(75, "user name", _AUTHOR),
        Rule(75, "created|review|published by", f"{_AUTHOR} name"),
        Rule(71, "nickname", f"{_AUTHOR} name"),
        Rule(67, "display name|review|user", _AUTHOR),
        Rule(62, "user url", _AUTHOR),
        Rule(55, "name|by", "review"),
    ],
    "item": [
        Rule(104, "parent asin"),
        Rule(100, "product id", _KEY),
        Rule(96, "item id", f"{_KEY} steam"),
        Rule(93, "asin", _KEY),
        Rule(90, "sku", _KEY),
        Rule(90, "package name|id", _KEY),
        Rule(87, "product|item code", _KEY),
        Rule(84, "product", "review created"),
        Rule(81, "item", "review created"),
        Rule(78, "product name", "review display"),
        Rule(75, "product title", "review"),
        Rule(74, "item name", "review display"),
        Rule(71, "item title", "review"),
        Rule(73, "business id|code", f"{_KEY} steam"),
        Rule(70, "business", "review"),
        Rule(68, "barcode", _KEY),
        Rule(67, "business name|title", "review display"),
        Rule(64, f"{_ITEM} url", "review site"),
        Rule(66, "site id"),
        Rule(61, "site name"),
        Rule(61, "branch"),
        Rule(61, "unknown id"),
        Rule(58, "unknown name|title"),
        Rule(56, "id"),
        Rule(53, "name"),
        Rule(50, "url", "site"),
        Rule(40, "group|site", "name id product address"),
    ],
    "rating": [
        Rule(98, "overall rating|star|score", _RATING),
        Rule(95, "review rating|star|score", _RATING),
        Rule(90, "rating", _RATING),
        Rule(90, "star", f"{_RATING} count"),
        Rule(86, "user score", _RATING),
        Rule(84, "overall", "review"),
        Rule(76, "grade", _RATING),
        Rule(72, "score"),
        Rule(66, f"{_ITEM} rating|star|score", _RATING),
        Rule(62, "recommend", "flag review user product item business"),
        Rule(62, "voted upvote", "flag"),
        Rule(58, "thumb", "flag upvote downvote"),
        Rule(55, "liked|upvote", "flag review"),
        Rule(51, "sentiment|vote", "review"),
    ],
    "title": [
        Rule(100, "review title", "text user"),
        Rule(96, "review summary", "text user"),
        Rule(90, "title", "text"),
        Rule(85, "comment|feedback title"),
        Rule(80, "summary", "text comment"),
    ],
    "text": [
        Rule(100, "review text", _TEXT),
        Rule(96, "review comment|description|message", _TEXT),
        Rule(90, "text|review|comment", "user overall"),
        Rule(86, "text text"),
        Rule(86, "comment|feedback|message text", _TEXT),
        Rule(86, f"{_ITEM} review", _TEXT),
        Rule(80, "feedback|message", "user overall"),
        Rule(66, "description", "user text"),
    ],
    "pros": [Rule(80, "pros", f"{_TEXT} comment feedback best product")],
    "cons": [Rule(80, "cons", f"{_TEXT} comment feedback best product")],
    "time": [
        Rule(101, "review created", _TIME),
        Rule(98, "review|reviewed time", _TIME),
        Rule(92, "created time", _TIME),
        Rule(89, "created"),
        Rule(85, "time", "time"),
        Rule(81, "published time", _TIME),
        Rule(78, "published", "review"),
        Rule(77, "comment|feedback|rating time", _TIME),
        Rule(70, "at"),
        Rule(60, "updated", f"{_TIME} updated"),
        Rule(56, "visit", _TIME),
        Rule(53, "period period", _TIME),
        Rule(50, "period", "review created"),
    ],
    "scrape_time": [Rule(80, "scraped", f"{_TIME} updated")],
    "helpful_votes": [
        Rule(100, "helpful|helpfulness positive|numerator|upvote", f"{_UPVOTES} total"),
        Rule(95, "helpful", f"{_UPVOTES} like voted"),
        Rule(95, "user found|voted helpful", _UPVOTES),
        Rule(88, "total helpful", _UPVOTES),
        Rule(85, "upvote", f"{_UPVOTES} total voted comment"),
        Rule(85, "positive vote|feedback|count", f"{_UPVOTES} total"),
        Rule(81, "like", f"{_UPVOTES} total comment"),
        Rule(76, "helpfulness", _UPVOTES),
        Rule(72, "helpful|helpfulness score|rating", _VOTES),
        Rule(70, "vote sum"),
        Rule(62, "vote|thumb", "review count"),
        Rule(40, "total vote", _VOTES),
        Rule(40, "positive", "review"),
        Rule(40, "code helpful", _VOTES),  # `No. helpful` may count either direction.
    ],
    "total_votes": [
        Rule(100, "denominator", "helpful helpfulness"),
        Rule(95, "total vote|feedback", f"{_VOTES} helpful helpfulness"),
        Rule(85, "voted helpfulness|people|count|total", f"{_VOTES} total"),
        Rule(80, "total helpful|helpfulness", _VOTES),
        Rule(75, "vote", "review count helpfulness"),
        Rule(70, "feedback count"),
        Rule(65, "total", "count people"),
    ],
    "unhelpful_votes": [
        Rule(95, "unhelpful", f"{_VOTES} total user voted"),
        Rule(95, "not helpful|helpfulness", f"{_VOTES} total user voted"),
        Rule(85, "downvote", f"{_VOTES} total voted comment"),
        Rule(85, "negative vote|feedback|count", f"{_VOTES} total"),
    ],
}

# Classes that only qualify a role's name when they precede it, as in `shop_product`.
PREFIX_CLASSES = {"item": ("site", "url"), "text": ("verified",)}

_SITES = "amazon kindle google flipkart walmart etsy ebay tripadvisor yelp trustpilot facebook "
_SITES += "aliexpress apple steam airbnb sephora shopify verified anonymous deleted guest unknown"
_PERSONS = "user customer member shopper buyer reviewer guest purchaser"
# What sites write in place of an unknown author, in lower case.
PLACEHOLDER_AUTHORS = (
    *("anonymous", "anon", "anonym", "anonyme", "anónimo", "anônimo", "anonimo", "аноним"),
    *("匿名", "匿名用户", "unknown", "guest", "customer", "a customer", "[deleted]", "no name"),
    *("amazon kunde", "client d'amazon", "cliente amazon", "cliente de amazon"),
    *("ein google-nutzer", "un utilisateur de google", "un usuario de google"),
    *(
        f"{article}{site} {person}"
        for site in _SITES.split()
        for person in _PERSONS.split()
        for article in ("", "an " if site[0] in "aeiou" else "a ")
    ),
)
