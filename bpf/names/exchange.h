// The message that a CPU is working on, with all that has been worked out from it.
#pragma once

#include "common/report.h"
#include "answer.h"
#include "pod_host.h"
#include "virtual_ip.h"

struct exchange {
	u64 pod;
	struct addr server;
	struct message message;
	struct question question;
	struct answer answer;
	u64 host; // as in pod_host_key
	struct host_addresses addresses;
	struct virtual_ip new_virtual_ip;
	u32 at;	      // a loop's place in the message
	u32 checksum; // the sum of what rewriting has changed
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
	}
	return x;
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

	report(x->pod, reason, &subject);
	return 0;
}
