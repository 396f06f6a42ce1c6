"""Tokenisation, vocabularies and n-grams. One pass over the text serves every estimator."""

from helpful.text._scan import COUNTS
from helpful.text.terms import Terms
from helpful.text.tokens import Tokens, hash_strings, tokenize
from helpful.text.vocabulary import Vocabulary

__all__ = ["COUNTS", "Terms", "Tokens", "Vocabulary", "hash_strings", "tokenize"]
