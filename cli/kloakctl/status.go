package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	kloak "getkloak.io/kloak/cli"
	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/loader"
	state "getkloak.io/kloak/maps"
)

type status struct {
	Version   string                  `json:"version"` // of kloakctl
	PinDir    string                  `json:"pinDir"`
	DataPlane state.Manifest          `json:"dataPlane"`
	DNS       state.DNSConfig         `json:"dns"`
	Proxies   []state.Proxy           `json:"trustedProxies"`
	Pods      int                     `json:"pods"`
	Links     []loader.Link           `json:"links"`
	Counters  map[state.Reason]uint64 `json:"counters"`
	Maps      []state.MapUsage        `json:"maps"`
}

func statusCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "status", Usage: "show versions, links, counters and how full each map is",
		Description: examples("The table leaves out counters at zero.", "kloakctl status", "kloakctl status -o json | jq .counters.swapped"),
	}, func(c *cli.Context, s source) error {
		report := status{Version: kloak.Version, PinDir: s.pinDir}
		var pods []state.PodInfo
		var errs [7]error
		report.DataPlane, errs[0] = state.ReadManifest(s.pinDir)
		report.DNS, errs[1] = s.DNS()
		pods, errs[2] = s.Pods()
		report.Links, errs[3] = loader.ListLinks(s.pinDir)
		report.Counters, errs[4] = s.Counters()
		report.Maps, errs[5] = s.Usage()
		report.Proxies, errs[6] = s.Proxies()
		if err := cmp.Or(errs[:]...); err != nil {
			return err
		}
		report.Pods, report.Links = len(pods), append([]loader.Link{}, report.Links...)
		return show(c, os.Stdout, report, report.print)
	})
}

func (s status) print(w io.Writer) error {
	plane := fmt.Sprintf("%s (layout %d, build %.12s)", s.DataPlane.Version, s.DataPlane.Layout, s.DataPlane.Build)
	if s.DataPlane.Upgrading {
		plane += ", upgrade unfinished: the agent's next start completes it"
	}
	err := output.Table(w, "", [][]any{
		{"kloakctl", s.Version}, {"data plane", plane}, {"pinned in", s.PinDir},
		{"trusted DNS", output.List(s.DNS.Trusted)}, {"virtual IPs", output.List(s.DNS.VirtualIPRanges)},
		{"trusted proxies", output.List(s.Proxies)}, {"pods", s.Pods}, {"links", len(s.Links)},
	}, func(row []any) []any { return row })

	counted := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Counters)), func(r state.Reason) bool { return s.Counters[r] == 0 })
	fmt.Fprintln(w)
	err = cmp.Or(err, output.Table(w, "COUNTER COUNT", counted, func(r state.Reason) []any { return []any{r, s.Counters[r]} }))
	fmt.Fprintln(w)
	return cmp.Or(err, output.Table(w, "MAP ENTRIES MAX FULL", s.Maps, func(m state.MapUsage) []any {
		return []any{m.Name, m.Entries, m.Max, fmt.Sprintf("%d%%", 100*m.Entries/m.Max)}
	}))
}
