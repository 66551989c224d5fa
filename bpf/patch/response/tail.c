// A body's tail: its last bytes that the pod has got, in which a value may still start. They are
// stored as pages, and are read into the start of the plain buffer.
#include "private.h"

#define TAIL_PAGE_SIZE 1024

_Static_assert(TAIL_PAGE_SIZE <= COPY_MAX && TAIL_PAGE_SIZE <= sizeof(struct page), "one copy");

// The pages of the stream have numbers of 32 bits.
#define tail_key(reply, body, number)                                            \
	(&(struct page_key){(reply)->connection.key.pod, (reply)->connection.id, \
			    1ULL << 63 | (u64)(body)->stream << 8 | (number)})

INLINE u32 tail_pages(u32 length)
{
	return (length + TAIL_PAGE_SIZE - 1) / TAIL_PAGE_SIZE;
}

// An event of a stream ends with a line feed, and so as a rule leaves no tail.
GLOBAL u32 tail_start(struct reply *reply, struct text *text, u32 from, u32 to)
{
	u32 i;

	if (!reply || !text || reply->sent.has_unbounded)
		return from;
	for_range (i, 0, to - from)
		if (*text_at(text, to - 1 - i) < WORD_BOUND)
			return to - i;
	return from;
}

GLOBAL bool tail_save(struct reply *reply, struct response_work *w, struct text *text, u32 from,
		      u32 to)
{
	u32 i;

	if (!reply || !w || !text || pages_used(&reply->connection) >= 2 * POD_PAGES_MAX)
		return false;
	body_of(reply)->tail_length = to - from;
	reply->response.tails += tail_pages(to - from);
	pages_charge(&reply->connection, tail_pages(to - from));
	for_range (i, 0, tail_pages(to - from)) {
		wipe(&w->temporary, sizeof(struct page), sizeof(struct page));
		copy(&w->temporary, text_at(text, from + i * TAIL_PAGE_SIZE),
		     to - from - i * TAIL_PAGE_SIZE, TAIL_PAGE_SIZE);
		if (!insert(&pages, tail_key(reply, body_of(reply), i), &w->temporary))
			return false;
	}
	return true;
}

GLOBAL bool tail_load(struct reply *reply, struct response_work *w)
{
	u32 i;

	if (!reply || !w)
		return false;

	u32 length = body_of(reply)->tail_length;

	for_range (i, 0, tail_pages(length))
		if (copy(text_at(&w->plain, i * TAIL_PAGE_SIZE),
			 bpf_map_lookup_elem(&pages, tail_key(reply, body_of(reply), i)),
			 length - i * TAIL_PAGE_SIZE, TAIL_PAGE_SIZE))
			return false;
	return true;
}

GLOBAL int tail_drop(struct reply *reply, struct body *body)
{
	u32 i;

	if (!reply || !body)
		return 0;

	u32 count = tail_pages(body->tail_length);

	for_range (i, 0, count)
		bpf_map_delete_elem(&pages, tail_key(reply, body, i));
	pages_charge(&reply->connection, -(s64)count);
	reply->response.tails -= count;
	body->tail_length = 0;
	return 0;
}

INLINE void tails_forget(struct reply *reply)
{
	u32 i;

	if (unlikely(reply->response.tails))
		for_range (i, 0, RESPONSE_STREAMS)
			tail_drop(reply, &reply->response.bodies[masked(i, RESPONSE_STREAMS - 1)]);
}
