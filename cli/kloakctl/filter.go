package main

import (
	"path"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

var filterUsage = map[string]string{
	"pod":    "only pods that match `PATTERN`, such as shop, prod/shop or 'prod/*'",
	"secret": "only secrets that match `PATTERN`, such as stripe or prod/stripe/key",
	"host":   "only hosts that match `PATTERN`, such as '*.stripe.com'",
}

// selected reports whether any of the names passes a filter flag. With the flag unset, all pass.
func selected(c *cli.Context, flag string, names ...string) bool {
	pattern := c.String(flag)
	return pattern == "" || slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) })
}

// matches tries a shell pattern on each run of a name's parts, so that prod/stripe/key is found by
// stripe, by prod/stripe and by prod.
func matches(pattern, name string) bool {
	parts, length := strings.Split(name, "/"), strings.Count(pattern, "/")+1
	for i := 0; i+length <= len(parts); i++ {
		if found, _ := path.Match(strings.ToLower(pattern), strings.ToLower(strings.Join(parts[i:i+length], "/"))); found {
			return true
		}
	}
	return false
}
