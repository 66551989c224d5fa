// Putting a host's virtual IP in place of its addresses.
//
// Every address record gets the same virtual IP, and no other byte of the message moves. A client
// that tries each record in turn thus connects as often as there are real addresses, and the
// rotation takes it to each of them.
#pragma once

#include "common/packet.h"
#include "exchange.h"

// virtual_ip_get finds or allocates the host's virtual IP, if the response can be given one.
GLOBAL bool virtual_ip_get(struct exchange *x)
{
	const struct dns_settings *config = dns_config_get();

	if (!x || !config)
		return false;

	const struct pod *pod = bpf_map_lookup_elem(&pods, &x->pod);

	if (!pod || pod->flags & POD_NO_VIRTUAL_IP)
		return false;
	if (x->message.is_cut || x->answer.is_partial || x->answer.is_signed) {
		exchange_report(x, REASON_DNS_NOT_REWRITTEN);
		return false;
	}

	const struct virtual_range *range = x->question.type == TYPE_A ? &config->v4 : &config->v6;

	if (!range->size)
		return false;
	if (virtual_ip_find(range, x->host, &x->virtual_ip))
		return true;

	x->new_virtual_ip.host = x->host;
	x->new_virtual_ip.name = x->question.host.name;
	if (!virtual_ip_claim(range, &x->new_virtual_ip, &x->virtual_ip)) {
		exchange_report(x, REASON_VIRTUAL_IPS_FULL);
		return false;
	}
	count(x->pod, REASON_VIRTUAL_IP_ALLOCATED);
	return true;
}

// address_replace changes the copy of the message, and adds the change to the checksum.
GLOBAL int address_replace(struct exchange *x, u32 offset)
{
	if (!x)
		return 0;

	struct addr old, *addr = &x->virtual_ip;

	address_read(&x->message, offset, x->question.type, &old);
	if (x->question.type == TYPE_A)
		__builtin_memcpy(message_at(&x->message, offset), &addr->bytes[12], sizeof(__be32));
	else
		__builtin_memcpy(message_at(&x->message, offset), addr, sizeof(*addr));

	u16 change = checksum_fold(
	    (u32)bpf_csum_diff((__be32 *)&old, sizeof(old), (__be32 *)addr, sizeof(*addr), 0));

	// Bytes at an odd offset count with their halves exchanged (RFC 1071, section 2).
	x->checksum += offset % 2 ? __builtin_bswap16(change) : change;
	return 0;
}

// response_rewrite rewrites the response in the UDP datagram at an offset, and gives the verdict.
GLOBAL int response_rewrite(struct __sk_buff *skb, struct exchange *x, u32 udp)
{
	u32 i;

	if (!x)
		return VERDICT_NEXT;
	x->checksum = 0;
	for_range (i, 0, x->answer.count) {
		const struct dns_record *record = answer_record(&x->answer, i);

		if (record)
			address_replace(x, record->data);
	}

	// The change to the checksum field cancels the change to the data, so a sum over the whole
	// packet that a device has reported stays right. A field left for a device to fill is left
	// alone.
	if (bpf_skb_store_bytes(skb, udp + sizeof(struct udphdr), x->message.bytes,
				at_most(x->message.length - 1, MESSAGE_SIZE - 1) + 1, 0) ||
	    bpf_l4_csum_replace(skb, udp + offsetof(struct udphdr, check), 0, x->checksum,
				BPF_F_MARK_MANGLED_0)) {
		// It may be half written. The client will ask again.
		exchange_report(x, REASON_PACKET_ERROR);
		return VERDICT_DROP;
	}
	count(x->pod, REASON_DNS_REWRITTEN);
	return VERDICT_NEXT;
}
