package supply

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"getkloak.io/kloak/sandbox"
)

// proxyCautions names the secrets' hosts that clients will reach through a proxy that cannot be trusted.
func (s *Supply) proxyCautions() []error {
	setting := func(name string) string {
		lower, _ := lookUp(s.config.Environ, strings.ToLower(name))
		upper, _ := lookUp(s.config.Environ, name)
		return cmp.Or(lower, upper)
	}
	_, err := sandbox.ParseProxy(setting("HTTPS_PROXY"))
	if err == nil || setting("HTTPS_PROXY") == "" {
		return nil
	}
	proxyFor := (&httpproxy.Config{HTTPSProxy: "any.example", NoProxy: setting("NO_PROXY")}).ProxyFunc()
	var hosts []string
	for _, secret := range s.secrets {
		for _, rule := range secret.policy.Hosts {
			host := strings.TrimPrefix(rule.String(), "*")
			example := &url.URL{Scheme: "https", Host: strings.Replace(rule.String(), "*", "any", 1)}
			if proxy, _ := proxyFor(example); proxy != nil && !rule.IsAny() && !secret.policy.In.Login && !slices.Contains(hosts, host) {
				hosts = append(hosts, host)
			}
		}
	}
	if hosts == nil {
		return nil
	}
	return []error{fmt.Errorf("a request through HTTPS_PROXY keeps its placeholder: %w, or add %s to NO_PROXY", err, strings.Join(hosts, ","))}
}
