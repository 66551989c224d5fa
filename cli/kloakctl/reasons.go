package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/maps"
)

func reasonsCommand() *cli.Command {
	return &cli.Command{
		Name: "reasons", Usage: "say what a counter or an event's reason means, and what to do about it", ArgsUsage: "[PATTERN...]",
		Description: examples("It needs no root and no data plane.", "kloakctl reasons no_key", "kloakctl reasons 'dns_*' -o json"),
		Action: func(c *cli.Context) error {
			type row struct {
				Reason maps.Reason `json:"reason"`
				Cause  string      `json:"cause"`
				Fix    string      `json:"fix,omitempty"`
			}
			var rows []row
			for _, reason := range maps.Reasons() {
				if !c.Args().Present() || slices.ContainsFunc(c.Args().Slice(), func(p string) bool { return matches(p, reason.String()) }) {
					rows = append(rows, row{reason, reason.Cause(), reason.Fix()})
				}
			}
			if len(rows) == 0 {
				return fmt.Errorf("no reason matches %q: `kloakctl reasons` lists them all", c.Args().Slice())
			}
			return show(c, os.Stdout, rows, func(w io.Writer) error {
				for _, r := range rows {
					fmt.Fprintf(w, "%s\n  %s\n", r.Reason, r.Cause)
					if r.Fix != "" {
						fmt.Fprintf(w, "  Fix: %s\n", r.Fix)
					}
				}
				return nil
			})
		},
	}
}
