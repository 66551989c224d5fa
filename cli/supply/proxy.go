package supply

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"getkloak.io/kloak/maps/diagnosis"
	"getkloak.io/kloak/sandbox"
)

// proxyCautions names the secrets' hosts that clients will reach through a proxy that cannot be trusted.
func (s *Supply) proxyCautions() []error {
	var hints diagnosis.Hints
	variable := hints.ReadProxy(func(name string) string {
		value, _ := lookUp(s.config.Environ, name)
		return value
	})
	_, err := sandbox.ParseProxy(hints.Proxy)
	if variable != "HTTPS_PROXY" {
		err = errors.New("set HTTPS_PROXY to the proxy's http:// port")
	}
	if err == nil || hints.Proxy == "" {
		return nil
	}
	proxyFor := (&httpproxy.Config{HTTPSProxy: "any.example", NoProxy: hints.NoProxy}).ProxyFunc()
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
	return []error{fmt.Errorf("a request through %s keeps its placeholder: %w, or add %s to NO_PROXY", variable, err, strings.Join(hosts, ","))}
}
