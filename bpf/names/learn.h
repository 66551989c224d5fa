// Learning from a response that is known to come from a trusted server.
#pragma once

#include "exchange.h"
#include "fact_write.h"

// SvcParamKeys (RFC 9460, section 14.3.2).
#define PARAM_IPV4HINT 4
#define PARAM_IPV6HINT 6
#define PARAM_FIELDS_SIZE 4

// address_learn records the address at an offset of the message as one of the host's.
GLOBAL int address_learn(struct exchange *x, u64 name, u32 offset, u32 type)
{
	struct addr addr;

	if (!x)
		return 0;
	address_read(&x->message, offset, type, &addr);

	u64 fact = address_fingerprint(FINGERPRINT_HOST_ADDRESS, name, &addr);
	u64 any_host = address_fingerprint(FINGERPRINT_ADDRESS, 0, &addr);
	struct host_addresses *found = &x->addresses;

	if (!fact_add(x->pod, SHELF_ADDRESSES, fact) ||
	    !fact_add(x->pod, SHELF_ADDRESSES, any_host))
		exchange_report(x, REASON_NAMES_FULL);
	found->sum += fact;
	if (found->count < HOST_ADDRESSES_MAX)
		found->list[found->count++ % HOST_ADDRESSES_MAX] = addr;
	return 0;
}

INLINE void hint_learn(struct exchange *x, u64 name, u32 offset, u32 length, u32 type)
{
	u32 size = address_size(type), i;

	if (length % size)
		return;
	for_range (i, 0, length / size)
		address_learn(x, name, offset + i * size, type);
}

// service_learn learns the address hints of an SVCB or HTTPS record (RFC 9460, section 2.2).
GLOBAL int service_learn(struct exchange *x, u64 name, u32 data, u32 length)
{
	if (!x)
		return 0;

	struct message *m = &x->message;
	u32 end = data + length;

	// Priority 0 is AliasMode, whose parameters clients ignore.
	if (!message_u16(m, data))
		return 0;
	x->at = name_read(m, data + 2, &x->answer.name);
	if (!x->at)
		return 0;
	repeat (MESSAGE_SIZE / PARAM_FIELDS_SIZE) {
		u16 key = message_u16(m, x->at), size = message_u16(m, x->at + 2);
		u32 value = x->at + PARAM_FIELDS_SIZE;

		x->at = value + size;
		if (x->at > end)
			break;
		if (key == PARAM_IPV4HINT || key == PARAM_IPV6HINT)
			hint_learn(x, name, value, size,
				   key == PARAM_IPV4HINT ? TYPE_A : TYPE_AAAA);
	}
	return 0;
}

enum lesson {
	LESSON_MALFORMED,
	LESSON_DONE,
	LESSON_HOST_UPDATED, // the host's virtual IP now leads to this answer's addresses
};

// response_learn learns from a response whose question has been read.
GLOBAL enum lesson response_learn(struct exchange *x)
{
	if (!x || message_u16(&x->message, HEADER_FLAGS) & FLAG_RCODE)
		return LESSON_DONE;
	if (!answer_read(&x->message, &x->question, &x->answer)) {
		exchange_report(x, REASON_DNS_MALFORMED);
		return LESSON_MALFORMED;
	}

	u64 name = name_fingerprint(&x->question.host.name);
	u32 i;

	x->addresses = (struct host_addresses){};
	for_range (i, 0, x->answer.count) {
		const struct record *record = answer_record(&x->answer, i);

		if (record && type_is_address(record->type))
			address_learn(x, name, record->data, record->type);
		else if (record)
			service_learn(x, name, record->data, record->length);
	}
	if (!x->addresses.count)
		return LESSON_DONE;
	count(x->pod, REASON_DNS_LEARNED);

	// Hints may lead to another port or protocol, so a virtual IP never stands for them.
	if (type_is_service(x->question.type))
		return LESSON_DONE;
	x->host = words_fingerprint(FINGERPRINT_HOST, name, x->question.type, 0);
	if (pod_host_update(x->pod, x->host, &x->question.host, &x->addresses))
		return LESSON_HOST_UPDATED;
	exchange_report(x, REASON_NAMES_FULL);
	return LESSON_DONE;
}
