package report

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// grid is a table's cells, with the headings first.
type grid [][]string

// Text shows the results for a terminal.
func (r *Results) Text() string {
	var text strings.Builder
	fmt.Fprintln(&text, r.Machine)
	for _, g := range []grid{r.routes(), r.programs(), r.figures(r.Figures), r.figures(r.Targets)} {
		if len(g) > 1 {
			text.WriteString("\n" + g.text())
		}
	}
	if r.Quick {
		text.WriteString("\nThis was a quick run: its figures mean nothing.\n")
	}
	return text.String()
}

// Markdown gives each section that a document can take, by name.
func (r *Results) Markdown() map[string]string {
	return map[string]string{
		"machine":  "Measured on " + r.Machine.String() + "\n",
		"targets":  r.figures(r.Targets).markdown(),
		"figures":  r.figures(r.Figures).markdown(),
		"routes":   r.routes().markdown(),
		"programs": r.programs().markdown(),
	}
}

func (r *Results) figures(figures []Figure) grid {
	g := grid{{"Key", "Measure", "Median", "Spread", "Target"}}
	for _, f := range figures {
		g = append(g, []string{"`" + f.Key + "`", f.Title, withUnit(f.Median, f.Unit), f.spread(), f.verdict(r.Quick)})
	}
	return g
}

func (f Figure) verdict(quick bool) string {
	if f.Target == nil {
		return ""
	}
	bound := "≤ " + withUnit(f.Target.Bound, f.Unit)
	if f.Target.AtLeast {
		bound = "≥ " + withUnit(f.Target.Bound, f.Unit)
	}
	switch {
	case quick:
		return bound
	case f.Target.MetBy(f.Median):
		return bound + ", met"
	}
	return bound + ", **missed**"
}

func (r *Results) routes() grid {
	g := grid{{"Work", "Route", "Median", "Spread", "p99", "CPU", "BPF"}}
	for _, table := range r.Tables {
		title := table.Title
		for _, row := range table.Rows {
			g = append(g, []string{title, row.Route, withUnit(row.Median, table.Unit), row.spread(), optional(row.P99, number), duration(row.CPU), optional(row.BPF, duration)})
			title = ""
		}
	}
	return g
}

// programs leaves out those that take under a hundredth of a row's BPF time.
func (r *Results) programs() grid {
	g := grid{{"Work", "BPF time of each program (runs)"}}
	for _, table := range r.Tables {
		row := table.Rows[min(1, len(table.Rows)-1)]
		var shares []string
		byTime := func(a, b string) int { return cmp.Compare(row.Programs[b].Time, row.Programs[a].Time) }
		for _, name := range slices.SortedFunc(maps.Keys(row.Programs), byTime) {
			if p := row.Programs[name]; p.Time >= row.BPF/100 {
				shares = append(shares, fmt.Sprintf("`%s` %s (%s)", name, duration(p.Time), strconv.FormatFloat(math.Round(p.Runs*10)/10, 'f', -1, 64)))
			}
		}
		if shares != nil {
			g = append(g, []string{table.Title, strings.Join(shares, ", ")})
		}
	}
	return g
}

func (s Summary) spread() string {
	if s.Low == s.High {
		return ""
	}
	return number(s.Low) + " to " + number(s.High)
}

// number shows three significant digits, or all those before the point. A ratio just over 1 gets a
// fourth, or a near miss would read the same as its target.
func number(value float64) string {
	if value >= 1 && value < 1.1 {
		return strconv.FormatFloat(value, 'f', 3, 64)
	}
	decimals := 3
	for size := math.Abs(value); size >= 0.9995 && decimals > 0; size /= 10 {
		decimals--
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func withUnit(value float64, unit string) string {
	return strings.TrimSpace(number(value) + " " + unit)
}

func duration(microseconds float64) string {
	if microseconds >= 10_000 {
		return withUnit(microseconds/1000, "ms")
	}
	return withUnit(microseconds, "µs")
}

func optional(value float64, show func(float64) string) string {
	if value == 0 {
		return ""
	}
	return show(value)
}

func (g grid) text() string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	plain := strings.NewReplacer("`", "", "**", "")
	for _, cells := range g {
		fmt.Fprintln(columns, plain.Replace(strings.Join(cells, "\t")))
	}
	columns.Flush()
	return text.String()
}

func (g grid) markdown() string {
	var text strings.Builder
	for i, cells := range g {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "%s|\n", strings.Repeat("|---", len(cells)))
		}
	}
	return text.String()
}
