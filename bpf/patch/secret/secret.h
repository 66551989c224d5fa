// The secret layer: finding placeholders in content, asking the policy, and turning a swap into an
// edit.
#pragma once

#include "patch/framing/framing.h"
#include "patch/layout/request_line.h"
#include "patch/layout/tunnel.h"

#define FIELD_SWAPS_MAX 64

// How far a path has been compared with a secret's rules.
struct rule_walk {
	struct method method;
	union note note; // of the text
	u32 method_bit;
	u32 steps;
	u32 in_rule;
	u32 in_path;
	u32 after_any;			     // the place in the rule after its last **, or 0
	u32 any_end;			     // and the end of what that has taken of the path
	u8 text[2 * NOTED_PATH_MAX] ALIGNED; // the path; half of it for the verifier
};

#define SIEVE_BITS 12

// Which hashes the parts of a pod's tags have. It outlasts the packet.
struct sieve {
	u64 pod;
	u64 generation;
	u8 has_part[1 << SIEVE_BITS];
};

struct secret_work {
	u32 retries;
	u32 swap_count;
	u32 shrunk; // how much shorter swaps have made a text
	u32 plain_length;
	struct match match;
	struct match swaps[FIELD_SWAPS_MAX];
	struct match refused; // the last in an HTTP/2 field
	enum reason refusal;
	struct padded_name host;
	struct rule_walk walk;
	struct request_event request_event;
	u64 label_digest;
	struct journal_key journal_key;
	LOWER_WORK(framing);
	struct text plain; // a header's value, decoded
	struct text temporary;
	struct sieve sieve;
};

// label.c

// label_make gives the work area's event the method and path of the asker's last request, or in
// HTTP/2 of the connection's stream. The pod's tags are zeroed in it, so that Go can leave their
// placeholders out. With no asker it has only the place.
INLINE void label_make(struct connection *c, struct connection *asker, struct secret_work *w,
		       u32 place, u64 secret);

// label_report is connection_report with that label.
GLOBAL int label_report(struct connection *c, struct secret_work *w, enum reason reason,
			u64 secret);

// request_report is both, for the parser's place.
INLINE void request_report(struct connection *c, struct secret_work *w, enum reason reason,
			   u64 secret);

// destination.c

// connection_forget_values wipes what is remembered only to make the next swap cheaper.
INLINE void connection_forget_values(struct connection *c)
{
	wipe(&c->recall, sizeof(c->recall), sizeof(c->recall));
}

GLOBAL bool names_equal(const struct name *a, const struct name *b);

// destination_update works out what depends on the pod's bindings. It says whether any of the
// pod's secrets may go to the connection's host.
GLOBAL bool destination_update(struct connection *c, struct secret_work *w);

// destination_take_hello is for a parsed ClientHello. One that answers a HelloRetryRequest must
// name the same host as the first.
INLINE enum step destination_take_hello(struct connection *c, struct secret_work *w);

// host_check compares the value of Host or :authority with the connection's name.
GLOBAL enum host_check host_check(struct connection *c, struct text *text, u32 from, u32 to);

// evidence.c

// evidence_refusal is for the work area's match.
GLOBAL int evidence_refusal(struct connection *c, struct secret_work *w, enum reason reason);

// evidence_is_unrefused says that the work area's match has had no refusal in this request.
GLOBAL bool evidence_is_unrefused(struct connection *c, struct secret_work *w);

GLOBAL int evidence_sign(struct connection *c, enum sign sign);

// evidence_scheme is for the start of a credential header's value.
INLINE void evidence_scheme(struct connection *c, const u8 *value, u32 length)
{
	if (unlikely(starts_with(value, "AWS4-")) && length >= LENGTH("AWS4-"))
		evidence_sign(c, SIGN_SIGV4);
}

// policy.c

INLINE bool place_is_in_head(const struct parser *p)
{
	return !(p->place & (PLACE_BODY | PLACE_LOGIN | PLACE_ANYWHERE));
}

// place_is_wanted says whether any secret for the connection's host may be swapped here.
INLINE bool place_is_wanted(const struct connection *c)
{
	return c->destination.places & (c->parser.place | PLACE_ANYWHERE);
}

// placeholder.c

// placeholder_find gives the offset of the first tag of one of the pod's placeholders, or `to`.
// If the text is open at `to`, letters that run up to there count too.
GLOBAL u32 placeholder_find(struct connection *c, struct text *text, u32 from, u32 to, bool open);

// placeholder_may_start says whether 1 to 7 letters are the start of one of the pod's tags.
GLOBAL bool placeholder_may_start(struct connection *c, u64 letters, u32 count);

// placeholder_match sets the work area's match to the tag's secret. It gives the reason why that
// may not be swapped here, REASON_UNCOUNTED if the tag is none of the pod's, or 0. Neither is final
// until match_is_current has been asked.
GLOBAL enum reason placeholder_match(struct connection *c, struct secret_work *w, u64 tag);

// placeholder_compare checks that many bytes of text against the match's placeholder. It and
// match_write give a reason or 0.
GLOBAL enum reason placeholder_compare(struct secret_work *w, struct text *text, u32 at,
				       u32 length);

// match_write writes the match's value, or its placeholder, into text.
GLOBAL enum reason match_write(struct connection *c, struct secret_work *w, struct text *text,
			       u32 at, bool value);

// placeholder_write writes as much of the pod's placeholder with that tag as there is room for. If
// that has been unbound, or is too short, the tag's first letter fills up.
GLOBAL int placeholder_write(struct connection *c, u64 tag, struct text *text, u32 at, u32 length);

// swap_repeat is for the work area's match, when its value was swapped in such a place before and
// its bytes need no work. It asks the policy again, and counts the swap or gives the refusal.
GLOBAL enum reason swap_repeat(struct connection *c, struct secret_work *w);

// sent.c

// sent_request is called at the start of each HTTP/1.1 request.
GLOBAL int sent_request(struct connection *c, bool is_head);

// sent_cancel is called when the client resets an HTTP/2 stream, which the server need not end.
INLINE void sent_cancel(const struct connection *c, u32 stream);

// pattern_at gives the pattern of that number, or the one that has since taken its place.
INLINE struct pattern *pattern_at(struct reply *reply, u32 number);
INLINE void patterns_forget(struct reply *reply);

// sent_value has the reply searched for the swap's value, if its policy says so. It is called each
// time that the value goes out, or is named in a table.
GLOBAL int sent_value(struct connection *c, const struct match *swap);

// sent_basic is for Base64 digits in the plain buffer, which hold the swaps in the work area.
GLOBAL int sent_basic(struct connection *c, struct secret_work *w, u32 start, u32 digits);

// A pattern's hash is the sum of its bytes, each times a power of this.
#define PATTERN_BASE 0x9e3779b97f4a7c15

// hash_extend takes in that many bytes from `from` on.
INLINE u64 hash_extend(u64 hash, struct text *text, u32 from, u32 length)
{
	u32 i;

	for_range (i, from, from + length)
		hash = hash * PATTERN_BASE + *text_at(text, i);
	return hash;
}

// recall.c

// recall_note is called when the connection's edit has been made.
GLOBAL int recall_note(struct connection *c, struct secret_work *w);

// recall says whether it has made an edit, and listed its swap in the work area.
GLOBAL bool recall(struct connection *c, struct secret_work *w);

// swap.c

// refuse leaves the match's placeholder as it is. It gives STEP_AGAIN if the parser should try
// again instead.
GLOBAL enum step refuse(struct connection *c, struct secret_work *w, enum reason reason);

// swap_expect notes what the content is expected to go on with, after the bytes that were gathered.
INLINE void swap_expect(struct secret_work *w, u32 known, u32 length)
{
	text_copy(&w->expected, 0, &w->field, known, length - known);
}

// swap_begin has the first `length` bytes of the field buffer written over the content at the
// parser's place, as the swaps listed in the work area. They are bare if they are one value, not
// coded. It gives the reason why that cannot be, or 0.
GLOBAL enum reason swap_begin(struct connection *c, struct secret_work *w, u32 length,
			      bool is_bare);

// swap_ready says whether an edit may be made now. There is one at a time.
INLINE bool swap_ready(const struct connection *c)
{
	return !c->edit.length;
}

// swap_is_unfinished says that a value, or the head that carries one, has not ended. The pod may
// not end its stream there. A client that gives its request up does, so the reset that follows
// blames no placeholder.
INLINE bool swap_is_unfinished(const struct connection *c)
{
	return c->edit.length || c->parser.request.swapped;
}

INLINE enum step refuse_tag(struct connection *c, struct secret_work *w, enum reason reason)
{
	return refuse(c, w, reason) ?: pass_over(c, reason == REASON_UNCOUNTED ? 1 : TAG_SIZE);
}

// swap_here decides on what may be a placeholder, sent as it is, at the parser's place.
GLOBAL enum step swap_here(struct connection *c, struct secret_work *w);

// swap_all swaps each placeholder that lies whole in a decoded text, and lists it in the work area.
// The text has then shrunk by the values' shortfalls.
GLOBAL enum step swap_all(struct connection *c, struct secret_work *w, struct text *text,
			  u32 length);

// swap_plain is swap_all for the plain buffer.
INLINE enum step swap_plain(struct connection *c, struct secret_work *w);

// scan.c

// scan takes content up to `to`, or up to what may be a placeholder. It says whether it found one.
INLINE bool scan(struct connection *c, struct secret_work *w, u32 to, bool open);

// scan_content is for content with no structure of its own, such as a body.
INLINE enum step scan_content(struct connection *c, struct secret_work *w)
{
	return scan(c, w, content_end(c, &w->framing), true) ? swap_here(c, w) : STEP_ON;
}

// body_step scans a body if some secret may be swapped there, and otherwise skips it.
GLOBAL enum step body_step(struct connection *c, struct secret_work *w);
