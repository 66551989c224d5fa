package sandbox

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/sandbox/relay"
)

// Stand-ins for proxies' names follow this address, which is in a reserved range.
var proxyStandIns = netip.MustParseAddr("253.0.0.0")

// ParseProxy reads a value of HTTPS_PROXY. No error repeats its login.
func ParseProxy(setting string) (maps.Proxy, error) {
	if !strings.Contains(setting, "://") {
		setting = "http://" + setting
	}
	return maps.ParseProxy(strings.TrimSpace(setting))
}

// ownProxies takes both spellings, since clients differ in which they prefer. One that cannot be
// read is left out.
func ownProxies(getenv func(string) string) (proxies []maps.Proxy) {
	for _, name := range []string{"https_proxy", "HTTPS_PROXY"} {
		if proxy, err := ParseProxy(getenv(name)); err == nil && !slices.Contains(proxies, proxy) {
			proxies = append(proxies, proxy)
		}
	}
	return proxies
}

// placeProxies notes where the data plane will see each proxy, and gives the hosts file for that.
// A name gets a stand-in, and is resolved outside at each connection: so the command cannot choose
// among its search domains, and no address is trusted for longer than the name has it.
func (g *gateway) placeProxies(hosts string, proxies []maps.Proxy) string {
	standIn := proxyStandIns
	for _, proxy := range proxies {
		name := proxy.Host.String()
		addrs := relay.Loopbacks[:]
		if network, isAddress := proxy.Host.Network(); isAddress {
			addrs = []netip.Addr{network.Addr()}
		} else if !isLocalhost(name) {
			if g.standIns[standIn] != name {
				standIn = standIn.Next()
				g.standIns[standIn] = name
				hosts = fmt.Sprintf("%s %s\n%s", standIn, name, withoutName(hosts, proxy.Host))
			}
			addrs, proxy.HasStandIn = []netip.Addr{standIn}, true
			g.proxies = append(g.proxies, proxy)
		}
		for _, addr := range addrs {
			g.proxies = append(g.proxies, maps.Proxy{Host: secrets.AddressRule(relay.Alias(addr)), Port: proxy.Port})
		}
	}
	return hosts
}

func withoutName(hosts string, name secrets.HostRule) string {
	return editLines(hosts, func(words []string) []string {
		if !slices.ContainsFunc(words, name.MatchesName) {
			return nil
		}
		if kept := slices.DeleteFunc(words, name.MatchesName); len(kept) > 1 {
			return kept
		}
		return []string{}
	})
}

// checkProxies finds a secret that the command could get back: the relay refuses a connection to a
// published port, but a proxy on this machine would not.
func (g *gateway) checkProxies(bound []maps.Secret) error {
	for _, secret := range bound {
		for _, p := range g.published {
			if ports := secret.Policy.Ports; len(g.proxies) > 0 && (len(ports) == 0 || slices.Contains(ports, p.Outside)) &&
				slices.ContainsFunc(secret.Policy.Hosts, g.meansLoopback) {
				return fmt.Errorf("nothing is swapped through HTTPS_PROXY, since it could take %s to the published port %d: "+
					"give that secret its own port", secret.Name, p.Outside)
			}
		}
	}
	return nil
}

func (g *gateway) meansLoopback(rule secrets.HostRule) bool {
	for name, addrs := range g.names {
		if rule.IsName() && rule.MatchesName(name) && slices.ContainsFunc(addrs, netip.Addr.IsLoopback) {
			return true
		}
	}
	return !rule.IsAny() && (isLocalhost(rule.String()) || slices.ContainsFunc(relay.Loopbacks[:], rule.MatchesAddr))
}
