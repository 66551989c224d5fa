package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/cli/explain"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
)

func explainCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "explain", Usage: "say why a pod's secrets are or are not being swapped", ArgsUsage: "[POD]",
		Description: examples(
			"For each secret it says that it is swapped, or gives the cause and the fix. The status is 0 only if each was swapped lately.\n"+
				"POD is NAMESPACE/NAME, a name or an id, and may be left out where there is only one.",
			"kloakctl explain prod/shop", "kloakctl explain shop --secret stripe -o json"),
	}, func(c *cli.Context, s source) error {
		if c.NArg() > 1 {
			return usageError(c, errors.New("explain takes one pod"))
		}
		facts, err := s.facts(c.Args().First(), c.String("secret"))
		if err != nil {
			return err
		}
		if s.pinDir != c.String("pin-dir") {
			facts.Hints.Wording = diagnosis.Flags // it is a sandbox's
		}
		report := explain.Explain(facts)
		if err := show(c, os.Stdout, report, report.Print); err != nil || report.Swapping {
			return err
		}
		return errReported
	}, "secret")
}

// facts is about the pod of that name, or the only pod, and those of its secrets that match.
func (s source) facts(name, secretPattern string) (explain.Facts, error) {
	facts := explain.Facts{Name: name}
	pods, podsErr := s.Pods()
	secrets, secretsErr := s.Secrets()
	links, linksErr := loader.ListLinks(s.pinDir)
	files, filesErr := loader.ListProbes(s.pinDir)
	if err := cmp.Or(podsErr, secretsErr, linksErr, filesErr); err != nil {
		return facts, err
	}
	pods = slices.DeleteFunc(pods, func(pod maps.PodInfo) bool {
		return !slices.ContainsFunc([]string{"", pod.Name, path.Base(pod.Name), pod.ID.String(), pod.UID}, func(known string) bool {
			return strings.EqualFold(known, strings.TrimSpace(name))
		})
	})
	if len(pods) > 1 {
		return facts, fmt.Errorf("%d pods could be meant, such as %s (id %s) and %s (id %s): name one in full, or by its id",
			len(pods), pods[0].Name, pods[0].ID, pods[1].Name, pods[1].ID)
	}
	if len(pods) == 0 {
		return facts, nil
	}
	facts.Pod = &pods[0]
	facts.Attached = slices.ContainsFunc(links, func(link loader.Link) bool {
		return link.Pod == facts.Pod.ID && link.Program == bpf.NodeProgram && link.Target != 0
	})
	facts.Probes = slices.DeleteFunc(files, func(file probes.Probe) bool { return !slices.Contains(file.Pods, facts.Pod.ID) })
	facts.Secrets = secrets
	facts.Asked = func(secret string) bool { return secretPattern == "" || matches(secretPattern, secret) }
	return facts, nil
}
