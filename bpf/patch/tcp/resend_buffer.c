// What was read of a connection, kept as it went out until the server acknowledges it.
//
// The pod resends its own unpatched bytes, cut in any way, and could resend others. So every byte
// that a decision rests on is kept, and written over each resend. The newest page is part of the
// connection, which is all that most ever need.
#include "private.h"

INLINE struct page *page_stored(struct connection *c, u32 number)
{
	return bpf_map_lookup_elem(&pages, &(struct page_key){c->key.pod, c->id, number});
}

INLINE void pages_charge(struct connection *c, s64 count)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &c->key.pod);

	if (state)
		__sync_fetch_and_add(&state->pages, count);
}

INLINE s64 pages_used(struct connection *c)
{
	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &c->key.pod);

	return state ? state->pages : PAGES_MAX;
}

INLINE bool page_store(struct connection *c)
{
	if (!insert(&pages, &(struct page_key){c->key.pod, c->id, c->stream.last_page}, &c->page))
		return false;
	pages_charge(c, 1);
	c->stream.last_page++;
	c->page.count = c->page.used = 0;
	return true;
}

INLINE void page_extend(struct connection *c, u32 seq, u32 length)
{
	struct page *page = &c->page;
	struct piece *piece = &page->pieces[masked(page->count - 1, PAGE_PIECES - 1)];

	page->first = page->count ? earlier(page->first, seq) : seq;
	// An end that is long past says nothing, once the sequence numbers have wrapped.
	page->end = page->count || c->stream.first_page != c->stream.last_page
			? later(page->end, seq + length)
			: seq + length;
	if (page->count && piece->seq + piece->length == seq)
		piece->length += length;
	else
		page->pieces[masked(page->count++, PAGE_PIECES - 1)] =
		    (struct piece){seq, page->used, length};
	page->used += length;
}

// resend_keep keeps the first bytes of the work area's wire run.
GLOBAL bool resend_keep(struct connection *c, struct tcp_work *w, u32 seq, u32 length)
{
	if (!c || !w)
		return false;
	w->window.length = 0;
	if (!page_has_room(&c->page, length) && !page_store(c)) {
		w->failure = REASON_PAGES_FULL;
		return false;
	}
	copy_short(page_at(c, c->page.used), &w->wire, length, RUN_MAX);
	page_extend(c, seq, length);
	return true;
}

// resend_free_stored drops the stored pages that hold nothing from `seq` on. It says whether that
// was all of them.
GLOBAL bool resend_free_stored(struct connection *c, u32 seq)
{
	if (!c)
		return false;
	repeat (PAGES_MAX) {
		if (c->stream.first_page == c->stream.last_page)
			break;

		struct page_key key = {c->key.pod, c->id, c->stream.first_page};
		struct page *page = bpf_map_lookup_elem(&pages, &key);

		if (page && before(seq, page->end))
			return false;
		bpf_map_delete_elem(&pages, &key);
		pages_charge(c, -1);
		c->stream.first_page++;
	}
	return true;
}

INLINE void resend_free(struct connection *c, u32 seq)
{
	if ((likely(c->stream.first_page == c->stream.last_page) || resend_free_stored(c, seq)) &&
	    !before(seq, c->page.end))
		c->page.count = c->page.used = 0;
}

// resend_first_page gives the number of the first page that may hold bytes from `seq` on.
// It is inlined, since Linux 6.12 allows only eight frames.
INLINE u32 resend_first_page(struct connection *c, u32 seq)
{
	u32 low = c->stream.first_page, high = c->stream.last_page;

	repeat (32) {
		if (low == high)
			break;

		u32 middle = low + (high - low) / 2;
		struct page *page = page_stored(c, middle);

		if (page && before(seq, page->end))
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

// Where kept bytes are written to.
enum resend_target {
	TO_WIRE,
	TO_PACKET,
	TO_NOWHERE, // only `covered` moves on
};

INLINE bool page_write(struct __sk_buff *skb, struct tcp_work *w, struct page *page, u32 seq,
		       u32 end, const enum resend_target target)
{
	u32 i;

	for_range (i, 0, page->count) {
		struct piece *piece = &page->pieces[masked(i, PAGE_PIECES - 1)];
		u32 from = later(seq, piece->seq), to = earlier(end, piece->seq + piece->length);

		if (!before(from, to))
			continue;
		if (target == TO_NOWHERE) {
			if (!before(w->covered, from))
				w->covered = later(w->covered, to);
			continue;
		}

		// The source of a copy is not checked, so the verifier needs no bound on it.
		const u8 *bytes = page->bytes + (u16)(piece->offset + from - piece->seq);

		if (target == TO_WIRE) {
			copy(run_at(&w->wire, from - seq), bytes, to - from, RUN_MAX);
			continue;
		}
		copy(w->piece, bytes, to - from, PAGE_BYTES);
		if (bpf_skb_store_bytes(skb, w->segment.offset + from - seq, w->piece,
					at_most(to - from - 1, PAGE_BYTES - 1) + 1, 0))
			return false;
	}
	return true;
}

// resend_write writes what is kept of a range over the target, which starts at `seq`.
INLINE bool resend_write(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u32 seq,
			 u32 end, const enum resend_target target)
{
	u32 first = resend_first_page(c, seq), i;

	for_range (i, 0, c->stream.last_page - first) {
		struct page *page = page_stored(c, first + i);

		if (!page || (target == TO_WIRE && w->page_visits++ > PAGE_VISITS_MAX))
			return false;
		if (before(end + RESEND_LAG_MAX, page->first))
			return true;
		if (before(page->first, end) && !page_write(skb, w, page, seq, end, target))
			return false;
	}
	return page_write(skb, w, &c->page, seq, end, target);
}

GLOBAL bool resend_read(struct connection *c, struct tcp_work *w, u32 seq, u32 end)
{
	return c && w && resend_write(NULL, c, w, seq, end, TO_WIRE);
}

// resend_covers says whether every byte of a range is kept.
GLOBAL bool resend_covers(struct connection *c, struct tcp_work *w, u32 seq, u32 end)
{
	if (!c || !w)
		return false;
	w->covered = seq;
	return resend_write(NULL, c, w, seq, end, TO_NOWHERE) && w->covered == end;
}

GLOBAL bool resend_overwrite(struct __sk_buff *skb, struct connection *c, struct tcp_work *w)
{
	return c && w && resend_write(skb, c, w, w->segment.seq, w->segment.end, TO_PACKET);
}
