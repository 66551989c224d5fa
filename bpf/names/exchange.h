// The message that a CPU is working on, with all that has been worked out from it.
#pragma once

#include "common/evidence.h"
#include "common/packet.h"
#include "answer.h"
#include "slots.h"
#include "virtual_ip.h"

// The TCP segment that carries a message. It would not fit on the stack.
struct dns_segment {
	u64 endpoints;
	struct tcphdr header;
	u32 data; // offset of the first byte that has not been consumed
	u32 end;
};

// The address that is being learned. Nor would this.
struct learning {
	struct addr addr;
	struct pod_host_key host;
	u32 ttl;
};

// The large parts come last, here and in each of them, so that a short message touches few pages.
struct exchange {
	u64 pod;
	struct addr server;
	u32 at;		 // a loop's place in the message
	u32 checksum;	 // the sum of what rewriting has changed
	u32 unslotted;	 // how many records rewriting has met that have no slot
	bool has_taught; // the answer has had an address
	struct learning learning;
	struct dns_segment segment;
	struct question question;
	struct slots slots;
	struct virtual_ip wanted;
	u32 virtual_ip_count; // the slots below this have one
	struct addr virtual_ips[HOST_ADDRESSES_MAX];
	struct message message;
	struct answer answer;
};

// Only tcx programs use this, and one of those never interrupts another.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, u32);
	__type(value, struct exchange);
} exchanges SEC(".maps");

INLINE struct exchange *exchange_begin(u64 pod, const struct addr *server)
{
	u32 zero = 0;
	struct exchange *x = bpf_map_lookup_elem(&exchanges, &zero);

	if (x) {
		x->pod = pod;
		x->server = *server;
		x->question.is_unrelated = false;
	}
	return x;
}

INLINE bool is_response(struct exchange *x)
{
	return message_u16(&x->message, HEADER_FLAGS) & FLAG_QR;
}

// exchange_report reports on the question's host, and on the server that was asked.
GLOBAL int exchange_report(struct exchange *x, enum reason reason)
{
	if (!x)
		return 0;

	struct subject subject = {
	    .addr = &x->server,
	    .host = &x->question.host.name,
	    .port = DNS_PORT,
	};

	report_fault(x->pod, reason, &subject);
	return 0;
}

GLOBAL int exchange_sign(struct exchange *x, enum sign sign)
{
	if (x)
		sighting_note(x->pod, sign, &(struct subject){.host = &x->question.host.name});
	return 0;
}
