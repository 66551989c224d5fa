package diagnosis

import (
	"cmp"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// ReadProxy takes a workload's proxy from its environment, and names the variable that has it.
func (h *Hints) ReadProxy(getenv func(string) string) (variable string) {
	setting := func(name string) string { return cmp.Or(getenv(strings.ToLower(name)), getenv(name)) }
	variable = "HTTPS_PROXY"
	if setting(variable) == "" {
		variable = "ALL_PROXY"
	}
	h.Proxy, h.NoProxy = setting(variable), setting("NO_PROXY")
	return variable
}

// proxyFor gives the proxy through which the pod's environment sends a host, or nil.
func (d *diagnosis) proxyFor(host string) *url.URL {
	config := httpproxy.Config{HTTPSProxy: d.Proxy, NoProxy: d.NoProxy}
	proxy, err := config.ProxyFunc()(&url.URL{Scheme: "https", Host: host})
	if err != nil || proxy == nil {
		return nil
	}
	return &url.URL{Scheme: proxy.Scheme, Host: proxy.Host}
}

// proxyOfHosts is proxyFor any of the secret's names.
func (s secret) proxyOfHosts() *url.URL {
	for _, rule := range s.policy.Hosts {
		if proxy := s.proxyFor(strings.Replace(rule.String(), "*", "any", 1)); rule.IsName() && proxy != nil {
			return proxy
		}
	}
	return nil
}
