// What the files of this folder share, and no other layer uses.
#pragma once

#include "tunnel.h"

#define CONNECT_METHOD "CONNECT "

// hex_digit gives 16 or more for any other byte.
INLINE u32 hex_digit(u8 byte)
{
	u8 letter = to_lower(byte) - 'a';

	return is_digit(byte) ? byte - '0' : letter + 10;
}

// is_name_byte is for the names of hosts and of fields.
INLINE bool is_name_byte(u8 byte)
{
	return (u8)(to_lower(byte) - 'a') < 26 || is_digit(byte) || byte == '-' || byte == '_' ||
	       byte == '.';
}

// authority.c

// Its name is in the work area's host, and is empty for an address.
struct authority {
	struct addr address;
	u32 port; // 0 if it has none
};

// authority_parse reads from the text ahead.
GLOBAL bool authority_parse(struct secret_work *w, struct authority *a, u32 from, u32 to);

// connect_line_parse is for the first `length` bytes of the text ahead, without their CRLF.
GLOBAL bool connect_line_parse(struct secret_work *w, struct authority *a, u32 length);

// authority_has_secret says whether any of the pod's secrets has a rule for it.
GLOBAL bool authority_has_secret(struct secret_work *w, const struct authority *a);

// notice.c

// name_notice is for the work area's host.
GLOBAL int name_notice(struct secret_work *w, enum sign sign);
