// Events: what the programs decided, and about what. None holds a byte of a value or a key.
#pragma once

#include "addr.h"
#include "allow.h"

#define EVENT_PATH_SIZE 256

struct event {
	u64 time; // CLOCK_BOOTTIME
	u64 pod;
	u64 secret; // 0 when none is concerned
	u32 reason;
	u16 port;
	u16 reserved;
	struct addr addr;
	struct name host;
};

// A request as the pod sent it, without the query. What is not known is zero.
struct request_label {
	struct method method;
	u32 path_length;
	u16 place;		  // of the placeholder or the value
	u16 is_cut;		  // the path may go on
	u8 path[EVENT_PATH_SIZE]; // with zeros for a placeholder's tag
};

struct request_event {
	struct event event;
	struct request_label request;
};

// What a report is about. Fields that do not apply are zero.
struct subject {
	u64 secret;
	const struct addr *addr;
	const struct name *host;
	u16 port;
};

INLINE void event_fill(struct event *event, u64 pod, u32 reason, u64 now, const struct subject *s)
{
	event->time = now;
	event->pod = pod;
	event->secret = s->secret;
	event->reason = reason;
	event->port = s->port;
	event->reserved = 0;
	event->addr = s->addr ? *s->addr : (struct addr){};
	// A failed read fills with zeros, which is what a NULL host should give.
	bpf_probe_read_kernel(&event->host, sizeof(event->host), s->host);
}
