// A followed connection: all that is remembered between its packets, layer by layer.
#pragma once

#include "aead.h"
#include "common/report.h"
#include "common/secret.h"

enum connection_limit {
	CONNECTIONS_MAX = 131072,
	POD_CONNECTIONS_MAX = 16384,
	PORT_SLOTS = 16384,
	PAGES_MAX = 131072,
	POD_PAGES_MAX = 8192,
	PAGE_PIECES = 32,
	PAGE_BYTES = 1536,
	CONNECTION_RULES_MAX = 8,
	HPACK_ENTRIES = 128, // all that fit in a table of the usual 4,096 bytes
	HPACK_HELD_MAX = 8,
	BULK_BATCH = 16,
};

struct connection_key {
	u64 pod;
	struct addr local;
	struct addr remote;
	u16 local_port;
	u16 remote_port;
	u32 reserved;
};

enum stage {
	STAGE_UNUSED = 0,    // being created or deleted
	STAGE_SYN = 1,	     // nothing sent yet
	STAGE_HELLO = 2,     // before the ClientHello is whole
	STAGE_CLEARTEXT = 3, // the handshake's records, before any is encrypted
	STAGE_HANDSHAKE = 4,
	STAGE_DATA = 5,
	STAGE_PASSING = 6, // nothing more is swapped; resends are still patched
	STAGE_RESET = 7,
};

enum tls_version {
	TLS_UNKNOWN = 0,
	TLS_1_2 = 2,
	TLS_1_3 = 3,
};

enum protocol {
	PROTOCOL_UNKNOWN = 0,
	PROTOCOL_HTTP1 = 1,
	PROTOCOL_HTTP2 = 2,
	PROTOCOL_OTHER = 3,   // scanned as it comes, for `in: anywhere`
	PROTOCOL_IGNORED = 4, // no longer read
};

// Bytes as they went out. Where pieces overlap, the later holds.
struct piece {
	u32 seq;
	u16 offset;
	u16 length;
};

struct page {
	u32 first; // the lowest sequence number in this page
	u32 end;   // past the highest in this page or an earlier one
	u32 count;
	u32 used;
	struct piece pieces[PAGE_PIECES];
	u8 bytes[PAGE_BYTES];
};

// Positions in the client's TCP stream. While it is followed, acked <= released <= seen, and cursor
// <= seen.
struct stream {
	u32 first;    // after the SYN
	u32 acked;    // by the server; written without the lock
	u32 released; // let out, and so settled for good
	u32 cursor;   // consumed by the layers above; the bytes from here to `seen` are kept
	u32 seen;
	u32 server_first; // after the server's SYN
	u32 first_page;	  // the pages from this number up to last_page are in the map
	u32 last_page;	  // and this one is in the connection
	u64 held_since;	  // when the bytes from the cursor on were first held back, or 0
	u8 has_gap;	  // a segment was dropped for coming early
	u8 patched;	  // some byte has been changed
	u8 server_hello;  // the server has answered in TLS
	u8 routed_back;	  // the connection leads into the pod itself
	u32 reserved;
};

// A TLS record. Its parts are given as TCP sequence numbers.
struct record {
	u32 start;
	u32 body;
	u32 content_end; // once the record is closed
	u32 tag;
	u32 end;
	u8 header[5];
	u8 type;   // of its content, once the record is closed
	u8 closed; // in TLS 1.3, type and padding are known only from the record's last bytes
	u8 reserved[5];
	u64 number;
	u64 explicit_nonce;
};

enum key_state {
	KEY_MISSING = 0,
	KEY_LIKELY = 1, // it decrypts the start of the record to sense; the tag is still to come
	KEY_VERIFIED = 2,
};

// The keystream over the content types of a batch of records that are all of one size.
struct bulk {
	u64 batch; // 1 + its number, or 0
	u32 content;
	u32 reserved;
	u8 masks[BULK_BATCH];
};

struct tls {
	struct cipher cipher;
	struct bulk bulk;
	struct record record;
	struct record previous; // the last under the previous key
	struct element change;	// GHASH of what was changed in this record, up to change_block
	struct block seal;	// what the record's tag is XORed with, or replaced by
	u64 first_key;		// keys from before the ClientHello cannot be this connection's
	u64 key_near;		// where the search for the next one starts
	u64 records;		// encrypted so far
	u64 proven[4];		// secrets whose whole value has gone out under this key
	u32 change_block;
	u32 message_left; // of a handshake message that goes on in the next record
	enum tls_version version;
	u8 key_state;
	u8 in_record;
	u8 changed; // this record has been patched
	u8 sealed;  // bytes of its tag that have been
	u8 has_explicit_nonce;
	u8 pads;
	u8 cipher_spec_changed;
	u8 only_tls_1_2;
	u8 skipped;	   // not all of this record is kept
	u8 limits_records; // the client has asked for short ones
	u8 reserved[2];
};

// Which host the connection belongs to, and so which secrets it may carry.
struct destination {
	struct name name; // from the ClientHello, or else the virtual IP
	u64 rules[CONNECTION_RULES_MAX];
	u64 generation; // of the pod, when rules and places were worked out
	u32 places;
	u32 name_length;
	u8 has_server_name;
	u8 name_reached; // the address is the name's
	u8 reserved[6];
};

// Plaintext that is being overwritten. Its new bytes are in the work area, or in the edits map.
struct edit {
	u64 start;  // position in the plaintext
	u64 tag;    // of a placeholder in it
	u64 secret; // its secret, or 0 if there are several
	u32 length; // 0 when there is no edit
	u32 known;  // bytes that had been seen; the rest are expected
	u32 done;
	// A record may end from `middle` to `middle_end` bytes into it, or after `whole`.
	u32 middle;
	u32 middle_end;
	u32 whole;
	u8 blind; // or anywhere, since that has been paid for
	u8 saved;
	u8 reserved[6];
};

// A swap cut across records, which the server has not been seen to accept or reject.
struct cut {
	u64 tag; // 0 when there is none; taken with an atomic exchange
	u32 end; // of the record
	u32 reserved;
};

enum field_kind {
	FIELD_OTHER = 0,
	FIELD_CREDENTIAL = 1,
	FIELD_AUTHORIZATION = 2,
	FIELD_HOST = 3,
	FIELD_CONTENT_LENGTH = 4,
	FIELD_TRANSFER_ENCODING = 5,
	FIELD_UPGRADE = 6,
	// Pseudo-headers come last.
	FIELD_PSEUDO = 7,
	FIELD_AUTHORITY = 8,
	FIELD_PATH = 9,
};

enum host_check {
	HOST_UNSEEN = 0,
	HOST_AGREES = 1,
	HOST_DIFFERS = 2,
};

struct request {
	u64 content_length;
	u8 host;
	u8 host_ahead; // what a look ahead expects of a host that comes after a placeholder
	u8 swapped;    // its head, which has not ended, carries a value
	u8 needs_host; // and that value is only for some hosts
	u8 body_seen;
	u8 has_content_length;
	u8 chunked;
	u8 is_http_1_0;
	u8 in_trailers;
	u8 ends_with; // the reason why nothing after this head is read, or 0
	u8 reserved[2];
	u32 start; // its position
};

// The plaintext, as the parsers see it.
struct plaintext {
	u64 position;	 // of the cursor
	u64 keep;	 // parsed bytes that the cursor has yet to pass
	u64 skip;	 // bytes after those, which need not even be decrypted
	u64 left;	 // content bytes before the next piece of framing
	u64 name_id;	 // of the current header, in header_names
	u32 opaque;	 // content bytes that the parser has no more to learn from
	u32 place;	 // of the current content
	u32 padding;	 // framing that follows it, and says nothing
	u32 head_length; // of the last HTTP/1.1 request; the next is likely to be alike
	enum protocol protocol;
	u32 state; // the protocol's own
	struct request request;
};

// What matters of an entry in the server's dynamic table.
struct hpack_entry {
	u8 kind;
	u8 host; // for :authority and host
	u8 held; // 1 + the place of its value in http2.held, or 0 if it has none
	u8 needs_host;
};

struct held_value {
	u64 tag;
	u64 secret;
};

struct http2 {
	u32 stream;   // of the current frame
	u8 body_open; // the last request to be seen has more to send
	u8 reserved[3];
	u32 last_stream;
	u32 inserted; // the newest entry is at inserted - 1
	u8 type;
	u8 flags;
	u8 in_block;
	u8 kind; // of the field whose value comes next
	u8 indexing;
	u8 other_host_seen;
	u8 held_count; // more than HPACK_HELD_MAX when some are not listed
	u8 held_stale; // a value in the table has been rotated or revoked
	struct held_value held[HPACK_HELD_MAX];
	struct hpack_entry entries[HPACK_ENTRIES];
	u64 name_ids[HPACK_ENTRIES];
};

// A connection's replies are often seen on another CPU. It reads the map's key, which lies just
// before the entry, and the last two fields. So those share no cache line with the other fields
// that packets change.
struct connection {
	struct connection_key key;
	u64 id;	    // its socket's cookie
	u64 opened; // CLOCK_BOOTTIME
	u32 lock;
	enum stage stage;
	u64 closing; // the socket is gone, and whoever can take the lock deletes the entry
	u32 swaps;
	u32 reason; // why swapping has ended, or 0
	struct plaintext plaintext;
	struct edit edit;
	struct tls tls;
	struct page page; // not last, so that the verifier sees room after any offset in it
	struct destination destination;
	struct http2 http2;
	u8 reserved[192];
	struct cut cut;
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

struct syn_key {
	u64 pod;
	u64 seq;
};

// Recent SYNs, to know one that comes back into the pod, however it was translated on the way.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct syn_key);
	__type(value, struct connection_key);
	PINNED;
} syns SEC(".maps");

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

INLINE struct binding *binding_of(const struct connection *c, u64 tag)
{
	return bpf_map_lookup_elem(&bindings, &(struct binding_key){c->key.pod, tag});
}

GLOBAL int connection_report(struct connection *c, u32 reason, u64 secret)
{
	if (!c)
		return 0;
	report(c->key.pod, reason,
	       &(struct subject){secret, &c->key.remote, &c->destination.name, c->key.remote_port});
	return 0;
}

GLOBAL int pod_count(u64 pod, u32 reason)
{
	count(pod, reason);
	return 0;
}

// An element's memory is refilled from a per-CPU cache by an interrupt, so an insertion that finds
// the cache empty succeeds a moment later.
INLINE bool insert(void *map, const void *key, const void *value)
{
	long error = -ENOMEM;

	repeat (1000) {
		error = bpf_map_update_elem(map, key, value, BPF_ANY);
		if (error != -ENOMEM)
			break;
	}
	// Or the compiler computes the result from a register that the verifier finds unset.
	barrier_var(error);
	return !error;
}
