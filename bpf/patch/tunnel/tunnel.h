// The tunnel layer: CONNECT through an HTTP proxy, as in RFC 9110, section 9.3.6.
//
// A trusted proxy stands in for a resolver: the host is the one that it was asked for. So all that
// the pod sends before the ClientHello must be plain requests for one authority, each after the
// answer to the last, and the proxy must have granted the last. Nothing in them is patched.
#pragma once

#include "patch/secret/secret.h"

// proxy.c

// proxy_is_trusted takes a name that is known to stand for it, such as a virtual IP's, or NULL.
GLOBAL bool proxy_is_trusted(u64 pod, const struct addr *remote, u32 port, const struct name *host);

INLINE bool proxy_is_listed(const struct addr *remote, u16 port);

// leads_to_proxy is for a connection that has had no ClientHello, and is no tunnel yet.
INLINE bool leads_to_proxy(const struct connection *c);

// connect.c

// tunnel_is_due says that the bytes at the cursor are for a proxy, not for the host.
GLOBAL bool tunnel_is_due(struct __sk_buff *skb, struct connection *c, struct secret_work *w);

// tunnel_step passes one line of them.
INLINE enum step tunnel_step(struct __sk_buff *skb, struct connection *c, struct secret_work *w);

// tunnel_start gives the first byte of the stream that is for the host.
INLINE u32 tunnel_start(const struct connection *c);

INLINE void tunnel_forget(const struct connection *c);

// notice.c

// tunnel_notice is for a segment of a connection that is not followed.
INLINE void tunnel_notice(struct __sk_buff *skb, struct secret_work *w);

// url_notice is for a segment of a followed connection that starts with no TLS and no CONNECT.
INLINE void url_notice(struct __sk_buff *skb, struct secret_work *w);

// proxy_answer.c

// proxy_answer_begin is called when the tunnel is made, and again at the proxy's SYN, which comes
// later with TCP Fast Open.
INLINE void proxy_answer_begin(const struct connection *c);

// proxy_answer_read takes a segment from the proxy, whose data has that sequence number and lies
// between those offsets. It says whether the segment may enter the pod.
GLOBAL bool proxy_answer_read(struct __sk_buff *skb, struct connection *c, u32 seq, u32 from,
			      u32 to);
