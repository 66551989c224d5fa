// The method and path of a connection's requests, as the pod sent them: with placeholders, and
// without the query. They are noted while its places have PLACE_RULED, and those of HTTP/2 also
// while the journal is read.
#pragma once

#include "connection.h"

#define NOTED_PATH_MAX 4000
#define LINES_MAX 112
#define SHORT_PATH_MAX 368
#define FIRST_LINE_SIZE (METHOD_SIZE + 8 + EVENT_PATH_SIZE) // with room for the space

// Most texts of HTTP/1.1 are short, and lie in the connection, which then has no entry here. The
// others lie in two rings. One has those of the server's HPACK table, and is larger than that
// usually is. The other has the rest, of the last few requests.
#define TABLE_RING_SIZE 8192
#define RECENT_RING_SIZE 4096

// Where a method or a path lies. For such an entry of the HPACK table, this is its name_id.
union note {
	u64 word; // 0 when there is none
	struct {
		u64 is_set : 1;
		u64 is_ambiguous : 1;
		u64 in_table : 1;
		u64 is_short : 1;
		u64 length : 12;
		u64 position : 48;
	};
};

struct request_line {
	u32 request; // its stream in HTTP/2, and its start in HTTP/1.1
	u8 is_ambiguous;
	u8 method_is_ahead; // of the parser, which has yet to come to it
	u8 reserved[2];
	union note method;
	union note path;
	u64 allowed; // the last secret whose rules it has passed
};

struct request_lines {
	u64 ends[2];	 // of the rings, by in_table
	u32 last_stream; // that was noted
	u32 reserved[7];
	struct request_line lines[LINES_MAX]; // by stream
	u8 rings[TABLE_RING_SIZE + RECENT_RING_SIZE];
	u8 slack[EVENT_PATH_SIZE]; // for the verifier
};

struct lines_key {
	u64 pod;
	u64 connection;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, CONNECTIONS_MAX / 4);
	__type(key, struct lines_key);
	__type(value, struct request_lines);
	PINNED;
} request_lines SEC(".maps");

#define lines_key(c) (&(struct lines_key){(c)->key.pod, (c)->id})

INLINE bool lines_are_wanted(const struct connection *c)
{
	return unlikely(c->destination.places & PLACE_RULED);
}

// A line that is noted only for reports is not examined, and so counts as ambiguous.
INLINE bool lines_are_noted(const struct connection *c)
{
	return lines_are_wanted(c) || journal_is_read();
}

// The start of the last HTTP/1.1 request. It lies in room that only HTTP/2 uses.
struct first_line {
	u32 request; // its start
	u16 method_length;
	u16 length;
	u8 text[2 * FIRST_LINE_SIZE]; // half of it for the verifier
	struct request_line noted;    // for rules
	u32 short_end;
	u8 short_texts[METHOD_SIZE + SHORT_PATH_MAX];
};

_Static_assert(sizeof(struct first_line) <= sizeof(((struct http2 *)0)->name_ids), "it fits");

INLINE struct first_line *first_line_of(struct connection *c)
{
	return (struct first_line *)c->http2.name_ids;
}

INLINE struct request_lines *lines_of(const struct connection *c)
{
	return bpf_map_lookup_elem(&request_lines, lines_key(c));
}

INLINE u32 line_number(const struct connection *c)
{
	return c->parser.protocol == PROTOCOL_HTTP2 ? c->http2.stream : c->parser.request.start;
}

INLINE struct request_line *stream_slot(struct request_lines *lines, u32 stream)
{
	return &lines->lines[at_most(stream / 2 % LINES_MAX, LINES_MAX - 1)];
}

INLINE struct request_line *line_slot(struct connection *c)
{
	if (c->parser.protocol != PROTOCOL_HTTP2)
		return &first_line_of(c)->noted;

	struct request_lines *lines = lines_of(c);

	return lines ? stream_slot(lines, c->http2.stream) : NULL;
}

// line_of gives the line of the request that the parser is in, or NULL.
INLINE struct request_line *line_of(struct connection *c)
{
	struct request_line *line = line_slot(c);

	return line && line->request == line_number(c) ? line : NULL;
}

INLINE u64 note_ring_size(union note note)
{
	return RECENT_RING_SIZE << note.in_table;
}

_Static_assert(TABLE_RING_SIZE == 2 * RECENT_RING_SIZE, "note_ring_size shifts");

INLINE u8 *note_at(struct request_lines *lines, union note note, u32 offset)
{
	u64 at = note.in_table * RECENT_RING_SIZE +
		 ((note.position + offset) & (note_ring_size(note) - 1));

	return &lines->rings[at_most(at, sizeof(lines->rings) - 1)];
}

// note_room gives how much of a note can lie before its ring's end.
INLINE u32 note_room(union note note)
{
	return note_ring_size(note) - (note.position & (note_ring_size(note) - 1));
}

// note_is_kept is false once later texts have taken its place.
INLINE bool note_is_kept(const struct request_lines *lines, union note note)
{
	return note.is_set &&
	       lines->ends[masked(note.in_table, 1)] - note.position <= note_ring_size(note);
}
