package secrets

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/idna"

	"getkloak.io/kloak/maps/internal/typed"
)

var errNoHosts = errors.New("no host is listed: name the hosts that may receive the value, such as api.example.com, or * for any host")

// Underscores are not legal in host names, but resolvers and clients accept them, as they do
// hyphens in the third and fourth place.
var nameProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

var mappedIPv4 = netip.MustParsePrefix("::ffff:0:0/96")

// ParseHosts reads a list of names, wildcards such as *.example.com, addresses, CIDRs and `*`. It
// keeps their order and drops repeats. One bad item refuses the whole list.
func ParseHosts(list string) ([]HostRule, error) {
	var rules []HostRule
	for _, item := range typed.Items(list) {
		words := strings.Fields(item)
		for _, word := range words {
			// A stray space must not turn "* example.com" into "any host".
			if len(words) > 1 && !strings.ContainsAny(strings.TrimSuffix(word, "."), ".:") {
				return nil, fmt.Errorf("host %s has a space in it: remove it, or put a comma between two hosts", typed.Quote(item))
			}
			rule, err := parseHost(word)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(rules, rule) {
				rules = append(rules, rule)
			}
			if len(rules) > MaxHosts {
				return nil, errTooManyHosts
			}
		}
	}
	if len(rules) == 0 {
		return nil, errNoHosts
	}
	return rules, nil
}

var errTooManyHosts = fmt.Errorf("more hosts than the limit of %d per secret: use a wildcard such as *.example.com, or a CIDR", MaxHosts)

func parseHost(text string) (HostRule, error) {
	if text == "*" {
		return HostRule{any: true}, nil
	}
	bare := text
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") && strings.Contains(text, ":") {
		bare = text[1 : len(text)-1]
	}
	if addr, err := netip.ParseAddr(bare); err == nil {
		if addr.Zone() != "" {
			return HostRule{}, fmt.Errorf("address %s has a zone: write %s", typed.Quote(text), addr.WithZone(""))
		}
		return networkRule(netip.PrefixFrom(addr, addr.BitLen()))
	}
	if network, err := netip.ParsePrefix(bare); err == nil {
		return networkRule(network)
	}
	if addr, bits, ok := strings.Cut(text, "/"); ok && typed.IsDigits(bits) && net.ParseIP(addr) != nil {
		return HostRule{}, fmt.Errorf("network %s has a bad prefix length: it is at most 32 for IPv4 and 128 for IPv6", typed.Quote(text))
	}
	if strings.ContainsAny(text, "/@?#") {
		return HostRule{}, urlError(text)
	}
	if host, port, err := net.SplitHostPort(text); err == nil && host != "" && typed.IsDigits(port) {
		return HostRule{}, fmt.Errorf("host %s has a port: write %s, and list %s as the port", typed.Quote(text), typed.Quote(host), typed.Quote(port))
	}
	return nameRule(text)
}

// urlError repeats only the host, since the rest of a URL may hold a credential.
func urlError(text string) error {
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" {
		return errors.New("a URL stands in place of a host: write only the host's name, such as api.example.com")
	}
	if u.Port() != "" {
		return fmt.Errorf("a URL stands in place of a host: write %s, and list %s as the port", typed.Quote(u.Hostname()), typed.Quote(u.Port()))
	}
	return fmt.Errorf("a URL stands in place of a host: write %s", typed.Quote(u.Hostname()))
}

func networkRule(network netip.Prefix) (HostRule, error) {
	if network != network.Masked() {
		return HostRule{}, fmt.Errorf("network %s has bits set beyond its prefix: write %s for the network, or %s for one address",
			network, network.Masked(), network.Addr())
	}
	if network.Addr().Is4In6() {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-mappedIPv4.Bits())
	}
	// The kernel keeps IPv4 addresses inside that range.
	if network.Overlaps(mappedIPv4) {
		return HostRule{}, fmt.Errorf("network %s would cover every IPv4 address too: write a narrower one, such as 2000::/3, or * for any host", network)
	}
	return HostRule{network: network}, nil
}

func nameRule(text string) (HostRule, error) {
	domain, wildcard := strings.CutPrefix(text, "*.")
	name, err := asciiName(domain)
	if err != nil {
		return HostRule{}, fmt.Errorf("host %s %w", typed.Quote(text), err)
	}
	if wildcard {
		name = "." + name
	}
	rule := HostRule{name: name}
	if length := len(rule.String()); length > maxNameLength {
		return HostRule{}, fmt.Errorf("host %s has %d bytes, and the limit is %d", typed.Quote(text), length, maxNameLength)
	}
	return rule, nil
}

// asciiName gives a name as DNS and the ClientHello carry it. Its errors continue a sentence.
func asciiName(text string) (string, error) {
	switch {
	case len(text) > 4*maxNameLength:
		return "", fmt.Errorf("is longer than the limit of %d bytes", maxNameLength)
	case strings.Contains(text, "*"):
		return "", errors.New("has a misplaced *: a wildcard is the whole first label, as in *.example.com")
	case strings.HasPrefix(text, "."):
		return "", errors.New("starts with a dot: write *.example.com for the names below a domain, and example.com for the domain")
	}
	name, err := nameProfile.ToASCII(strings.ToValidUTF8(text, "\uFFFD"))
	if err != nil {
		return "", errors.New("is not a valid international name: write it as DNS has it, with xn-- labels")
	}
	labels := strings.Split(strings.TrimSuffix(name, "."), ".")
	for _, label := range labels {
		if label == "" {
			return "", errors.New("has an empty label: write a name such as api.example.com")
		}
		if len(label) > maxLabelLength {
			return "", fmt.Errorf("has a label of %d bytes, and the limit is %d", len(label), maxLabelLength)
		}
		if i := typed.FirstOutside(label, "-_"); i >= 0 {
			return "", fmt.Errorf("has the character %q: a name has letters, digits, hyphens and dots, and commas separate hosts", label[i])
		}
	}
	if typed.IsDigits(labels[len(labels)-1]) {
		return "", errors.New("is neither a name nor an address: write an address such as 192.0.2.1, or a CIDR such as 192.0.2.0/24")
	}
	return strings.Join(labels, "."), nil
}
