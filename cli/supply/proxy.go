package supply

import (
	"cmp"
	"errors"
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
	variable := "HTTPS_PROXY"
	_, err := sandbox.ParseProxy(setting(variable))
	if setting(variable) == "" {
		variable, err = "ALL_PROXY", errors.New("set HTTPS_PROXY to the proxy's http:// port")
	}
	if err == nil || setting(variable) == "" {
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
	return []error{fmt.Errorf("a request through %s keeps its placeholder: %w, or add %s to NO_PROXY", variable, err, strings.Join(hosts, ","))}
}
