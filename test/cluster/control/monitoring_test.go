//go:build cluster

package control

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal([]byte(readFile(t, chart+"/monitoring/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets[0].Expr)
	}
	return queries
}

func TestAlertsFireForTheirFaults(t *testing.T) {
	_, err := cluster.Run("", "promtool", "test", "rules", "testdata/alerts_test.yaml")
	check(t, err)
}

func TestDashboardQueriesParse(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "5m"))
	}
	output, err := cluster.Run(rules, "promtool", "check", "rules", "/dev/stdin")
	check(t, err)
	wantText(t, output, "SUCCESS")
}

// A query for a name that nothing exports is not an error to Prometheus. It just never fires.
func TestMonitoringUsesNamesThatExist(t *testing.T) {
	queries := readFile(t, chart+"/monitoring/alerts.yaml") + strings.Join(dashboardQueries(t), "\n")
	sources, err := filepath.Glob("../../../kube/*/*.go")
	check(t, err)
	var code string
	for _, path := range sources {
		if !strings.HasSuffix(path, "_test.go") {
			code += readFile(t, path)
		}
	}
	for _, metric := range regexp.MustCompile(`kloak_\w+`).FindAllString(queries, -1) {
		if !strings.Contains(code, `"`+strings.TrimSuffix(metric, "_bucket")+`"`) {
			t.Errorf("nothing exports %s", metric)
		}
	}

	known := map[string][]string{}
	for _, reason := range maps.Reasons() {
		known["reason"] = append(known["reason"], reason.String())
	}
	specs, err := bpf.Specs()
	check(t, err)
	for _, spec := range specs {
		for name := range spec.Maps {
			known["map"] = append(known["map"], name)
		}
	}
	for _, matcher := range regexp.MustCompile(`(reason|map)[=!]~?"([^"]*)"`).FindAllStringSubmatch(queries, -1) {
		for name := range strings.SplitSeq(matcher[2], "|") {
			if !slices.Contains(known[matcher[1]], name) {
				t.Errorf("there is no %s %s", matcher[1], name)
			}
		}
	}
	for _, reason := range maps.Reasons() {
		if notRefusals := regexp.MustCompile(`reason!~"[^"]*\b` + reason.String() + `\b`); notRefusals.MatchString(queries) == reason.IsRefusal() {
			t.Errorf("the dashboard's panel of refusals is wrong about %s", reason)
		}
	}
}
