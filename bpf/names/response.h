// A response that is known to come from a trusted server: where it makes a virtual IP lead.
#pragma once

#include "exchange.h"

enum response {
	RESPONSE_MALFORMED,
	RESPONSE_EMPTY,	    // an error, or no address in this family
	RESPONSE_NO_HOST,   // it may have addresses, but no virtual IP leads to them
	RESPONSE_NEW,	    // the host's virtual IP leads to its addresses from now on
	RESPONSE_UNCHANGED, // it already did
};

// addresses_collect says whether the answer has any.
GLOBAL bool addresses_collect(struct exchange *x)
{
	struct addr addr;
	u32 i;

	if (!x)
		return false;

	struct host_addresses *found = &x->addresses;

	found->sum = found->count = 0;
	for_range (i, 0, x->answer.count) {
		const struct dns_record *record = answer_record(&x->answer, i);

		if (!record)
			continue;
		address_read(&x->message, record->data, record->type, &addr);
		found->sum += address_fingerprint(&addr);
		if (found->count < HOST_ADDRESSES_MAX)
			found->list[found->count++ % HOST_ADDRESSES_MAX] = addr;
	}
	return found->count;
}

GLOBAL enum response host_update(struct exchange *x)
{
	if (!x)
		return RESPONSE_EMPTY;
	x->host = fingerprint_of(FINGERPRINT_HOST, x->question.type, x->question.host_name);

	struct pod_host *host = pod_host_get(x->pod, x->host, x->question.match);

	if (!host) {
		exchange_report(x, REASON_NAMES_FULL);
		return RESPONSE_NO_HOST;
	}
	return pod_host_update(host, &x->question.host.name, &x->addresses) ? RESPONSE_NEW
									    : RESPONSE_UNCHANGED;
}

// response_read reads the records that follow the question, and updates the pod's host.
GLOBAL enum response response_read(struct exchange *x)
{
	if (!x || message_u16(&x->message, HEADER_FLAGS) & FLAG_RCODE)
		return RESPONSE_EMPTY;
	if (!answer_read(&x->message, &x->question, &x->answer)) {
		exchange_report(x, REASON_DNS_MALFORMED);
		return RESPONSE_MALFORMED;
	}
	// Hints may lead to another port or protocol, so a virtual IP never stands for them.
	if (type_is_service(x->question.type))
		return RESPONSE_NO_HOST;
	return addresses_collect(x) ? host_update(x) : RESPONSE_EMPTY;
}
