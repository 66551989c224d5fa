// The host and port that a tunnel is asked for. Only spellings that every proxy reads alike count.
#include "private.h"

#define PORT_DIGITS_MAX 5
#define V6_GROUPS 8

// decimal_parse gives -1 for a leading zero, which some read as octal.
INLINE s64 decimal_parse(struct text *text, u32 from, u32 to)
{
	return to - from > 1 && *text_at(text, from) == '0' ? -1 : text_number(text, from, to);
}

GLOBAL bool v4_parse(struct text *text, u32 from, u32 to, struct addr *addr)
{
	u32 v4 = unknown_zero, i;

	if (!text || !addr)
		return false;
	for_range (i, 0, 4) {
		u32 dot = text_find_below(text, from, to, '0');
		u64 part = decimal_parse(text, from, dot);

		if (part > 0xff || (i == 3 ? dot != to : dot == to || *text_at(text, dot) != '.'))
			return false;
		v4 = v4 << 8 | part;
		from = dot + 1;
	}
	addr_set_v4(addr, bpf_htonl(v4));
	return true;
}

// v6_parse takes groups of hexadecimal digits, and no dotted end or zone.
GLOBAL bool v6_parse(struct text *text, u32 from, u32 to, struct addr *addr)
{
	u32 colons = unknown_zero, gaps = unknown_zero, group = unknown_zero, digits = unknown_zero,
	    i;

	if (!text || !addr)
		return false;
	for_range (i, from, to)
		colons += *text_at(text, i) == ':';
	if (colons >= V6_GROUPS)
		return false;
	for_range (i, from, to) {
		const u8 *byte = text_at(text, i);
		u16 *value = (u16 *)addr + masked(group, V6_GROUPS - 1);

		if (*byte != ':') {
			if (hex_digit(*byte) > 0xf || ++digits > 4)
				return false;
			*value = bpf_htons(bpf_ntohs(*value) << 4 | hex_digit(*byte));
			continue;
		}
		if (i != from && !digits) {
			gaps++;
			group += V6_GROUPS - 1 - colons;
		} else if ((i == from || i + 1 == to) && byte[1] != ':') {
			return false;
		}
		group++;
		digits = unknown_zero;
	}
	return gaps <= 1 && group == V6_GROUPS - 1;
}

GLOBAL bool host_name_parse(struct text *text, u32 from, u32 to, struct name *name)
{
	u32 i;

	if (!text || !name)
		return false;
	if (to > from && *text_at(text, to - 1) == '.')
		to--;
	if (to - from - 1 >= NAME_LENGTH_MAX)
		return false;
	for_range (i, from, to) {
		const u8 *here = text_at(text, i);
		u8 byte = to_lower(*here);

		if (!is_name_byte(byte) || (byte == '.' && (i == from || here[1] == '.')))
			return false;
		name->text[masked(i - from, NAME_SIZE - 1)] = byte;
	}
	return true;
}

// port_colon gives the offset of the colon before the last digits, or `to`.
GLOBAL u32 port_colon(struct text *text, u32 from, u32 to)
{
	u32 i;

	if (!text)
		return to;
	for_range (i, 0, min(to - from, PORT_DIGITS_MAX + 1)) {
		u8 byte = *text_at(text, to - 1 - i);

		if (!is_digit(byte))
			return byte == ':' ? to - 1 - i : to;
	}
	return to;
}

GLOBAL bool authority_parse(struct secret_work *w, struct authority *a, u32 from, u32 to)
{
	if (!w || !a)
		return false;

	struct text *text = &w->ahead.text;
	u32 end = port_colon(text, from, to);

	*a = (struct authority){};
	wipe(&w->host.name, NAME_SIZE, NAME_SIZE);
	if (end != to) {
		u64 port = decimal_parse(text, end + 1, to);

		if (port - 1 >= 0xffff)
			return false;
		a->port = port;
	}
	if (*text_at(text, from) == '[')
		return *text_at(text, end - 1) == ']' &&
		       v6_parse(text, from + 1, end - 1, &a->address);
	return v4_parse(text, from, end, &a->address) ||
	       host_name_parse(text, from, end, &w->host.name);
}

GLOBAL bool connect_line_parse(struct secret_work *w, struct authority *a, u32 length)
{
	if (!w || !a || length <= LENGTH(CONNECT_METHOD " HTTP/1.1"))
		return false;

	u32 end = length - LENGTH(" HTTP/1.1");
	const u8 *version = text_at(&w->ahead.text, end);

	return starts_with(w->ahead.text.bytes, CONNECT_METHOD) &&
	       (starts_with(version, " HTTP/1.1") || starts_with(version, " HTTP/1.0")) &&
	       authority_parse(w, a, LENGTH(CONNECT_METHOD), end) && a->port;
}

GLOBAL bool authority_has_secret(struct secret_work *w, const struct authority *a)
{
	u32 i;

	if (!w || !a)
		return false;
	for_range (i, 0, NAME_LENGTH_MAX) {
		if (!w->host.name.text[masked(i, NAME_SIZE - 1)])
			break;

		struct pod_rule_key key = {w->key.pod, name_rule_at(&w->host, i)};
		u32 *places = key.rule ? bpf_map_lookup_elem(&pod_rules, &key) : NULL;

		if (places && *places)
			return true;
	}
	return address_places(w->key.pod, &a->address);
}
