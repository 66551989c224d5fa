// What a pod sends, as it arrives on the node's end of its veth.
#include "private.h"

// Neighbour discovery and DHCP use addresses that are not the pod's, and that no router forwards.
INLINE bool source_is_local(const struct addr *source)
{
	const u32 *words = (const u32 *)source;

	if (addr_is_v4(source))
		return !words[3];
	return !(words[0] | words[1] | words[2] | words[3]) ||
	       (words[0] & bpf_htonl(0xffc00000)) == bpf_htonl(0xfe800000);
}

INLINE int drop(u64 pod, enum reason reason)
{
	pod_count(pod, reason);
	return VERDICT_DROP;
}

// A guess at the pod behind each interface, which saves a lookup when the pod bears it out.
static u64 likely_pods[PODS_MAX];

INLINE u64 *likely_pod(u32 index)
{
	return &likely_pods[index % PODS_MAX];
}

// pod_of_veth takes the guess, and corrects it.
INLINE struct pod *pod_of_veth(u32 index, u64 *id)
{
	struct pod *pod = bpf_map_lookup_elem(&pods, id);

	if (likely(pod && pod->veth == index))
		return pod;

	u64 *found = bpf_map_lookup_elem(&veths, &index);

	if (!found)
		return NULL;
	*id = *likely_pod(index) = *found;
	return bpf_map_lookup_elem(&pods, id);
}

// unfollowed_data gives the verdict on data of a connection that has no entry. Inlined, it costs
// the verifier a tenth more.
GLOBAL int unfollowed_data(struct __sk_buff *skb, struct request_work *w)
{
	if (!w || closed_has(&w->key))
		return VERDICT_DROP;
	tunnel_notice(skb, &w->secret);
	return VERDICT_NEXT;
}

SEC("tcx/ingress")
int patch(struct __sk_buff *skb)
{
	struct response_work *area = work_area();

	if (!area || !packet_is_ip(skb))
		return VERDICT_NEXT;

	struct request_work *w = &area->request;
	struct packet *p = &w->packet;

	w->key.pod = ONCE(*likely_pod(skb->ifindex));

	bool is_whole = packet_parse(skb, p);
	// A later fragment names no connection. It is useless without the first, which does.
	bool is_segment = is_whole && p->protocol == IPPROTO_TCP && !p->is_later_fragment;

	if (is_segment) {
		is_whole = segment_parse(skb, &w->tcp);
		if (is_whole && upload_may_be(w) && upload_pass(skb, w))
			return VERDICT_NEXT;
	}

	struct pod *pod = pod_of_veth(skb->ifindex, &w->key.pod);
	u64 id = w->key.pod;

	if (!pod)
		return VERDICT_NEXT;
	if (unlikely(!is_whole))
		return drop(id, REASON_PACKET_ERROR);
	// Errors that quote a patched packet would go to whoever has the false address.
	if (unlikely(!pod_has_address(pod, &p->source)) &&
	    (p->protocol == IPPROTO_TCP || !source_is_local(&p->source)))
		return drop(id, REASON_FALSE_SOURCE);
	if (p->is_v6 && ipv6_is_extension(p->protocol) && !p->is_later_fragment)
		return drop(id, REASON_TCP_UNSUPPORTED);
	if (!dns_may_leave(skb, &w->tcp, is_segment))
		return VERDICT_DROP;
	if (!is_segment)
		return VERDICT_NEXT;

	bool has_data = segment_has_data(&w->tcp);

	if (w->tcp_header.rst && !has_data)
		return VERDICT_NEXT;

	struct connection *c = connection_find(&w->key);

	if (!c)
		return has_data ? unfollowed_data(skb, w) : VERDICT_NEXT;
	if (has_data)
		connection_prefetch(c);
	if (!download_ignores_ack(c, bpf_ntohl(w->tcp_header.ack_seq)))
		reply_note_ack(c, &w->tcp_header);
	if (c->stage == STAGE_PASSING && !c->stream.patched) {
		// A kept connection to a proxy carries requests for any host.
		if (c->tls.version == TLS_UNKNOWN && !is_tunnel(c))
			url_notice(skb, &w->secret);
		return VERDICT_NEXT;
	}
	// A pure ACK is the chance to free the pages of a connection that then falls idle.
	if (segment_is_bare(&w->tcp) && c->stage != STAGE_RESET &&
	    c->stream.first_page == c->stream.last_page)
		return VERDICT_NEXT;
	return engine_segment(skb, c, w, pod->generation);
}
