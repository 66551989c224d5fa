// HPACK's Huffman code: RFC 7541, section 5.2.
#pragma once

#include "tables.h"
#include "text.h"

#define HUFFMAN_LENGTH_MAX 30
#define CACHE_LINE 64

// huffman_long decodes a code of more than 8 bits, as length << 8 | symbol. It gives 0 for EOS.
GLOBAL u32 huffman_long(u32 window)
{
	for (u32 length = 9; length <= HUFFMAN_LENGTH_MAX; length++) {
		u32 rank = (window >> (32 - length)) - huffman_first_code[length];

		if (rank < huffman_counts[length])
			return length << 8 |
			       huffman_symbols[masked(huffman_first_rank[length] + rank, 0xff)];
	}
	return 0;
}

// huffman_decode gives the length of the decoded text, or more than TEXT_MAX if it is too long.
// It stops at bits that are no whole code, so it also decodes the start of a string.
GLOBAL u32 huffman_decode(struct text *to, struct text *from, u32 start, u32 end)
{
	u32 bit = 8 * start, i;

	if (!to || !from)
		return 0;
	for_range (i, 0, TEXT_MAX + 1) {
		u32 window = bpf_be64_to_cpu(load64(text_at(from, bit / 8))) << bit % 8 >> 32;
		u32 code = huffman_short[masked(window >> 24, 0xff)] ?: huffman_long(window);

		bit += code >> 8;
		if (!code || bit > 8 * end)
			return i;
		*text_at(to, i) = code;
	}
	return TEXT_MAX + 1;
}

// oblivious_entry reads one entry of a table through every cache line, since values are coded.
#define oblivious_entry(table, index)                                                          \
	({                                                                                     \
		const u32 per_line = CACHE_LINE / sizeof(table[0]);                            \
		const volatile typeof(table[0]) *column = &table[masked(index, per_line - 1)]; \
		u32 chosen = masked(1 << (index) / per_line, ~0U), entry = 0;                  \
                                                                                               \
		UNROLL for (u32 line = 0; line < COUNT_OF(table) / per_line; line++) entry |=  \
		    column[line * per_line] * (chosen >> line & 1);                            \
		entry;                                                                         \
	})

// huffman_encode gives the length of the coded text, or more than TEXT_MAX if it is too long.
// It does not branch on the text.
GLOBAL u32 huffman_encode(struct text *to, struct text *from, u32 length)
{
	u64 pending = unknown_zero, bits = unknown_zero;
	u32 i;

	if (!to || !from)
		return 0;
	for_range (i, 0, length) {
		u8 symbol = *text_at(from, i);
		u64 size = oblivious_entry(huffman_lengths, symbol);

		pending = pending << size | oblivious_entry(huffman_codes, symbol);
		// Each code is written with the ones of the padding after it, which the next
		// replaces.
		*(u64 *)text_at(to, bits / 8) =
		    bpf_cpu_to_be64(~(~pending << (64 - bits % 8 - size)));
		bits += size;
		if (bits > 8 * TEXT_MAX)
			break;
	}
	return (bits + 7) / 8;
}
