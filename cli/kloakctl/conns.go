package main

import (
	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/maps"
)

func connsCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "conns", Usage: "list the connections that are being followed",
		Description: examples("These are the open connections to hosts that a pod's secrets name. REASON says why swapping has ended on one.",
			"kloakctl conns --pod shop --host api.stripe.com"),
	}, func(c *cli.Context, s source) error {
		conns, err := s.Connections()
		if err != nil {
			return err
		}
		keep := func(conn maps.Connection) bool {
			return selected(c, "pod", conn.PodName) && selected(c, "host", conn.Host, conn.Remote.Addr().String())
		}
		return showRows(c, "POD LOCAL REMOTE HOST STAGE TLS CIPHER PROTOCOL SWAPS AGE REASON", conns, keep, func(conn maps.Connection) []any {
			var reason string
			if conn.Reason.IsRefusal() {
				reason = conn.Reason.String()
			}
			return []any{
				conn.PodName, conn.Local, conn.Remote, conn.Host, conn.Stage, conn.TLS, conn.Cipher, conn.Protocol, conn.Swaps,
				output.Age(conn.Opened), reason,
			}
		})
	}, "pod", "host")
}
