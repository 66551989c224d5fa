package diagnosis

import (
	"slices"

	"getkloak.io/kloak/maps"
)

// Steps are what traffic must get past on the way to a swap, in order.
var Steps = []string{"dns", "host", "library", "key", "cipher", "stream", "policy", "place"}

var reasonsOfSteps = map[string][]string{
	"dns": slices.Concat(dnsFaults, []string{
		"dns_not_rewritten", "virtual_ips_full", mistypedHost, siblingHost, hostAlias, maps.SignUnresolvedHost, maps.SignNoSuchHost,
	}),
	"host":    {"virtual_ip_unknown", "not_tls", "wrong_server_name", "connections_full", "other_interface", "untrusted_proxy", "no_tunnel", "tunnel_unread", unsupportedProxy},
	"library": {"no_key", "keys_full", "key_unreadable"},
	"cipher":  {"unsupported_cipher"},
	"policy":  {"wrong_host", "wrong_port", "wrong_host_header", "echo_request", "secret_changed", "request_not_allowed", "request_ambiguous"},
	"place": {
		"in_other_header", "in_url", "in_body", "outside_login", "placeholder_altered", "too_late", "unsafe_cut", "crowded_record",
		"hpack_no_fit", "field_too_long", maps.SignSigV4, maps.SignHashedLogin, maps.SignUnboundPlaceholder,
	},
}

// StepOf gives the step at which a refusal's or a finding's reason stops traffic.
func StepOf(reason string) string {
	for step, reasons := range reasonsOfSteps {
		if slices.Contains(reasons, reason) {
			return step
		}
	}
	return "stream"
}
