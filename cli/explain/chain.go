package explain

import (
	"slices"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

const (
	swapped        = maps.Reason(bpf.StateReasonREASON_SWAPPED)
	followed       = maps.Reason(bpf.StateReasonREASON_CONNECTION_FOLLOWED)
	keyCaptured    = maps.Reason(bpf.StateReasonREASON_KEY_CAPTURED)
	keyFound       = maps.Reason(bpf.StateReasonREASON_KEY_FOUND)
	dnsQuery       = maps.Reason(bpf.StateReasonREASON_DNS_QUERY)
	dnsLearned     = maps.Reason(bpf.StateReasonREASON_DNS_LEARNED)
	untrustedProxy = maps.Reason(bpf.StateReasonREASON_UNTRUSTED_PROXY)
	noKey          = maps.Reason(bpf.StateReasonREASON_NO_KEY)
)

// link is one thing that traffic must get past on the way to a swap.
type link struct {
	name     string
	progress maps.Reason // counted when something gets past
	counted  string      // what that count is of
	refusals []string
	// What it means when nothing has got past and nothing was refused.
	idleCause, idleFix string
}

const (
	linkDNS     = "dns"
	linkLibrary = "library"
	linkStream  = "stream" // takes every refusal that no other link lists
)

var chain = []link{
	{
		name: linkDNS, progress: dnsLearned, counted: "trusted answers",
		refusals:  []string{"dns_untrusted", "dns_unsolicited", "dns_malformed", "names_full"},
		idleCause: "The pod has not looked up any of its secrets' hosts.",
		idleFix: "Check that the hosts (getkloak.io/hosts) have the very name that the client uses, and that the client " +
			"resolves it through plain DNS or a trusted HTTP proxy: not a hosts file, DNS over HTTPS or an address that it kept.",
	},
	{
		name: "host", progress: followed, counted: "connections to its hosts",
		refusals:  []string{"virtual_ip_unknown", "not_tls", "wrong_server_name", "connections_full", "other_interface", "untrusted_proxy", "tunnel_unread"},
		idleCause: "The pod has opened no TCP connection to any of its secrets' hosts.",
		idleFix: "Check that the host is reachable, and that the client uses neither QUIC nor a SOCKS or https:// proxy. If it refuses reserved " +
			`addresses, set getkloak.io/virtual-ip: "false" on the pod, or pass --no-virtual-ip to kloakctl run.`,
	},
	{
		name: linkLibrary, progress: keyCaptured, counted: "keys captured",
		refusals:  []string{"keys_full", "key_unreadable"},
		idleCause: "No probe saw a key for the pod's last connection: its TLS library is not probed, or the handshake or a proxy's tunnel failed first.",
		idleFix:   noKey.Fix(),
	},
	{
		name: "key", progress: keyFound, counted: "keys matched to connections",
		refusals:  []string{"no_key"},
		idleCause: "No connection has got as far as an encrypted record from the client.",
		idleFix:   "Check that the TLS handshake succeeds, and that the client trusts the server's certificate.",
	},
	{name: "cipher", progress: keyFound, refusals: []string{"unsupported_cipher"}},
	{name: linkStream, progress: keyFound},
	{name: "policy", progress: swapped, refusals: []string{"wrong_host", "wrong_port", "wrong_host_header", "echo_request", "secret_changed"}},
	{
		name: "place", progress: swapped, counted: "swaps",
		refusals: []string{
			"in_other_header", "in_url", "in_body", "outside_login", "placeholder_altered", "too_late", "unsafe_cut", "crowded_record",
			"hpack_no_fit", "field_too_long",
		},
		idleCause: "Requests were read, and had no placeholder in a place that was searched.",
		idleFix: "Check that the client sends the placeholder as it is, not hashed, signed or compressed. If it goes in a " +
			"URL, a body or another header, add url, body or header:NAME to the secret's places (getkloak.io/in).",
	},
}

// These cost a virtual IP, never a swap.
var harmless = []string{"dns_not_rewritten", "virtual_ips_full"}

func linkOf(reason maps.Reason) string {
	if slices.Contains(harmless, reason.String()) {
		return linkDNS
	}
	for _, l := range chain {
		if slices.Contains(l.refusals, reason.String()) {
			return l.name
		}
	}
	return linkStream
}
