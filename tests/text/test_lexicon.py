from hashlib import sha256

from helpful.text import lexicon, tokenize


def test_textblob_word_lists_are_unchanged():
    """Saved models read features that derive from these lists, so a change alters their scores."""
    hashes, entries = lexicon._load_lexicon()
    digest = sha256(hashes.tobytes() + entries.tobytes()).hexdigest()
    assert digest == "a9466f0e47f09284930dd76a27130b4705ab82370a2d5357b6787e5a4ab0b67a"


def test_roles_depend_on_context_and_negation_reverses_polarity():
    ((_, sums),) = lexicon.iter_word_profiles(tokenize(["good", "not good", "the run", "they run"]))
    assert sums["polarity"][0] > 0
    assert sums["polarity"][1] == -0.5 * sums["polarity"][0]
    assert sums["noun"][2:].tolist() == [1, 0]
    assert sums["verb"][2:].tolist() == [0, 1]
