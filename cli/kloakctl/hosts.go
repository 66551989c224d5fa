package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/maps"
)

func hostsCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "hosts", Usage: "list the hosts that pods have looked up, with their virtual IPs",
		Description: examples("A row with no pod is a virtual IP that is being retained.", "kloakctl hosts --host '*.stripe.com'"),
	}, func(c *cli.Context, s source) error {
		hosts, hostsErr := s.Hosts()
		names, err := s.podNames()
		if err := cmp.Or(hostsErr, err); err != nil {
			return err
		}
		type row struct {
			maps.Host
			PodName string `json:"pod"`
		}
		var rows []row
		for _, host := range hosts {
			rows = append(rows, row{host, names[host.Pod]})
		}
		keep := func(r row) bool { return selected(c, "host", r.Name) && selected(c, "pod", r.PodName) }
		return showRows(c, "HOST POD VIRTUAL-IPS ADDRESSES AGE", rows, keep, func(r row) []any {
			return []any{r.Name, r.PodName, output.List(r.VirtualIPs), output.List(r.Addresses), output.Age(r.Answered)}
		})
	}, "host", "pod")
}
