"""Recognise the reviews that a context holds, after an edit or in another export."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from helpful.corpus.encoding import Corpus
from helpful.corpus.identity import (
    check_unconfirmed_edits,
    compute_version_keys,
    is_distinctive,
    is_identified_by_content,
    is_same_day,
)
from helpful.corpus.table import Table, fill_missing_dates
from helpful.errors import InputError
from helpful.runtime.hashing import combine_hashes, find_indices
from helpful.text import Tokens

_SECONDS_PER_DAY = 86_400
_TIME_ZONE_STEP_SECONDS = 900


class _HashIndex:
    """Finds all the rows that have any of some hashes."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._hashes, self._order = hashes, np.argsort(hashes)

    def find_rows(self, queries: np.ndarray) -> np.ndarray:
        """Return the sorted indices of the rows whose hash is in `queries`."""
        queries = np.sort(pd.unique(queries))
        starts = self._hashes.searchsorted(queries, "left", self._order)
        sizes = self._hashes.searchsorted(queries, "right", self._order) - starts
        positions = np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        return np.sort(self._order[positions])


class _Pairs:
    """Rows, each compared with one stored row: its candidate match."""

    def __init__(self, rows: Table, stored: Table, is_found: np.ndarray) -> None:
        self.rows, self.stored, self.is_found = rows, stored, is_found
        # A row from format 1 has no `text_hash`, and its length is the best evidence.
        self.is_same_text = np.where(
            stored.text_hash == 0, stored.length == rows.length, stored.text_hash == rows.text_hash
        )
        self.is_same_time = stored.time == rows.time
        self.is_same_day = is_same_day(stored.time, rows.time, rows.text_hash)
        self.is_undated = np.isnan(stored.time) | np.isnan(rows.time)
        self.is_same_rating = np.nan_to_num(stored.rating) == np.nan_to_num(rows.rating)
        has_users = (stored.user != 0) & (rows.user != 0)
        self.is_same_user = has_users & (stored.user == rows.user)
        self.is_other_user = has_users & (stored.user != rows.user)


class _Search:
    """The matches of `rows` in `context`. Each rule sees the rows that no earlier rule matched."""

    def __init__(self, context: Table, rows: Table) -> None:
        self.context, self.rows = context, rows
        indices = find_indices(context.key, rows.key)
        self.is_key_taken = indices >= 0
        is_confirmed = (
            (rows.review_id == 0)
            | (context.text_hash[indices] == rows.text_hash)
            | (context.time[indices] == rows.time)
        )
        self.indices = np.where(is_confirmed, indices, -1)

    def apply_rule(
        self,
        candidates: np.ndarray,
        hash_fields: Callable[[Table], np.ndarray],
        accept: Callable[[_Pairs], np.ndarray],
    ) -> tuple[_Pairs, np.ndarray] | None:
        """Pair each unmatched row with the nearest in time of `candidates` that has its hash.

        Record the pairs that `accept` selects. Return all pairs and that mask, if there are any.
        """
        pending = np.flatnonzero(self.indices < 0)
        if not (len(pending) and len(candidates)):
            return None
        rows, stored = self.rows.take(pending), self.context.take(candidates)
        nearest = _find_nearest(hash_fields(stored), stored.time, hash_fields(rows), rows.time)
        pairs = _Pairs(rows, stored.take(nearest), nearest >= 0)
        is_accepted = pairs.is_found & accept(pairs)
        matched_rows, positions = pending[is_accepted], nearest[is_accepted]
        self.indices[matched_rows] = candidates[positions]
        return pairs, is_accepted


class ReviewMatcher:
    """Finds reviews in a context. docs/production.md lists the rules."""

    def __init__(self, context: Table) -> None:
        self._context = context

    def recognise(self, corpus: Corpus, is_update: bool = False) -> Corpus:
        """Return `corpus` with each known review under its stored key, id and fold.

        A row's result is independent of the other rows, unless `is_update` is true. Then the rows
        together show whether ids restart, and two reviews never replace the same stored row.
        """
        context, rows = self._context, corpus.table
        search = _Search(context, rows)
        key, duplicate_key = rows.key, rows.duplicate_key
        if (search.indices < 0).any():
            if self._has_format_1_rows:
                duplicate_key = _compute_format_1_duplicate_keys(corpus, is_update)
                search.rows = replace(rows, duplicate_key=duplicate_key)
            ids_restart = self._match_ids(search, is_update)
            self._match_content(search, ids_restart, is_update)
            duplicate_key = self._join_stored_copies(search)
            if search.is_key_taken.any():
                key = np.where(search.is_key_taken, compute_version_keys(rows), key)
        indices, is_known = search.indices, search.indices >= 0
        inherits_id = is_known & (rows.review_id == 0)
        table = replace(
            rows,
            key=np.where(is_known, context.key[indices], key),
            duplicate_key=np.where(is_known, context.duplicate_key[indices], duplicate_key),
            review_id=np.where(inherits_id, context.review_id[indices], rows.review_id),
        )
        return replace(corpus, table=table)

    def find_by_id(
        self, review_id: np.ndarray, item: np.ndarray, user: np.ndarray, time: np.ndarray
    ) -> np.ndarray:
        """Return the index of the stored review with each `review_id`, or -1.

        `item` and `user`, where they are not 0, must agree too; `time` only breaks ties. Raise
        `InputError` if several reviews remain.
        """
        candidates = self._id_index.find_rows(review_id[review_id != 0])
        stored, stored_ids = self._context.take(candidates), self._ids[candidates]
        has_item, has_user = (item != 0) & stored.item.any(), (user != 0) & stored.user.any()
        indices = np.full(len(review_id), -1)
        for uses_item, uses_user in np.ndindex(2, 2):
            rows = np.flatnonzero((has_item == uses_item) & (has_user == uses_user))
            hashes = combine_hashes(stored_ids, stored.item * uses_item, stored.user * uses_user)
            queries = combine_hashes(review_id, item * uses_item, user * uses_user)[rows]
            nearest = _find_nearest(hashes, stored.time, queries, time[rows])
            rows, nearest = rows[nearest >= 0], nearest[nearest >= 0]
            is_shared = pd.Series(hashes).duplicated(keep=False).to_numpy()
            is_tied = pd.DataFrame({"hash": hashes, "time": stored.time}).duplicated(keep=False)
            is_resolved = (stored.time[nearest] == time[rows]) & ~is_tied.to_numpy()[nearest]
            if (is_ambiguous := is_shared[nearest] & ~is_resolved).any():
                first = is_ambiguous.argmax()
                index = int(nearest[first])
                has_same_id: np.ndarray = hashes == hashes[index]
                items = stored.item[has_same_id]
                raise InputError(
                    f"the review_id in row {rows[first] + 1:,} belongs to {len(items):,} reviews; "
                    f"give its {'item' if len(set(items)) > 1 else 'user or time'} as well"
                )
            indices[rows] = candidates[nearest]
        return indices

    def _match_ids(self, search: _Search, is_update: bool) -> bool:
        """Match by `review_id`. Return whether an update shows that ids restart."""
        review_ids = search.rows.review_id[search.indices < 0]
        if not review_ids.any():
            return False
        candidates = self._id_index.find_rows(review_ids[review_ids != 0])

        def hash_id(table: Table, *names: str) -> np.ndarray:
            return combine_hashes(_get_ids(table), *(getattr(table, name) for name in names))

        def is_unedited(pairs: _Pairs) -> np.ndarray:
            is_confirmed = pairs.is_same_user | pairs.is_same_day | pairs.is_undated
            is_confirmed |= is_distinctive(pairs.rows.text_hash)
            # Another name at the same time is a renamed account.
            return np.where(pairs.is_other_user, pairs.is_same_time, is_confirmed)

        def has_same_date(pairs: _Pairs) -> np.ndarray:
            is_shifted = pairs.is_same_text & pairs.is_same_day
            return ~pairs.is_other_user & (pairs.is_same_time | pairs.is_undated | is_shifted)

        def is_redated_edit(pairs: _Pairs) -> np.ndarray:
            return pairs.is_same_user & (pairs.is_same_day | (not ids_restart))

        def lacks_item(pairs: _Pairs) -> np.ndarray:
            has_one_item = (pairs.rows.item == 0) != (pairs.stored.item == 0)
            return has_one_item & ~pairs.is_other_user & (pairs.is_same_text | pairs.is_same_time)

        search.apply_rule(candidates, lambda t: hash_id(t, "item", "text_hash"), is_unedited)
        result = search.apply_rule(candidates, lambda t: hash_id(t, "item"), has_same_date)
        ids_restart = False
        if is_update and result:
            pairs, is_accepted = result
            is_changed = pairs.is_found & ~pairs.is_same_text
            is_unconfirmed = is_changed & is_accepted & pairs.is_undated & ~pairs.is_same_user
            check_unconfirmed_edits(int(is_unconfirmed.sum()), len(search.rows))
            ids_restart = bool((is_changed & pairs.is_other_user).any())
        search.apply_rule(candidates, lambda t: hash_id(t, "item", "user"), is_redated_edit)
        search.apply_rule(candidates, hash_id, lacks_item)
        return ids_restart

    def _match_content(self, search: _Search, ids_restart: bool, is_update: bool) -> None:
        """Match by author, item, words and day, unless both sides have ids that differ."""
        rows, earlier_indices = search.rows, search.indices.copy()
        is_pending = earlier_indices < 0

        def is_reexport(pairs: _Pairs) -> np.ndarray:
            has_two_ids = (pairs.rows.review_id != 0) & (pairs.stored.review_id != 0)
            seconds = np.nan_to_num(pairs.rows.time - pairs.stored.time) * _SECONDS_PER_DAY
            is_zone_shift = seconds.round() % _TIME_ZONE_STEP_SECONDS == 0
            is_certain = is_identified_by_content(pairs.rows) | is_zone_shift & pairs.is_same_rating
            return pairs.is_same_day & is_certain & (~has_two_ids | ids_restart)

        def is_format_1_reexport(pairs: _Pairs) -> np.ndarray:
            is_same_text = pairs.rows.duplicate_key == pairs.stored.duplicate_key
            is_similar = pairs.is_same_user & pairs.is_same_rating
            is_similar &= (pairs.rows.item != 0) | pairs.is_same_time
            return is_reexport(pairs) & (is_same_text | is_similar)

        candidates = self._text_index.find_rows(rows.text_hash[is_pending])
        search.apply_rule(
            candidates, lambda t: combine_hashes(t.user, t.item, t.text_hash), is_reexport
        )
        if self._has_format_1_rows:
            candidates = self._format_1_index.find_rows(_hash_outline(rows)[is_pending])
            candidates = candidates[self._context.text_hash[candidates] == 0]
            for hash_fields in (lambda t: combine_hashes(t.duplicate_key, t.item), _hash_outline):
                search.apply_rule(candidates, hash_fields, is_format_1_reexport)
        matched = np.flatnonzero(is_pending & (search.indices >= 0))
        if is_update and len(matched):
            # A stored row goes to its first claim; a row that may be another review is then new.
            claims = np.concatenate([np.flatnonzero(~is_pending), matched])
            first_keys = pd.Series(rows.key[claims]).groupby(search.indices[claims])
            is_contested = first_keys.transform("first").to_numpy() != rows.key[claims]
            may_be_other = (rows.review_id != 0) | ~is_identified_by_content(rows)
            search.indices[claims[is_contested & (may_be_other & is_pending)[claims]]] = -1

    def _join_stored_copies(self, search: _Search) -> np.ndarray:
        """Return the rows' `duplicate_key`; for a copy of a stored text, that of the stored row."""
        rows, duplicate_key = search.rows, search.rows.duplicate_key.copy()
        pending = np.flatnonzero((search.indices < 0) & is_distinctive(rows.text_hash))
        stored = self._text_index.find_rows(rows.text_hash[pending])
        order = self._context.text_hash[stored].argsort(kind="stable")
        stored = stored[order]
        indices = find_indices(self._context.text_hash[stored], rows.text_hash[pending])
        is_copy = indices >= 0
        copies, positions = pending[is_copy], indices[is_copy]
        originals = stored[positions]
        duplicate_key[copies] = self._context.duplicate_key[originals]
        return duplicate_key

    @cached_property
    def _ids(self) -> np.ndarray:
        return _get_ids(self._context) if self._has_format_1_rows else self._context.review_id

    @cached_property
    def _id_index(self) -> _HashIndex:
        return _HashIndex(self._ids)

    @cached_property
    def _text_index(self) -> _HashIndex:
        return _HashIndex(self._context.text_hash)

    @cached_property
    def _format_1_index(self) -> _HashIndex:
        return _HashIndex(_hash_outline(self._context))

    @cached_property
    def _has_format_1_rows(self) -> bool:
        return not self._context.text_hash.all()


def _get_ids(table: Table) -> np.ndarray:
    """Return `review_id`. In a row from format 1, the key is the id's hash if it had an id."""
    return np.where(table.text_hash == 0, table.key, table.review_id)


def _hash_outline(table: Table) -> np.ndarray:
    """Hash the fields of a row from format 1 that a change of white space leaves equal."""
    return combine_hashes(table.user, table.item, table.length)


def _compute_format_1_duplicate_keys(corpus: Corpus, is_update: bool) -> np.ndarray:
    """Return format 1's `duplicate_key`, on which its folds and anonymous authors depend."""
    rows, digests = corpus.table, corpus.map_rows(_get_nonempty_digests)
    key = np.where(rows.review_id != 0, rows.review_id, rows.key)
    duplicate_key = np.where(digests != 0, combine_hashes(rows.user, digests), combine_hashes(key))
    if is_update:
        copies = np.flatnonzero(is_distinctive(rows.text_hash))
        groups = pd.Series(duplicate_key[copies]).groupby(rows.text_hash[copies])
        duplicate_key[copies] = groups.transform("first")
    return duplicate_key


def _get_nonempty_digests(tokens: Tokens) -> np.ndarray:
    return tokens.digest * (np.diff(tokens.offsets) > tokens.title_lengths)


def _find_nearest(
    hashes: np.ndarray, time: np.ndarray, query_hashes: np.ndarray, query_time: np.ndarray
) -> np.ndarray:
    """Return, for each query, the index of the row with its hash that is nearest in time, or -1."""
    if not len(hashes):
        return np.full(len(query_hashes), -1)
    all_hashes = np.concatenate([hashes, query_hashes])
    all_times = fill_missing_dates(np.concatenate([time, query_time]))
    order = np.lexsort((all_times, all_hashes))
    is_stored = order < len(hashes)
    stored, queries, ranks = order[is_stored], order[~is_stored], is_stored.cumsum()[~is_stored]
    neighbours = stored[np.clip([ranks - 1, ranks], 0, len(stored) - 1)]
    distances = np.abs(all_times[neighbours] - all_times[queries])
    distances[all_hashes[neighbours] != all_hashes[queries]] = np.inf
    nearest = np.where(distances[0] <= distances[1], *neighbours)
    indices = np.empty(len(queries), np.intp)
    indices[queries - len(hashes)] = np.where(np.isinf(distances.min(axis=0)), -1, nearest)
    return indices
