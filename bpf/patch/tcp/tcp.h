// The TCP layer: one direction of a connection as a stream of bytes, which can be read by sequence
// number, changed, and held back. It knows nothing of what they mean.
//
// Every byte that a decision rests on is "kept" in the resend buffer, as it went out.
#pragma once

#include "common/packet.h"
#include "patch/base/shortcut.h"
#include "patch/base/step.h"
#include "patch/layout/connection.h"

#define ONE_CONNECTION 1
#define ONE_LISTENER (1LL << 32)

// A byte is patched at most this far behind the last one seen: the reach of a look ahead and a
// packet, with room to spare.
#define RESEND_LAG_MAX (1 << 20)

// What an acknowledgement of Kloak's own has in the urgent pointer, which means nothing without
// URG.
#define OWN_ACK_MARK 0x6b6b

// The data of the longest segment that any packet can be turned into.
#define RESHAPED_MAX 15360

// The copies that one packet may take in. The next takes more.
#define GAP_COPIES_MAX 34

INLINE bool before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

INLINE u32 earlier(u32 a, u32 b)
{
	return before(a, b) ? a : b;
}

INLINE u32 later(u32 a, u32 b)
{
	return before(a, b) ? b : a;
}

// A range of the stream as one argument, since BPF functions take only five.
INLINE u64 range(u32 seq, u32 length)
{
	return (u64)length << 32 | seq;
}

struct segment {
	u32 offset; // of the payload in the packet
	u32 seq;
	u32 end;
	u32 fresh; // bytes before this one are read from what was kept, never from the packet
	u32 held;  // where bytes were held back from when it came, or else its own start
	bool patched;
	bool resent; // in part
};

// The new bytes of a small segment, kept all at once. They are read and patched where they lie in
// the connection's page, until anything else is kept.
struct window {
	u32 seq;
	u32 length;
	u32 offset;
};

// The scratch space for one packet. Each higher layer's holds the one below it.
struct tcp_work {
	struct packet packet;
	struct tcphdr tcp_header;
	struct connection_key key;
	struct segment segment;
	struct window window;
	enum reason failure; // the reason for the last STEP_FAIL
	u32 page_visits;
	u32 gap_budget; // not 0 while there is a gap before the segment
	u32 covered;
	u64 packet_head;
	struct run wire; // bytes as they are in the stream
	u8 piece[PAGE_BYTES] ALIGNED;
};

// checksum.c

// checksum_range sums the packet's bytes from an even offset on. It gives -1 if they cannot be
// read.
GLOBAL s64 checksum_range(struct __sk_buff *skb, struct run *scratch, u32 from, u32 to);

// checksum_update corrects the checksum at an offset for a change of the sum of what it covers.
INLINE bool checksum_update(struct __sk_buff *skb, u32 offset, s64 old_sum, s64 new_sum);

// segment_is_intact verifies the checksum, unless a device has.
INLINE bool segment_is_intact(struct __sk_buff *skb, struct tcp_work *w);

// hairpin.c

// hairpin_syn_sent is for each SYN. It gives STEP_MORE if the pod must send it again, since another
// connection has its number just now, and fails if there is no room.
INLINE enum step hairpin_syn_sent(struct connection *c, u32 first);
INLINE void hairpin_syn_received(u64 pod, u32 seq);
INLINE void hairpin_answered(u64 pod, u32 ack);
INLINE void hairpin_accepted(u64 pod, u32 first);

// hairpin_forget is for when nothing will be patched, or the server has answered, and so accepted.
GLOBAL int hairpin_forget(struct connection *c);

// lock.c

INLINE bool connection_try_lock(struct connection *c);

INLINE void connection_unlock(struct connection *c)
{
	__sync_lock_test_and_set(&c->lock, 0);
}

// connection_lock also fails if the entry has been deleted, and perhaps reused, since it was looked
// up.
INLINE bool connection_lock(struct connection *c, const struct connection_key *key);

// port_filter.c

INLINE bool ports_may_be_followed(u16 port, u16 other_port);
INLINE bool ports_may_listen(u16 port, u16 other_port);

// ports_count is called before an entry is made, and after it is deleted.
INLINE void ports_count(const struct connection_key *key, s64 change);

// connection_listen says whether the receiver's pure ACKs are worth a lookup. The caller has the
// lock.
INLINE void connection_listen(struct connection *c, bool listens);

INLINE struct connection *connection_find(const struct connection_key *key);
INLINE void closed_add(const struct connection_key *key);
INLINE bool closed_has(const struct connection_key *key);

// closed_remove is for a new connection with the same key.
INLINE void closed_remove(const struct connection_key *key);

// segment.c

// segment_parse fills in the work area's TCP header, connection key and segment.
INLINE bool segment_parse(struct __sk_buff *skb, struct tcp_work *w);

INLINE bool segment_has_data(const struct tcp_work *w)
{
	return w->segment.seq != w->segment.end || w->packet.is_fragment;
}

// segment_is_bare is true of a pure ACK, which always passes.
INLINE bool segment_is_bare(const struct tcp_work *w)
{
	return !segment_has_data(w) && !w->tcp_header.syn && !w->tcp_header.fin;
}

// segment_hazard gives the reason why a segment cannot be patched safely, or 0.
INLINE enum reason segment_hazard(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// resend_buffer.c

INLINE void pages_charge(struct connection *c, s64 count);
INLINE s64 pages_used(struct connection *c);
INLINE bool page_store(struct connection *c);
GLOBAL bool resend_covers(struct connection *c, struct tcp_work *w, u32 seq, u32 end);

INLINE bool page_has_room(const struct page *page, u32 length)
{
	return page->used + length <= PAGE_BYTES && page->count < PAGE_PIECES;
}

// page_extend enters bytes that have been written at the end of the connection's page.
INLINE void page_extend(struct connection *c, u32 seq, u32 length);

INLINE u8 *page_at(struct connection *c, u32 offset)
{
	return &c->page.bytes[at_most(offset, PAGE_BYTES)];
}

// resend_free drops the pages that hold nothing from `seq` on.
INLINE void resend_free(struct connection *c, u32 seq);

INLINE bool resend_buffer_is_empty(const struct connection *c)
{
	return !c->page.count && c->stream.first_page == c->stream.last_page;
}

INLINE void resend_free_all(struct connection *c)
{
	resend_free(c, c->page.end);
}

// stream.c

INLINE void stream_begin(struct connection *c, u32 seq)
{
	struct stream *s = &c->stream;

	s->first = s->acked = s->released = s->cursor = s->seen = seq;
}

INLINE bool stream_has(const struct connection *c, u32 end)
{
	return !before(c->stream.seen, end);
}

// stream_open_window keeps the segment's new bytes, if they are few.
INLINE void stream_open_window(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// stream_read puts up to RUN_MAX seen bytes into the wire run, patched as far as they have been.
GLOBAL bool stream_read(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u32 seq,
			u32 length);

// stream_view is stream_read with no copy, where the window allows. It gives NULL if it fails.
INLINE u8 *stream_view(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u32 seq,
		       u32 length);

// stream_keep_range keeps bytes that have been seen, as they are.
GLOBAL bool stream_keep_range(struct __sk_buff *skb, struct connection *c, struct tcp_work *w,
			      u32 from, u32 end);

// stream_keep keeps the bytes from the cursor up to `end`, as they are.
INLINE bool stream_keep(struct __sk_buff *skb, struct connection *c, struct tcp_work *w, u32 end);

// stream_keep_skipped keeps the packet's new bytes up to the cursor. It comes before those past the
// cursor are kept, since resend_covers reads in the order of keeping.
INLINE bool stream_keep_skipped(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// stream_keep_all keeps all that has been seen, after which the packet's own bytes no longer count.
INLINE bool stream_keep_all(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// stream_pass moves the cursor over bytes that a decision rests on.
INLINE enum step stream_pass(struct __sk_buff *skb, struct connection *c, struct tcp_work *w,
			     u32 end);

// stream_patch is for bytes that have been changed where stream_view gave them.
INLINE bool stream_patch(struct connection *c, struct tcp_work *w, u32 seq, u32 length);

// overwrite.c

// segment_overwrite writes what is kept over the segment.
INLINE bool segment_overwrite(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// segment_may_stand_in says whether the segment can carry the held bytes before it.
GLOBAL bool segment_may_stand_in(struct connection *c, struct tcp_work *w);

// segment_stand_in is for the segment that has ended a hold. The pod would take the bytes that were
// held back for lost, and slow down. So the packet leaves with the first of them, and clones of it
// follow with the rest and with its own.
GLOBAL bool segment_stand_in(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// bare_segment.c

// bare_reset sends a reset to each end in the place of the packet, and gives the
// verdict. An end that expects another sequence number answers with an ACK, which draws a reset
// with the right one: from here again, or from the other end's kernel.
GLOBAL int bare_reset(struct __sk_buff *skb, struct tcp_work *w, u32 expected);

// bare_acknowledge gives the verdict too.
GLOBAL int bare_acknowledge(struct __sk_buff *skb, struct tcp_work *w, u32 end);

// pause.c

INLINE void stream_pause(struct connection *c);
INLINE bool stream_is_paused(struct connection *c);

// debt.c

// debt_may_grow says whether all that has been seen could be sent in the pod's place.
GLOBAL bool debt_may_grow(struct connection *c, struct tcp_work *w);

// debt_is_needed is for a segment that reaches into the held bytes.
INLINE bool debt_is_needed(const struct connection *c, const struct tcp_work *w);

// debt_grow is called when all that has been seen is acknowledged.
INLINE void debt_grow(struct connection *c);

// debt_pay is for a segment that is ready to leave. If a payment is due, a clone of the packet
// leaves in its place, and it and further clones carry the debt. It says whether the packet may go.
GLOBAL bool debt_pay(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// segment_copy.c

// copy_segment is called with the data of each segment that the socket sends. On a short path that
// has lost nothing, it copies only one that could overtake another.
GLOBAL int copy_segment(struct __sk_buff *skb, struct connection *c, u32 offset, u32 seq,
			u32 length);

INLINE bool copies_exist(const struct connection *c)
{
	return c->first_copy != ONCE(c->copies_end);
}

// copies_free deletes those whose bytes have all been seen, or will never be read.
GLOBAL int copies_free(struct connection *c);

// gap.c

// gap_narrow has the stream see its next bytes: those of a copy, or the segment's own once it is
// reached. It needs more if there is no copy.
GLOBAL enum step gap_narrow(struct connection *c, struct tcp_work *w);

// In layout 1 a connection may have let one segment out ahead of a gap, and kept it. No copy is
// read until the pod has closed that gap itself.
INLINE bool gap_may_narrow(const struct connection *c)
{
	return copies_exist(c) && !c->stream.early_length;
}

INLINE bool early_is_reached(const struct connection *c, const struct tcp_work *w)
{
	return c->stream.early_length && !before(w->segment.end, c->stream.early);
}

// early_join is for the segment that closes such a gap. Where it goes on over the early one, the
// bytes that have left hold.
GLOBAL bool early_join(struct __sk_buff *skb, struct connection *c, struct tcp_work *w);

// segment_wait gives an earlier segment, which is on its way through another CPU, time to arrive.
GLOBAL int segment_wait(struct connection *c, u32 seq);

// early_bytes.c

// early_add copies a segment that has come ahead of a gap, and says whether the pod may have it.
GLOBAL bool early_add(struct __sk_buff *skb, struct reply *reply, struct tcp_work *w);

// early_take has the stream see its next bytes. It needs more if they have not come.
GLOBAL enum step early_take(struct reply *reply, struct tcp_work *w);

// early_free deletes the copies of what lies before `seq`.
GLOBAL int early_free(struct reply *reply, u32 seq);

// delivery.c

enum delivered {
	DELIVERED_NOTHING, // of use to the pod
	DELIVERED_DATA,
	DELIVERY_FAILED,     // the packet is spoilt
	DELIVERY_IMPOSSIBLE, // the pod would use bytes that it has unpatched
};

INLINE void delivery_begin(struct reply *reply, u32 seq);

// delivery_note_patch is called when bytes before `end` have been patched.
INLINE void delivery_note_patch(struct reply *reply, u32 end);

// delivery_may_stop_at says whether the pod would take no more than the bytes before `seq`.
INLINE bool delivery_may_stop_at(const struct reply *reply, u32 seq);

// deliver makes the packet carry what has been released, as far as that concerns it.
GLOBAL enum delivered deliver(struct __sk_buff *skb, struct reply *reply, struct tcp_work *w);

// delivery_free drops what is kept before `needed`, once the pod no longer depends on it.
INLINE void delivery_free(struct reply *reply, u32 needed);
