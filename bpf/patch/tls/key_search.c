// Finding a connection's key among the pod's candidates: it is the one under which a MAC verifies.
#include "common/key_store.h"
#include "private.h"

// The work that one packet may cause, in units of about one AES block or lookup.
#define SEARCH_BUDGET 60000
#define TRY_COST 4

#define HANDSHAKE_KEYS 4
#define START_METHOD_SIZE 4
#define START_TEXT_SIZE 32

// Records that are still to be finished have a budget of their own. A gap brings one in many
// pieces, which must not use up what it needs when it is whole.
INLINE u32 *search_budget(const struct connection *c, struct tls_work *w)
{
	return stream_has(c, c->tls.record.end) ? &w->search_budget : &w->start_budget;
}

INLINE bool starts_request(const u8 *p)
{
	UNROLL
	for (u32 i = 0; i < COUNT_OF(request_starts); i++)
		if (*(const u32 *)p == request_starts[i])
			return true;
	return false;
}

INLINE bool starts_frame(const u8 *p)
{
	return load_be24(p) <= 16384 && p[3] <= 9 && !(p[4] & 0xd2) &&
	       (bpf_ntohl(*(const u32 *)(p + 5)) & 0x7fffffff) < 1 << 20;
}

// A record that spans packets must be patched before its MAC is here. Its key is then the one that
// gives its start a look which a wrong key gives once in some 2^29 tries.
GLOBAL bool key_fits_start(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return false;

	struct record *r = &c->tls.record;
	u32 length = min(earlier(c->stream.seen, r->mac) - r->body, START_TEXT_SIZE);
	const u64 *words = (void *)&w->clear;

	if (length < START_METHOD_SIZE || !record_decrypt(skb, c, w, r, range(r->body, length)))
		return false;
	if (w->text_start == START_FRAME)
		return length >= START_FRAME_SIZE && starts_frame(w->clear.bytes);
	return starts_request(w->clear.bytes) ||
	       (length == START_TEXT_SIZE &&
		!((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080));
}

INLINE bool key_fits_mac(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	struct record *r = &c->tls.record;
	const u8 *clear = w->clear.bytes;

	// One block rules out nearly every wrong key.
	if (c->tls.version == TLS_1_2) {
		if (!record_decrypt(skb, c, w, r, range(r->body, 1)) || clear[0] != FINISHED)
			return false;
	} else if (!record_decrypt(skb, c, w, r, range(r->mac - 1, 1)) ||
		   (clear[0] && !is_inner_type(clear[0]))) {
		return false;
	}
	w->search_budget += (r->mac - r->body) / 16;
	return record_verify(skb, c, w, r);
}

// key_try sets the connection's cipher to the candidate, and says whether it fits the record.
INLINE bool key_try(struct __sk_buff *skb, struct connection *c, struct tls_work *w, bool gcm)
{
	const struct key *key = &w->candidate;
	struct cipher *cipher = &c->tls.cipher;

	if (key->cipher == (gcm ? KEY_CIPHER_CHACHA20 : KEY_CIPHER_AES_GCM) ||
	    (!gcm && key->key_length != 32))
		return false;
	if (c->tls.has_explicit_nonce
		? !gcm
		: key->iv_length != sizeof(key->iv) || (gcm && c->tls.version == TLS_1_2))
		return false;

	*search_budget(c, w) += TRY_COST;
	w->has_keystream = false;
	cipher_init(cipher,
		    !gcm		    ? CIPHER_CHACHA20_POLY1305
		    : key->key_length == 16 ? CIPHER_AES_128_GCM
					    : CIPHER_AES_256_GCM,
		    (const struct aes_key *)key->key);
	UNROLL
	for (u32 i = 0; i < COUNT_OF(cipher->iv); i++)
		cipher->iv[i] = i && c->tls.has_explicit_nonce ? 0 : ((const u32 *)key->iv)[i];
	if (is_reply(c))
		return server_key_fits(skb, c, w);
	return stream_has(c, c->tls.record.end) ? key_fits_mac(skb, c, w)
						: key_fits_start(skb, c, w);
}

// key_search takes the key of the connection's record, as the first under that key, out of the
// pod's candidates. After the index's hints, it goes outward from where the key is likeliest to be.
GLOBAL bool key_search(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	if (!c || !w)
		return false;

	struct pod_state *state = bpf_map_lookup_elem(&pod_states, &c->key.pod);
	u32 i;

	if (!state)
		return false;

	u64 end = state->keys_added;

	aes_prefetch();
	// With no other handshake in between, the client's keys are the first and the last.
	if (end - c->tls.first_key <= HANDSHAKE_KEYS)
		c->tls.key_near = c->stage == STAGE_DATA ? end : c->tls.first_key;
	c->tls.record.number = 0;
	hints_find(skb, c, w, end);
	// The low bit of i chooses the cipher.
	for_range (i, 0, 4 * KEYS_IN_RING) {
		u64 near = c->tls.key_near, first = c->tls.first_key;
		u32 step = i / 2 - w->hint_count, distance = step / 2;

		if (++*search_budget(c, w) > SEARCH_BUDGET)
			break;
		if (i / 2 < w->hint_count)
			w->key_number = w->hints[masked(i / 2, KEY_HINTS_MAX - 1)];
		else if (near + distance < end || near > first + distance)
			w->key_number = step & 1 ? near - distance - 1 : near + distance;
		else
			break;
		if (w->key_number < first || w->key_number >= end)
			continue;

		const struct key *slot = key_lookup(c->key.pod, w->key_number, end);

		if (!slot || !slot->key_length)
			continue;
		w->candidate = *slot;
		if (key_try(skb, c, w, !(i & 1))) {
			w->candidate = (struct key){};
			key_wipe(c->key.pod, w->key_number, end);
			c->tls.key_state =
			    stream_has(c, c->tls.record.end) ? KEY_VERIFIED : KEY_LIKELY;
			return true;
		}
	}
	w->candidate = (struct key){};
	w->has_keystream = false;
	wipe(&c->tls.cipher, sizeof(c->tls.cipher), sizeof(c->tls.cipher));
	return false;
}

// key_is_new says whether the record is really the first under the key that was found for it.
//
// The pod chooses what the probes see. It could hide the start of a request under a false key, and
// then offer the true key with the record's number folded into the IV. The previous record would
// then verify under that key too, as number n ^ (n - 1), which is a run of ones.
GLOBAL bool key_is_new(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	u32 i;

	if (!c || !w)
		return false;
	for_range (i, 0, 64) {
		// The connection's first record is always the handshake's.
		if (c->tls.records <= 1ULL << i)
			break;
		c->tls.previous.number = (2ULL << i) - 1;
		if (record_verify(skb, c, w, &c->tls.previous))
			return false;
	}
	return true;
}

INLINE void key_expect(struct connection *c)
{
	c->tls.previous = c->tls.record;
	c->tls.key_state = KEY_MISSING;
	key_wait_near(c);
	c->tls.bulk.batch = 0;
	__builtin_memset(c->tls.proven, 0, sizeof(c->tls.proven));
}

// key_await is for a record that has not all come, and that no key fits. It may need patching, so
// it is held back for as long as more of it may still tell the key.
INLINE enum step key_await(struct __sk_buff *skb, struct connection *c, struct tls_work *w)
{
	const struct record *r = &c->tls.record;

	if (c->stage != STAGE_DATA ||
	    (w->text_start != START_ANY &&
	     earlier(c->stream.seen, r->mac) - r->body >= START_TEXT_SIZE))
		return STEP_MORE;
	return stream_pass(skb, c, &w->tcp, r->body) ?: STEP_HOLD;
}

INLINE enum step key_find(struct __sk_buff *skb, struct connection *c, struct tls_work *w,
			  enum text_start start)
{
	if (c->tls.key_state != KEY_MISSING)
		return STEP_ON;
	w->text_start = start;
	if (!key_search(skb, c, w))
		return stream_has(c, c->tls.record.end) ? fail(w, REASON_NO_KEY)
							: key_await(skb, c, w);
	if (!key_is_new(skb, c, w))
		return fail(w, REASON_TLS_MALFORMED);
	if (c->stage == STAGE_DATA || c->tls.version == TLS_1_2)
		key_wait_end(c);
	pod_count(c->key.pod, REASON_KEY_FOUND);
	return STEP_ON;
}
