package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/maps"
)

var yesOrNo = map[bool]string{true: "yes", false: "no"}

func probesCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "probes", Usage: "list the files with TLS that pods have run, and whether their keys are captured",
		Description: examples("A file has a row for each TLS implementation in it.", "kloakctl probes --pod shop"),
	}, func(c *cli.Context, s source) error {
		files, filesErr := loader.ListProbes(s.pinDir)
		names, err := s.podNames()
		if err := cmp.Or(filesErr, err); err != nil {
			return err
		}
		type row struct {
			Path string `json:"path"`
			probes.Stack
			Pods   []string     `json:"pods"`
			PodIDs []maps.PodID `json:"podIDs"`
			Pinned bool         `json:"pinned"`
		}
		var rows []row
		for _, file := range files {
			pods := []string{}
			for _, id := range file.Pods {
				pods = append(pods, cmp.Or(names[id], id.String()))
			}
			for _, stack := range file.Stacks {
				rows = append(rows, row{file.Path, stack, pods, file.Pods, file.Pinned})
			}
		}
		return showRows(c, "FILE TLS SUPPORTED PODS NOTE", rows, func(r row) bool { return selected(c, "pod", r.Pods...) }, func(r row) []any {
			return []any{r.Path, r.Name, yesOrNo[r.Supported], output.List(r.Pods), r.Note}
		})
	}, "pod")
}
