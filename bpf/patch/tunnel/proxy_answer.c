// The proxy's answers. They are read from the first byte on, since a refusal's body may quote the
// pod, and only so is it known where the host's own bytes begin.
#include "private.h"

#define BODY_MAX (1 << 24)

// proxy_number reads the digits from an offset on. It gives -1 unless the line ends there, or a
// chunk's extension follows.
GLOBAL s32 proxy_number(const struct proxy_answer *a, u32 from, u32 base)
{
	u32 number = unknown_zero, i;

	if (!a)
		return -1;
	for_range (i, from, ANSWER_LINE_SIZE) {
		u8 byte = a->line[masked(i, ANSWER_LINE_SIZE - 1)];

		if (number > BODY_MAX)
			break;
		if (hex_digit(byte) >= base)
			return i != from && (byte == '\r' || (byte == ';' && !from)) ? number : -1;
		number = number * base + hex_digit(byte);
	}
	return -1;
}

INLINE enum answer_state proxy_status_take(struct proxy_answer *a)
{
	const u8 *code = &a->line[LENGTH("HTTP/1.1 ")];

	a->is_granted = code[0] == '2';
	a->may_be_chunked = starts_with(a->line, "HTTP/1.1 ");
	a->has_length = a->is_chunked = false;
	return (a->may_be_chunked || starts_with(a->line, "HTTP/1.0 ")) &&
		       (a->is_granted || code[0] == '4' || code[0] == '5') && is_digit(code[1]) &&
		       is_digit(code[2]) && (code[3] == ' ' || code[3] == '\r')
		   ? ANSWER_FIELDS
		   : ANSWER_LOST;
}

// proxy_field_take is for a refusal. A grant has no body, whatever its fields say.
INLINE enum answer_state proxy_field_take(struct proxy_answer *a)
{
	bool has_framing = a->has_length || a->is_chunked;

	if (starts_with_any_case(a->line, "content-length:")) {
		u32 value = LENGTH("content-length:");

		a->has_length = true;
		a->body_length = proxy_number(a, value + (a->line[value] == ' '), 10);
		return has_framing || a->body_length > BODY_MAX ? ANSWER_LOST : ANSWER_FIELDS;
	}
	if (starts_with_any_case(a->line, "transfer-encoding:")) {
		a->is_chunked = starts_with_any_case(a->line, "transfer-encoding: chunked\r");
		return has_framing || !a->is_chunked || !a->may_be_chunked ? ANSWER_LOST
									   : ANSWER_FIELDS;
	}
	return ANSWER_FIELDS;
}

INLINE enum answer_state proxy_head_end(struct proxy_answer *a)
{
	if (a->is_granted)
		return ANSWER_OPENED;
	a->refusals++;
	if (!a->has_length)
		return a->is_chunked ? ANSWER_CHUNK : ANSWER_LOST;
	a->next += a->body_length;
	return ANSWER_STATUS;
}

INLINE enum answer_state proxy_chunk_take(struct proxy_answer *a)
{
	s32 size = proxy_number(a, 0, 16);

	if (size <= 0)
		return size ? ANSWER_LOST : ANSWER_TRAILERS;
	a->next += size + LENGTH("\r\n");
	return ANSWER_CHUNK;
}

// proxy_answer_line gives the state after the line, and moves `next` past a body that follows it.
GLOBAL enum answer_state proxy_answer_line(struct proxy_answer *a)
{
	if (!a)
		return ANSWER_LOST;

	bool is_empty = starts_with(a->line, "\r\n");

	// Small proxies end a grant so, and clients take it.
	if (a->line[0] == '\n')
		return a->state == ANSWER_FIELDS && a->is_granted ? ANSWER_OPENED : ANSWER_LOST;
	switch (a->state) {
	case ANSWER_STATUS:
		return proxy_status_take(a);
	case ANSWER_FIELDS:
		return is_empty	       ? proxy_head_end(a)
		       : a->is_granted ? ANSWER_FIELDS
				       : proxy_field_take(a);
	case ANSWER_CHUNK:
		return proxy_chunk_take(a);
	default:
		return is_empty ? ANSWER_STATUS : ANSWER_TRAILERS;
	}
}

// proxy_answer_take reads on from `next`, if the segment has that byte.
INLINE void proxy_answer_take(struct __sk_buff *skb, struct proxy_answer *a, u32 seq, u32 from,
			      u32 length)
{
	u8 byte;

	repeat (length) {
		if (a->state >= ANSWER_OPENED || a->next - seq >= length ||
		    bpf_skb_load_bytes(skb, from + a->next - seq, &byte, sizeof(byte)))
			break;
		a->next++;
		if (a->line_length < ANSWER_LINE_SIZE)
			a->line[masked(a->line_length++, ANSWER_LINE_SIZE - 1)] = byte;
		if (byte != '\n')
			continue;
		a->state = proxy_answer_line(a);
		a->line_length = 0;
		__builtin_memset(a->line, 0, sizeof(a->line));
	}
}

INLINE void proxy_answer_begin(const struct connection *c)
{
	struct tunnel *t = is_tunnel(c) ? tunnel_of(c) : NULL;

	if (t)
		t->answer.next = c->stream.server_first;
}

GLOBAL bool proxy_answer_read(struct __sk_buff *skb, struct connection *c, u32 seq, u32 from,
			      u32 to)
{
	struct tunnel *t = c && c->stage == STAGE_HELLO && from < to ? tunnel_of(c) : NULL;

	if (!t || ONCE(t->answer.state) >= ANSWER_OPENED)
		return true;

	struct proxy_answer *a = &t->answer;

	// What cannot be read now must come again, and would not once the pod has it.
	if (before(ONCE(a->next), seq) || __sync_val_compare_and_swap(&a->lock, 0, 1))
		return false;
	proxy_answer_take(skb, a, seq, from, to - from);
	if (a->state == ANSWER_OPENED)
		c->stream.server_first = a->next;
	__sync_lock_test_and_set(&a->lock, 0);
	return true;
}
