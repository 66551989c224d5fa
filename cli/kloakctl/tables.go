package main

import (
	"cmp"
	"slices"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/cli/sandbox"
	"getkloak.io/kloak/maps"
)

func podsCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "pods", Usage: "list the protected pods",
		Description: examples("With -o json, each pod has its counts by reason.", "kloakctl pods --secret stripe", "kloakctl pods --pod 'prod/*' -o json"),
	}, func(c *cli.Context, s source) error {
		pods, err := s.Pods()
		if err != nil {
			return err
		}
		keep := func(pod maps.PodInfo) bool {
			return selected(c, "pod", pod.Name) && selected(c, "secret", secretsOf(pod)...)
		}
		return showRows(c, "POD ADDRESSES SECRETS CONNS SWAPS LAST-REFUSAL", pods, keep, func(pod maps.PodInfo) []any {
			var refusal string
			if last := pod.LastRefusal; last != nil {
				refusal = last.Reason.String() + ", " + output.Age(last.Time) + " ago"
			}
			swaps := pod.Counts[maps.Reason(bpf.StateReasonREASON_SWAPPED)].Count
			return []any{pod.Name, output.List(pod.Addresses), output.List(secretsOf(pod)), pod.Connections, swaps, refusal}
		})
	}, "pod", "secret")
}

func secretsOf(pod maps.PodInfo) (names []string) {
	for _, binding := range pod.Bindings {
		names = append(names, binding.Secret)
	}
	return names
}

func secretsCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "secrets", Usage: "list the secrets and their policies, without values",
		Description: examples("TAG is the first random letters of the placeholder, to tell which one a client holds.",
			"kloakctl secrets --pod shop", "kloakctl secrets --host api.stripe.com -o json"),
	}, func(c *cli.Context, s source) error {
		secrets, err := s.Secrets()
		if err != nil {
			return err
		}
		allows := func(rule maps.HostRule) bool {
			return selected(c, "host", rule.String()) || rule.MatchesName(c.String("host"))
		}
		keep := func(secret maps.SecretInfo) bool {
			return selected(c, "secret", secret.Name) && selected(c, "pod", secret.Pods...) && slices.ContainsFunc(secret.Hosts, allows)
		}
		return showRows(c, "SECRET LENGTH TAG HOSTS PORTS IN PODS SWAPS", secrets, keep, func(s maps.SecretInfo) []any {
			return []any{s.Name, s.Length, s.Tag, output.List(s.Hosts), portList(s.Ports), s.In, len(s.Pods), s.Swaps}
		})
	}, "secret", "pod", "host")
}

func portList(ports []uint16) string { return cmp.Or(output.List(ports), "any") }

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
			PodID maps.PodID `json:"podID"`
			Pod   string     `json:"pod"`
		}
		var rows []row
		for _, host := range hosts {
			rows = append(rows, row{host, host.Pod, names[host.Pod]})
		}
		keep := func(r row) bool { return selected(c, "host", r.Name) && selected(c, "pod", r.Pod) }
		return showRows(c, "HOST POD VIRTUAL-IPS ADDRESSES AGE", rows, keep, func(r row) []any {
			return []any{r.Name, r.Pod, output.List(r.VirtualIPs), output.List(r.Addresses), output.Age(r.Answered)}
		})
	}, "host", "pod")
}

func sandboxesCommand() *cli.Command {
	return &cli.Command{
		Name: "sandboxes", Usage: "list the sandboxes of `kloakctl run`",
		Description: examples("Each has a data plane of its own, which other commands read with --sandbox PID.", "sudo kloakctl sandboxes"),
		Action: func(c *cli.Context) error {
			type row struct {
				sandbox.Running
				Pod     string   `json:"pod"`
				Secrets []string `json:"secrets"`
			}
			var rows []row
			for _, running := range sandbox.List() {
				state, err := maps.Open(running.PinDir)
				if err != nil { // starting or ending
					continue
				}
				if pods, _ := state.Pods(); len(pods) == 1 {
					rows = append(rows, row{running, pods[0].Name, secretsOf(pods[0])})
				}
				state.Close()
			}
			return showRows(c, "PID POD SECRETS", rows, nil, func(r row) []any { return []any{r.PID, r.Pod, output.List(r.Secrets)} })
		},
	}
}
