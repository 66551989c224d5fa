// Which host a connection belongs to, and which of its pod's rules concern that.
#include "names/host.h"
#include "private.h"

INLINE struct binding *binding_of(const struct connection *c, u64 tag)
{
	return bpf_map_lookup_elem(&bindings, &(struct binding_key){c->key.pod, tag});
}

INLINE struct addr destination_address(const struct connection *c)
{
	if (likely(!is_tunnel(c)))
		return c->key.remote;

	const struct tunnel *t = tunnel_of(c);

	return t ? t->address : (struct addr){};
}

// destination_rules lists the pod's name rules that match the connection's name, as far as they
// fit. It gives the places of them all.
INLINE u32 destination_rules(struct connection *c, struct secret_work *w)
{
	struct destination *d = &c->destination;
	struct pod_rule_key key = {.pod = c->key.pod};
	u32 places = unknown_zero, count = unknown_zero, i;

	__builtin_memset(d->rules, 0, sizeof(d->rules));
	copy(&w->host.name, &d->name, NAME_SIZE, NAME_SIZE);
	for_range (i, 0, d->name_length) {
		key.rule = name_rule_at(&w->host, i);
		if (!key.rule)
			continue;

		u32 *found = bpf_map_lookup_elem(&pod_rules, &key);

		if (!found)
			continue;
		places |= *found;
		if (count < CONNECTION_RULES_MAX)
			d->rules[masked(count++, CONNECTION_RULES_MAX - 1)] = key.rule;
	}
	return places;
}

INLINE bool binding_has(const struct connection *c, u64 tag, u64 secret)
{
	struct binding *binding = binding_of(c, tag);

	return binding && binding->secret == secret;
}

GLOBAL bool destination_update(struct connection *c, struct secret_work *w)
{
	u32 i;

	if (!c || !w)
		return false;

	struct destination *d = &c->destination;
	struct addr address = destination_address(c);
	u32 by_address = address_places(c->key.pod, &address), by_name = destination_rules(c, w);

	d->places = by_address | (d->name_reached || by_address ? by_name : 0);

	connection_forget_values(c);
	c->http2.held_stale |= c->http2.held_count > HPACK_HELD_MAX;
	for_range (i, 0, HPACK_HELD_MAX) {
		struct held_value *held = &c->http2.held[masked(i, HPACK_HELD_MAX - 1)];

		// Those past the count are of refusals; see hpack_note_refusal.
		u64 secret = i < c->http2.held_count ? held->secret : ~held->secret;

		c->http2.held_stale |= held->tag && !binding_has(c, held->tag, secret);
	}
	return d->places;
}

GLOBAL bool names_equal(const struct name *a, const struct name *b)
{
	if (!a || !b)
		return false;
	for (u32 i = 0; i < NAME_SIZE; i += 8)
		if (load64(&a->text[i]) != load64(&b->text[i]))
			return false;
	return true;
}

// destination_set decides which host the connection belongs to.
GLOBAL enum step destination_set(struct connection *c, struct secret_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct destination *d = &c->destination;
	u32 i;

	// So far the name is that of the virtual IP, if the socket was connected to one, or the
	// one that a proxy was asked for.
	d->has_server_name = w->hello.name_length;
	d->name_reached = d->name.text[0] && (is_tunnel(c) || virtual_ip_vouches(c->opened));
	if (d->has_server_name && !names_equal(&d->name, &w->hello.name)) {
		copy(&d->name, &w->hello.name, NAME_SIZE, NAME_SIZE);
		d->name_reached = false;
	}
	if (!d->name_reached && d->name.text[0] && !is_tunnel(c))
		d->name_reached = host_has_address(c->key.pod, &d->name, &c->key.remote);
	for_range (i, 0, NAME_SIZE) {
		d->name_length = i;
		if (!d->name.text[masked(i, NAME_SIZE - 1)])
			break;
	}
	if (destination_update(c, w))
		return STEP_ON;
	return fail(w, d->rules[0] ? REASON_WRONG_HOST : REASON_WRONG_SERVER_NAME);
}

INLINE enum step destination_take_hello(struct connection *c, struct secret_work *w)
{
	if (c->stage == STAGE_HELLO)
		return destination_set(c, w);
	if (c->destination.has_server_name ? !names_equal(&c->destination.name, &w->hello.name)
					   : w->hello.name_length != 0)
		return fail(w, REASON_WRONG_SERVER_NAME);
	return STEP_ON;
}

// host_is_address is for a connection with no name, whose requests must not name a site either.
INLINE bool host_is_address(struct text *text, u32 from, u32 to)
{
	u32 i;

	if (from == to)
		return false;
	for_range (i, from, to) {
		u8 byte = to_lower(*text_at(text, i));
		bool in_v6 = *text_at(text, from) == '[' &&
			     (byte == '[' || byte == ']' || (u8)(byte - 'a') < 6);

		if (!is_digit(byte) && byte != '.' && byte != ':' && !in_v6)
			return false;
	}
	return true;
}

GLOBAL enum host_check host_check(struct connection *c, struct text *text, u32 from, u32 to)
{
	u32 i;

	if (!c || !text)
		return HOST_DIFFERS;

	const struct destination *d = &c->destination;

	if (!d->name_length)
		return host_is_address(text, from, to) ? HOST_AGREES : HOST_DIFFERS;
	if (to - from < d->name_length)
		return HOST_DIFFERS;
	for_range (i, 0, (d->name_length + 7) / 8)
		if ((bytes_to_lower(load64(text_at(text, from + 8 * i))) ^
		     load64(&d->name.text[masked(8 * i, NAME_SIZE - 8)])) &
		    first_bytes(d->name_length - 8 * i))
			return HOST_DIFFERS;

	from += d->name_length;
	if (from < to && *text_at(text, from) == '.')
		from++;
	for_range (i, from, to)
		if (i == from ? *text_at(text, i) != ':' : !is_digit(*text_at(text, i)))
			return HOST_DIFFERS;
	return HOST_AGREES;
}
