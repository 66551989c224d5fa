// The question of a message, which decides whether the message is any of Kloak's business.
#pragma once

#include "fingerprint.h"
#include "match.h"
#include "message.h"

#define QUESTION_FIELDS_SIZE 4 // QTYPE and QCLASS

struct question {
	struct padded_name host;
	u64 host_name; // the fingerprint of host
	u64 name;      // the fingerprint of the name as it was asked
	u32 end;       // offset of the first record
	u16 type;
	u8 match;	   // an enum rule_match, for the host
	bool is_unrelated; // it was read, and none of the pod's rules matches
};

INLINE bool type_is_address(u16 type)
{
	return type == TYPE_A || type == TYPE_AAAA;
}

INLINE bool type_is_service(u16 type)
{
	return type == TYPE_SVCB || type == TYPE_HTTPS;
}

// host_offset passes over the `_8443._https.` that a client puts before a host's name when it asks
// about another port than 443 (RFC 9460, section 9.1).
INLINE u32 host_offset(struct message *m)
{
	static const u8 scheme[] = "\6_https";
	const u8 *port = message_at(m, HEADER_SIZE);
	u32 offset = HEADER_SIZE + 1 + port[0];
	const u8 *label = message_at(m, offset);
	u8 difference = port[1] ^ '_';

	if (!port[0] || port[0] > sizeof("_65535") - 1)
		return HEADER_SIZE;
	UNROLL
	for (u32 i = 0; i < sizeof(scheme) - 1; i++)
		difference |= to_lower(label[i]) ^ scheme[i];
	return difference ? HEADER_SIZE : offset + sizeof(scheme) - 1;
}

// question_read says whether a message asks for the addresses of a host that one of the pod's own
// rules matches.
GLOBAL bool question_read(u64 pod, struct message *m, struct question *q)
{
	if (!m || !q || m->length < HEADER_SIZE)
		return false;
	if (message_u16(m, HEADER_FLAGS) & FLAG_OPCODE || message_u16(m, HEADER_QDCOUNT) != 1)
		return false;

	u32 fields = name_read(m, HEADER_SIZE, &q->host.name);

	q->type = message_u16(m, fields);
	q->end = fields + QUESTION_FIELDS_SIZE;
	if (!fields || q->end > m->length || message_u16(m, fields + 2) != CLASS_IN)
		return false;

	if (type_is_service(q->type)) {
		q->name = name_fingerprint(&q->host.name);
		if (!name_is_host(&q->host.name) || !name_read(m, host_offset(m), &q->host.name))
			return false;
	} else if (!type_is_address(q->type)) {
		return false;
	}
	q->match = name_match(pod, &q->host);
	q->is_unrelated = q->match == MATCH_NONE;
	if (q->is_unrelated)
		return false;
	q->host_name = name_fingerprint(&q->host.name);
	if (type_is_address(q->type))
		q->name = q->host_name;
	return true;
}
