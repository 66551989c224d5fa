// What the files of this folder share, and no other layer uses.
#pragma once

#include "patch/engine/engine.h"

// dns.c

// These show a packet to names/, and say whether it may go on. The first is for any that a pod
// sends.
INLINE bool dns_may_leave(struct __sk_buff *skb, const struct tcp_work *w, bool is_segment);
INLINE bool dns_datagram_may_enter(struct __sk_buff *skb, const struct packet *p);
INLINE bool dns_segment_may_enter(struct __sk_buff *skb, const struct packet *p, u16 from_port);

// dns_answer_may_leave is for what a pod's socket sends from a port where DNS is served.
INLINE bool dns_is_served_on(u16 port);
INLINE bool dns_answer_may_leave(struct __sk_buff *skb, const struct packet *p, u64 pod);

// icmp.c

GLOBAL int icmp_guard(struct __sk_buff *skb, const struct packet *p, u64 pod);

// server_hello.c

// server_hello_look is for each segment from the server until it has been seen to speak TLS. It
// says whether the segment may enter the pod.
GLOBAL bool server_hello_look(struct __sk_buff *skb, struct connection *c, const struct tcphdr *tcp,
			      const struct packet *p);
