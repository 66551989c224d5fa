package secrets

import (
	"net/netip"
	"strings"
)

// HostRule says where a value may go: to a name, to the names below a domain, to a network, or to
// any host. ParseHosts makes them. Equal rules compare equal.
type HostRule struct {
	name    string // as in name_rules: a wildcard starts with its dot
	network netip.Prefix
	any     bool
}

// AddressRule gives the rule for one address.
func AddressRule(addr netip.Addr) HostRule {
	addr = addr.Unmap()
	return HostRule{network: netip.PrefixFrom(addr, addr.BitLen())}
}

// IsAny reports whether the rule is `*`.
func (r HostRule) IsAny() bool { return r.any }

// IsName reports whether the rule is a name or a wildcard such as `*.example.com`.
func (r HostRule) IsName() bool { return r.name != "" }

// IsWildcard reports whether the rule is of the form `*.example.com`.
func (r HostRule) IsWildcard() bool { return strings.HasPrefix(r.name, ".") }

// Network gives the addresses of an address rule.
func (r HostRule) Network() (netip.Prefix, bool) { return r.network, r.network.IsValid() }

// MatchesName reports whether the rule covers a name, given in ASCII.
func (r HostRule) MatchesName(name string) bool {
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	if r.IsWildcard() {
		return len(name) > len(r.name) && strings.HasSuffix(name, r.name)
	}
	return r.any || r.IsName() && name == r.name
}

// MatchesAddr reports whether the rule lists an address.
func (r HostRule) MatchesAddr(addr netip.Addr) bool {
	return r.any || r.network.Contains(addr.Unmap())
}

// String gives the rule in the form that ParseHosts reads.
func (r HostRule) String() string {
	switch {
	case r.any:
		return "*"
	case r.IsWildcard():
		return "*" + r.name
	case r.network.IsSingleIP():
		return r.network.Addr().String()
	case r.network.IsValid():
		return r.network.String()
	}
	return r.name
}

// MarshalText is String.
func (r HostRule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads one rule.
func (r *HostRule) UnmarshalText(text []byte) (err error) {
	*r, err = parseHost(string(text))
	return err
}
