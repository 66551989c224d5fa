package main

import (
	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/cli/output"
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
