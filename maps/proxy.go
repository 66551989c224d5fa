package maps

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/internal/typed"
	"getkloak.io/kloak/maps/secrets"
)

// How many proxies a node can trust.
const (
	MaxProxyNetworks = int(bpf.PatchProxyLimitPROXY_NETWORKS_MAX)
	MaxProxyNames    = int(bpf.PatchProxyLimitPROXY_NAMES_MAX)
)

// Proxy is an HTTP proxy that is trusted to lead a CONNECT to the host that it names.
type Proxy struct {
	Host secrets.HostRule // one name, an address or a network
	Port uint16           // 0 for any
	// HasStandIn is for a name that is reached by another proxy's address. No lookup of it is trusted, and a CONNECT may give it as its Host.
	HasStandIn bool
}

// ParseProxies reads a list of HOST, HOST:PORT and http:// URLs. A host is a name, an address or a
// CIDR. No error repeats a URL's login.
func ParseProxies(list string) (proxies []Proxy, err error) {
	items := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for i, item := range items {
		proxy, err := ParseProxy(item)
		if name := proxy.Host.String(); err == nil && proxy.Host.IsName() && (!strings.Contains(name, ".") || strings.HasSuffix(name, ".svc")) {
			err = fmt.Errorf("%s is a short name, and only the name that DNS answers for is trusted: write it in full, as in squid.egress.svc.cluster.local:3128", typed.Quote(name))
		}
		// A comma or space in a password cuts it off from the @ that shows what it is.
		if err != nil && strings.Contains(strings.Join(items[i+1:], ""), "@") {
			err = fmt.Errorf("proxy %d is not valid, and is not shown since it may hold a password: write HOST:PORT, with no login", i+1)
		}
		if err != nil {
			return nil, err
		}
		if !slices.Contains(proxies, proxy) {
			proxies = append(proxies, proxy)
		}
	}
	return proxies, checkProxies(proxies)
}

// ParseProxy reads one item of such a list.
func ParseProxy(text string) (proxy Proxy, err error) {
	host, port, err := splitProxy(text)
	if err != nil {
		return Proxy{}, err
	}
	if err := proxy.Host.UnmarshalText([]byte(host)); err != nil {
		return Proxy{}, err
	}
	if network, _ := proxy.Host.Network(); proxy.Host.IsAny() || proxy.Host.IsWildcard() || network.Bits() == 0 {
		return Proxy{}, fmt.Errorf("%s would let a pod choose its proxy: name each, as in proxy.example.com:3128", typed.Quote(host))
	}
	if port == "" {
		return proxy, nil
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if proxy.Port = uint16(number); err != nil || number == 0 {
		return Proxy{}, fmt.Errorf("the port of %s is not a number from 1 to 65535: write HOST:PORT, as in proxy.example.com:3128", proxy.Host)
	}
	return proxy, nil
}

func splitProxy(text string) (host, port string, err error) {
	hasScheme := strings.Contains(text, "://")
	if !hasScheme && !strings.Contains(text, "@") {
		if host, port, err = net.SplitHostPort(text); err != nil || port == "" {
			return text, "", nil
		}
		return host, port, nil
	}
	if !hasScheme {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		return "", "", errors.New("the proxy's URL is not valid: write http://HOST:PORT, and percent-encode any sign in a login")
	case u.Scheme != "http":
		return "", "", fmt.Errorf("the proxy's URL starts with %s://, and only a plain CONNECT is read: use the proxy's http:// port", u.Scheme)
	case u.Port() == "":
		return u.Hostname(), "80", nil
	}
	return u.Hostname(), u.Port(), nil
}

func checkProxies(proxies []Proxy) error {
	names := 0
	for _, proxy := range proxies {
		if proxy.Host.IsName() {
			names++
		}
	}
	if names > MaxProxyNames || len(proxies)-names > MaxProxyNetworks {
		return fmt.Errorf("more proxies than the limit of %d names and %d addresses: list their network as a CIDR", MaxProxyNames, MaxProxyNetworks)
	}
	return nil
}

// String gives the proxy in the form that ParseProxy reads.
func (p Proxy) String() string {
	if p.Port == 0 {
		return p.Host.String()
	}
	return net.JoinHostPort(p.Host.String(), strconv.Itoa(int(p.Port)))
}

// MarshalText is String.
func (p Proxy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText is ParseProxy.
func (p *Proxy) UnmarshalText(text []byte) (err error) {
	*p, err = ParseProxy(string(text))
	return err
}
