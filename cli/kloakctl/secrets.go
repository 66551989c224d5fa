package main

import (
	"cmp"
	"slices"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
)

func secretsCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "secrets", Usage: "list the secrets and their policies, without values",
		Description: examples("TAG is the first random letters of the placeholder, to tell which one a client holds.",
			"kloakctl secrets --pod shop", "kloakctl secrets --host api.stripe.com -o json"),
	}, func(c *cli.Context, s source) error {
		listed, err := s.Secrets()
		if err != nil {
			return err
		}
		allows := func(rule secrets.HostRule) bool {
			return selected(c, "host", rule.String()) || rule.MatchesName(c.String("host"))
		}
		keep := func(secret maps.SecretInfo) bool {
			return selected(c, "secret", secret.Name) && selected(c, "pod", secret.Pods...) && slices.ContainsFunc(secret.Hosts, allows)
		}
		return showRows(c, "SECRET LENGTH TAG HOSTS PORTS IN PODS SWAPS MASK ALLOW", listed, keep, func(s maps.SecretInfo) []any {
			return []any{s.Name, s.Length, s.Tag, output.List(s.Hosts), portList(s.Ports), s.In, len(s.Pods), s.Swaps, s.Mask, ruleList(s.Allow)}
		})
	}, "secret", "pod", "host")
}

func portList(ports []uint16) string { return cmp.Or(output.List(ports), "any") }

func ruleList(rules []secrets.AllowRule) string { return cmp.Or(secrets.JoinAllow(rules), "any") }
