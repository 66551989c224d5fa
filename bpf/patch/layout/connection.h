// A followed connection: all that is remembered between its packets.
//
// Earlier releases read and write these entries during an upgrade, so no field can move. That is
// why the layers' parts lie mixed. A layer may use its own parts and those of lower layers.
// Reserved space that testdata/layout-1.txt in loader/ has a field in cannot be used again.
#pragma once

#include "common/evidence.h"
#include "framing.h"
#include "response.h"
#include "secret.h"
#include "tcp.h"
#include "tls.h"

struct connection_key {
	u64 pod;
	struct addr local;
	struct addr remote;
	u16 local_port;
	u16 remote_port;
	u32 reserved;
};

enum stage {
	STAGE_UNUSED = 0,    // being created or deleted, or layout 1's spare entry
	STAGE_SYN = 1,	     // nothing sent yet
	STAGE_HELLO = 2,     // before the ClientHello is whole
	STAGE_CLEARTEXT = 3, // the handshake's records, before any is encrypted
	STAGE_HANDSHAKE = 4,
	STAGE_DATA = 5,
	STAGE_PASSING = 6, // nothing more is swapped; resends are still patched
	STAGE_RESET = 7,
};

// A connection's replies are often seen on another CPU. It reads the map's key, which lies just
// before the entry, and the last field. So those share no cache line with the other fields
// that packets change.
struct connection {
	struct connection_key key;
	u64 id;	    // its socket's cookie
	u64 opened; // CLOCK_BOOTTIME
	u32 lock;
	enum stage stage;
	u32 closing; // the socket is gone, and whoever can take the lock deletes the entry
	u32 veth;    // that its SYN came through
	u32 swaps;
	u32 reason;	// why swapping has ended, or 0
	u64 generation; // of the pod, when the destination's rules and places were worked out
	struct plaintext plaintext;
	struct parser parser;
	struct edit edit;
	struct tls tls;
	struct recall recall;
	struct page page; // not last, so that the verifier sees room after any offset in it
	struct destination destination;
	struct http2 http2;
	struct record_move record_move;
	struct debt debt;
	struct crowd crowd;
	u32 first_copy; // the copies from this number up to copies_end are in the map
	u32 reserved[3];
	u32 copies_end; // written without the lock
	struct stream stream;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, CONNECTIONS_MAX);
	__type(key, struct connection_key);
	__type(value, struct connection);
	PINNED;
} connections SEC(".maps");

INLINE bool connection_is(const struct connection *c, const struct connection_key *key)
{
	return c->key.pod == key->pod && c->key.local_port == key->local_port &&
	       c->key.remote_port == key->remote_port && addr_equal(&c->key.local, &key->local) &&
	       addr_equal(&c->key.remote, &key->remote);
}

// Set in the id of a reply, so that its pages and copies are not its connection's.
#define REPLY_ID (1ULL << 63)

// The server's direction of a connection whose responses are searched. The layers up to framing/
// take it for a connection of its own.
struct reply {
	struct connection connection;
	struct delivery delivery;
	struct response_parser response;
	struct requests_sent sent;
};

// With the map's own 72 bytes.
_Static_assert(sizeof(struct reply) + 72 <= 8192, "an entry would take twice the memory");

struct reply_key {
	u64 pod;
	u64 connection;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, CONNECTIONS_MAX);
	__type(key, struct reply_key);
	__type(value, struct reply);
	PINNED;
} reply_streams SEC(".maps");

INLINE bool is_reply(const struct connection *c)
{
	return c->id & REPLY_ID;
}

// reply_of gives NULL for a connection whose responses are not read.
INLINE struct reply *reply_of(const struct connection *c)
{
	return bpf_map_lookup_elem(&reply_streams,
				   &(struct reply_key){c->key.pod, c->id & ~REPLY_ID});
}

struct syn_key {
	u64 pod;
	u64 seq;
};

// Recent SYNs, to know one that comes back into the pod, however it was translated on the way.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 2048);
	__type(key, struct syn_key);
	__type(value, struct connection_key);
	PINNED;
} syns SEC(".maps");

// The same, until the server has answered in TLS. No flood of SYNs pushes one out of here.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, CONNECTIONS_MAX / 2);
	__type(key, struct syn_key);
	__type(value, struct connection_key);
	PINNED;
} unanswered SEC(".maps");

struct page_key {
	u64 pod;
	u64 connection;
	u64 number;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, PAGES_MAX);
	__type(key, struct page_key);
	__type(value, struct page);
	PINNED;
} pages SEC(".maps");

// A saved edit counts as this many pages against its pod's quota.
#define EDIT_PAGES 32

// The edits that go on in a later packet.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 2 * PAGES_MAX / EDIT_PAGES);
	__type(key, struct page_key);
	__type(value, struct edit_bytes);
	PINNED;
} edits SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, COPIES_MAX);
	__type(key, struct page_key);
	__type(value, struct segment_copy);
	PINNED;
} segment_copies SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PORT_SLOTS);
	__type(key, u32);
	__type(value, struct port_slot);
	PINNED;
} port_slots SEC(".maps");

// Patched connections that have just closed. A segment of theirs may still be queued on another
// CPU, and must not pass for that of a connection that was never followed.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct connection_key);
	__type(value, u8);
	PINNED;
} closed SEC(".maps");

// Layout 1 caches a hash of its last swap, which would be wrong for it after a rollback.
INLINE void connection_drop_old_cache(struct connection *c)
{
	if (unlikely(c->tls.reserved_cache[4]))
		__builtin_memset(c->tls.reserved_cache, 0, sizeof(c->tls.reserved_cache));
}

// connection_port gives the host's port, which is not a proxy's.
INLINE u16 connection_port(const struct connection *c)
{
	return c->destination.tunnel_port ?: c->key.remote_port;
}

// connection_subject has no address for a tunnel, since that would be the proxy's.
INLINE struct subject connection_subject(const struct connection *c, u64 secret)
{
	const struct destination *d = &c->destination;

	return (struct subject){secret, d->tunnel_port ? NULL : &c->key.remote, &d->name,
				connection_port(c)};
}

GLOBAL int connection_report(struct connection *c, enum reason reason, u64 secret)
{
	if (!c)
		return 0;

	struct subject subject = connection_subject(c, secret);

	report(c->key.pod, reason, &subject);
	// An upgrade that follows a swap has had its credential.
	if (!secret && (u32)reason >= REASON_FIRST_REFUSAL &&
	    (reason != REASON_HTTP_UPGRADED || !c->swaps))
		sighting_note(c->key.pod, reason, &subject);
	return 0;
}

GLOBAL int pod_count(u64 pod, enum reason reason)
{
	count(pod, reason);
	return 0;
}
