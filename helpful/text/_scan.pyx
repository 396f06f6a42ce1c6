"""The single pass over the text: word ids and counts, from the buffers of Arrow strings."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove

from helpful.text._bits cimport (
    ONES, PAIR_ONES, count_leading_letters, count_low_zero_bytes, hash_bytes, keep_low_bytes, load8,
    prefetch, sum_bytes, update_hash,
)

import numpy as np

from helpful.text.characters import normalize_word

cdef enum:
    CODE_POINT_COUNT = 0x110000
    MAX_WORD_BYTES = 96  # Longer words are truncated.
    QUEUE_SIZE = 64

include "_markup.pxi"
include "_traits.pxi"

cdef struct Counts:
    int32_t characters, letters, capitals, digits, numbers, capitalised_words, all_caps_words, urls
    int32_t sentences, lines, paragraphs, symbols, punctuation, quotes, commas, brackets
    int32_t exclamations, questions, title_characters

cdef Counts zero_counts
COUNTS = tuple(
    "characters letters capitals digits numbers capitalised_words all_caps_words urls "
    "sentences lines paragraphs symbols punctuation quotes commas brackets "
    "exclamations questions title_characters".split()
)

cdef struct Slot:
    uint64_t hash
    uint32_t id

SLOT_DTYPE = np.dtype("u8,u4", align=True)

cdef struct Word:
    uint64_t hash
    int size
    bint is_composite
    uint64_t spelling[14]  # MAX_WORD_BYTES, and a character that crosses the limit.


cdef inline bint is_abbreviation(const Word* word) noexcept nogil:
    """Whether a full stop after this word does not end the sentence."""
    cdef uint64_t letters = keep_low_bytes(word.spelling[0], min(word.size, 4))
    # A single letter, or mr, mrs, ms, dr, st or vs.
    return (word.size == 1 and is_letter(letters)) or letters in (
        0x726D, 0x73726D, 0x736D, 0x7264, 0x7473, 0x7376
    )


cdef resize_array(old, int64_t size):
    new = np.empty(size, old.dtype)
    new[:len(old)] = old
    return new


@cython.final
cdef class Scanner:
    """Converts texts to word ids, which it assigns in order of first occurrence."""

    cdef Slot[::1] slots
    cdef int shift
    cdef int64_t slot_count, word_count, size
    cdef uint64_t[::1] hashes
    cdef int64_t[::1] starts
    cdef uint8_t[::1] spellings
    cdef uint32_t[::1] ids
    # Words are queued while their hash slots are prefetched.
    cdef Word queue[QUEUE_SIZE]
    cdef int64_t resolved_count
    cdef const uint8_t* buffer_end  # The end of the buffer that holds the text being read.

    def __init__(self, int64_t capacity):
        self.ids = np.empty(capacity + 1, np.uint32)  # No word takes less than a byte.
        self.hashes = np.empty(0, np.uint64)
        self.starts = np.zeros(1, np.int64)
        self.spellings = np.empty(1024, np.uint8)
        self.grow_table(9)

    cdef int grow_table(self, int bits) except -1 with gil:
        cdef Slot[::1] old = self.slots if self.slot_count else None
        cdef Slot[::1] new = np.zeros(1 << bits, SLOT_DTYPE)
        cdef int64_t index
        self.hashes = resize_array(self.hashes.base, 1 << bits - 1)
        self.starts = resize_array(self.starts.base, (1 << bits - 1) + 1)
        self.slots, self.shift = new, 64 - bits
        if self.slot_count:
            with nogil:
                for index in range(old.shape[0]):
                    if old[index].hash:
                        self.find_slot(old[index].hash)[0] = old[index]
        return 0

    cdef inline Slot* find_slot(self, uint64_t hash) noexcept nogil:
        cdef uint64_t index = hash >> self.shift
        while self.slots[index].hash != hash and self.slots[index].hash:
            index = (index + 1) & (self.slots.shape[0] - 1)
        return &self.slots[index]

    cdef int64_t get_normalized_id(
        self, uint64_t hash, const uint8_t* word, int size
    ) except -2 with gil:
        """Return the id of the word's normalised form, or -1 if it is already normalised."""
        spelling = normalize_word(word[:size].decode()).encode()
        cdef uint64_t normalized_hash = hash_bytes(spelling, len(spelling))
        return -1 if normalized_hash == hash else self.get_id(
            normalized_hash, spelling, len(spelling), False
        )

    cdef int grow_spellings(self, int64_t size) except -1 with gil:
        self.spellings = resize_array(self.spellings.base, 2 * size)
        return 0

    cdef int64_t insert_word(
        self, uint64_t hash, const uint8_t* word, int size, bint is_composite
    ) except -1 nogil:
        """Insert a new spelling in the hash table, and return its id."""
        cdef int64_t id = self.get_normalized_id(hash, word, size) if is_composite else -1
        if self.slot_count == self.hashes.shape[0]:
            self.grow_table(65 - self.shift)
        if id < 0:
            id = self.word_count
            self.word_count += 1
            self.hashes[id] = hash
            self.starts[id + 1] = self.starts[id] + size
            if self.starts[id + 1] > self.spellings.shape[0]:
                self.grow_spellings(self.starts[id + 1])
            memcpy(&self.spellings[self.starts[id]], word, size)
        self.find_slot(hash)[0] = Slot(hash, id)
        self.slot_count += 1
        return id

    cdef inline int64_t get_id(
        self, uint64_t hash, const uint8_t* word, int size, bint is_composite
    ) except -1 nogil:
        cdef Slot* slot = self.find_slot(hash)
        return slot.id if slot.hash else self.insert_word(hash, word, size, is_composite)

    cdef int flush_queue(self) except -1 nogil:
        cdef Word* word
        cdef int64_t index
        for index in range(self.resolved_count, self.size):
            word = &self.queue[index & QUEUE_SIZE - 1]
            self.ids[index] = self.get_id(
                word.hash, <uint8_t*>word.spelling, word.size, word.is_composite
            )
        self.resolved_count = self.size
        return 0

    cdef inline Word* enqueue(self, uint64_t hash, int size, bint is_composite) except NULL nogil:
        """Append a word to the review, and return the queue entry for its spelling."""
        if self.size - self.resolved_count == QUEUE_SIZE:
            self.flush_queue()
        cdef Word* word = &self.queue[self.size & QUEUE_SIZE - 1]
        word.hash, word.size, word.is_composite = hash, size, is_composite
        prefetch(&self.slots[hash >> self.shift])
        self.size += 1
        return word

    cdef inline int emit_word(
        self, const uint8_t* word, int size, bint is_composite
    ) except -1 nogil:
        memcpy(self.enqueue(hash_bytes(word, size), size, is_composite).spelling, word, size)
        return 0

    cdef inline const uint8_t* scan_ascii_words(
        self, const uint8_t* cursor, const uint8_t* end, Counts* counts
    ) except NULL nogil:
        """Read words of under 16 ASCII letters and the space after each, eight bytes at a time."""
        cdef uint64_t word[2]
        cdef uint64_t first, second, capitals, hash
        cdef int size, upper, following
        cdef const uint8_t* start = cursor
        word[1] = 0
        cursor += cursor < end and cursor[0] == c" "
        while self.buffer_end - cursor > 16:
            first = load8(cursor)
            size = min(count_leading_letters(first), end - cursor)
            if size < 8:
                word[0] = keep_low_bytes(first | 0x20 * ONES, size)
                capitals = keep_low_bytes(~first >> 5 & ONES, size)
                hash = update_hash(0, word[0] | <uint64_t>size << 56)
            else:
                second = load8(cursor + 8)
                size = min(8 + count_leading_letters(second), end - cursor)
                word[0] = first | 0x20 * ONES
                word[1] = keep_low_bytes(second | 0x20 * ONES, size & 7)
                capitals = (~first >> 5 & ONES) + keep_low_bytes(~second >> 5 & ONES, size & 7)
                hash = update_hash(update_hash(0, word[0]), word[1] | <uint64_t>(size & 7) << 56)
            following = cursor[size] if cursor + size < end else 0
            if (
                not size & 15
                or (following != c" " and (CONTINUES_WORD[following] or starts_url(cursor, end)))
            ):
                break
            memcpy(self.enqueue(hash, size, False).spelling, word, 16)
            upper = sum_bytes(capitals)
            counts.letters += size
            counts.capitals += upper
            counts.capitalised_words += not first & 0x20
            counts.all_caps_words += (upper == size) & (size > 1)
            cursor += size
            if following != c" ":
                break
            cursor += 1
        counts.characters += cursor - start
        return cursor

    cdef const uint8_t* scan_two_byte_words(
        self, const uint8_t* cursor, const uint8_t* end, Counts* counts
    ) except NULL nogil:
        """Read words of two-byte letters, as in Cyrillic, Greek, Arabic and Hebrew."""
        cdef uint64_t word[12]  # LONGEST bytes.
        cdef uint64_t raw, code, letters, mask, hash
        cdef int size, chunk_size, capitals, following, shift
        while self.buffer_end - cursor > MAX_WORD_BYTES:
            size = capitals = hash = 0
            chunk_size = 8
            while chunk_size == 8 and size < MAX_WORD_BYTES:
                raw, letters = load8(cursor + size), 0
                for shift in range(0, 64, 16):
                    code = (raw >> shift & 31) << 6 | raw >> shift + 8 & 63
                    letters |= <uint64_t>TWO_BYTE_LETTERS[code] << shift
                # The length comes from the lead bytes alone, which shortens the dependency chain.
                chunk_size = min(
                    count_low_zero_bytes(raw & 0xE0 * PAIR_ONES ^ 0xC0 * PAIR_ONES),
                    end - cursor - size
                )
                mask = ~(~<uint64_t>0 << 4 * chunk_size << 4 * chunk_size)
                if ~letters & mask & 0x80 * PAIR_ONES:
                    return cursor
                letters &= mask
                capitals += sum_bytes(letters >> 14 & PAIR_ONES)
                word[size >> 3] = letters = letters & ~(PAIR_ONES << 14)
                hash = update_hash(hash, letters | <uint64_t>(chunk_size & 7) << 56)
                size += chunk_size
            following = cursor[size] if cursor + size < end else 0
            if not size or chunk_size == 8 or CONTINUES_WORD[following] or is_letter(following):
                break
            memcpy(self.enqueue(hash, size, False).spelling, word, MAX_WORD_BYTES)
            counts.characters += (size >> 1) + (following == c" ")
            counts.letters += size >> 1
            counts.capitals += capitals
            code = (cursor[0] & 31) << 6 | cursor[1] & 63
            counts.capitalised_words += TWO_BYTE_LETTERS[code] >> 14 & 1
            counts.all_caps_words += (2 * capitals == size) & (size > 2)
            cursor += size + (following == c" ")
        return cursor

    cdef const uint8_t* scan_word(
        self, const uint8_t* cursor, const uint8_t* end, Counts* counts
    ) except NULL nogil:
        """Read any word or number of a script with spaces."""
        cdef uint8_t word[MAX_WORD_BYTES + 4]
        cdef Character character = read_character(cursor, end)
        cdef uint32_t traits = get_traits(character.code), trait_union = 0
        cdef int size = 0, letters = 0, capitals = 0, kind, last = 0, following
        counts.capitalised_words += traits & CAPITAL != 0
        while True:
            kind = traits & KIND_MASK
            if kind == LETTER and size < MAX_WORD_BYTES:  # The common case, with no further tests.
                size += write_utf8(traits >> 8, word + size)
                letters += 1
                capitals += traits & CAPITAL != 0
                cursor += character.size
                trait_union, last = trait_union | traits, LETTER
                character = read_character(cursor, end)
                traits = get_traits(character.code)
                continue
            if kind > MARK and kind != INVISIBLE:
                if kind != APOSTROPHE and (last != DIGIT or character.code not in (c".", c",")):
                    break
                following = get_traits(
                    read_character(cursor + character.size, end).code
                ) & KIND_MASK
                if following != (LETTER if kind == APOSTROPHE else DIGIT):
                    break
                traits = (c"'" if kind == APOSTROPHE else character.code) << 8
            if kind != INVISIBLE:
                if size < MAX_WORD_BYTES:
                    size += write_utf8(traits >> 8, word + size)
                letters += kind == LETTER
                capitals += traits & CAPITAL != 0
                counts.digits += kind == DIGIT
                counts.characters += kind != LETTER
                trait_union |= traits
                last = kind
            cursor += character.size
            character = read_character(cursor, end)
            traits = get_traits(character.code)
        counts.characters += letters
        counts.letters += letters
        counts.capitals += capitals
        counts.numbers += not letters
        counts.all_caps_words += capitals == letters > 1
        self.emit_word(word, size, trait_union & COMPOSITE)
        return cursor

    cdef const uint8_t* scan_bigrams(
        self, const uint8_t* cursor, const uint8_t* end, Counts* counts
    ) except NULL nogil:
        """Read a run of a script without spaces, as overlapping pairs of letters."""
        cdef uint8_t bigram[MAX_WORD_BYTES + 8]
        cdef Character character
        cdef uint32_t traits, kind, trait_union = 0, last_traits = 0
        cdef int size = 0, split = 0, letters = 0
        while True:
            character = read_character(cursor, end)
            traits = get_traits(character.code)
            kind = traits & KIND_MASK
            if kind == UNSPACED:
                if letters > 1:
                    self.emit_word(bigram, size, (trait_union | last_traits) & COMPOSITE)
                    memmove(bigram, bigram + split, MAX_WORD_BYTES // 2)
                    size -= split
                split, trait_union, last_traits = size, last_traits, 0
                letters += 1
            elif kind != MARK and kind != INVISIBLE:
                break
            if kind != INVISIBLE:
                if size - split <= MAX_WORD_BYTES // 2 - 4:
                    size += write_utf8(traits >> 8, bigram + size)
                last_traits |= traits
                counts.characters += 1
            cursor += character.size
        counts.letters += letters
        self.emit_word(bigram, size, (trait_union | last_traits) & COMPOSITE)
        return cursor

    cdef const uint8_t* scan_url(
        self, const uint8_t* cursor, const uint8_t* end, Counts* counts
    ) except NULL nogil:
        """Read a URL as the single word `url`."""
        cdef const uint8_t* start = cursor
        while cursor < end and c" " < cursor[0] < 0x7F and cursor[0] not in b'<>"':
            cursor += 1
        while (cursor - 1)[0] in b".,!?)":
            cursor -= 1
        counts.characters += cursor - start
        counts.urls += 1
        self.emit_word(<const uint8_t*>b"url", 3, False)
        return cursor

    cdef int scan_text(
        self, const uint8_t* cursor, const uint8_t* end, Counts* counts
    ) except -1 nogil:
        cdef Character character
        cdef uint32_t kind
        # The token count at the start of the current sentence, line and paragraph.
        cdef int64_t sentence = self.size, line = self.size, paragraph = self.size
        while True:
            cursor = self.scan_ascii_words(cursor, end, counts)
            if cursor < end and cursor[0] > 127:
                cursor = self.scan_two_byte_words(cursor, end, counts)
            character = read_character(cursor, end)
            kind = get_traits(character.code) & KIND_MASK if cursor < end else PARAGRAPH
            if kind <= DIGIT:
                if starts_url(cursor, end):
                    cursor = self.scan_url(cursor, end, counts)
                else:
                    cursor = self.scan_word(cursor, end, counts)
                continue
            if kind == UNSPACED:
                cursor = self.scan_bigrams(cursor, end, counts)
                continue
            if kind == LINE and line == self.size:
                kind = PARAGRAPH
            if kind == LINE or kind == PARAGRAPH:
                counts.lines += line < self.size
                line = self.size
            if kind == PARAGRAPH:
                counts.paragraphs += paragraph < self.size
                paragraph = self.size
            if sentence < self.size and (kind >= STOP or kind == PARAGRAPH):
                if (
                    character.code != c"." or not is_abbreviation(
                        &self.queue[self.size - 1 & QUEUE_SIZE - 1]
                    )
                ):
                    counts.sentences += 1
                    sentence = self.size
            if cursor >= end:
                return 0
            counts.characters += kind != INVISIBLE
            counts.symbols += kind == SYMBOL
            counts.punctuation += kind >= PUNCTUATION
            counts.quotes += kind == QUOTE
            counts.commas += kind == COMMA
            counts.brackets += kind == BRACKET
            counts.exclamations += kind == EXCLAMATION
            counts.questions += kind == QUESTION
            cursor += character.size

    def scan(
        self,
        const uint8_t[::1] text,
        const int64_t[::1] text_offsets,
        const uint8_t[::1] title,
        const int64_t[::1] title_offsets,
    ):
        """Return the ids, offsets, title lengths and counts of reviews."""
        cdef int64_t row, row_count = text_offsets.shape[0] - 1
        cdef int64_t[::1] offsets = np.zeros(row_count + 1, np.int64)
        cdef int32_t[::1] title_lengths = np.empty(row_count, np.int32)
        cdef int32_t[:, ::1] table = np.empty((row_count, len(COUNTS)), np.int32)
        cdef Counts counts, title_counts
        with nogil:
            for row in range(row_count):
                counts = title_counts = zero_counts
                self.buffer_end = &title[0] + title.shape[0]
                self.scan_text(
                    &title[title_offsets[row]], &title[title_offsets[row + 1]], &title_counts
                )
                title_lengths[row] = self.size - offsets[row]
                self.buffer_end = &text[0] + text.shape[0]
                self.scan_text(&text[text_offsets[row]], &text[text_offsets[row + 1]], &counts)
                offsets[row + 1] = self.size
                counts.title_characters = title_counts.characters
                memcpy(&table[row, 0], &counts, sizeof(Counts))
            self.flush_queue()
        return self.ids.base[:self.size], offsets.base, title_lengths.base, table.base

    def get_words(self):
        """Return the bytes, offsets and hashes of the distinct words."""
        starts = self.starts.base[:self.word_count + 1].copy()
        spellings = self.spellings.base[:starts[self.word_count]].copy()
        return spellings, starts, self.hashes.base[:self.word_count].copy()


def hash_byte_strings(const uint8_t[::1] data, const int64_t[::1] offsets):
    """Return the hash of each string; that of an empty one is 0."""
    cdef uint64_t[::1] hashes = np.empty(offsets.shape[0] - 1, np.uint64)
    cdef int64_t row
    with nogil:
        for row in range(hashes.shape[0]):
            hashes[row] = hash_bytes(&data[offsets[row]], offsets[row + 1] - offsets[row])
    return hashes.base
