//go:build bench

package bench

import (
	"cmp"
	"slices"

	"getkloak.io/kloak/test/bench/report"
)

func each[T any](items []T, f func(T) float64) []float64 {
	values := make([]float64, len(items))
	for i, item := range items {
		values[i] = f(item)
	}
	return values
}

// pairwise combines what two routes did in the same rounds.
func pairwise(a, b []float64, f func(a, b float64) float64) []float64 {
	values := make([]float64, len(a))
	for i := range a {
		values[i] = f(a[i], b[i])
	}
	return values
}

func minus(a, b float64) float64 { return a - b }
func over(a, b float64) float64  { return a / b }

// medians gives the median time of each round.
func (s series) medians() []float64 {
	return each(s.timed, func(r round) float64 { return report.Quantile(r.times, 0.5) })
}

// bpf gives the BPF time of each counted round.
func (s series) bpf() []float64 {
	return each(s.counted, func(r round) float64 { return r.bpf })
}

// view turns the microseconds that a piece of work took into a table's unit.
type view struct {
	unit     string
	convert  func(microseconds float64) float64
	requests float64 // in each piece of work
}

var latency = view{"µs", func(microseconds float64) float64 { return microseconds }, 1}

var milliseconds = view{"ms", func(microseconds float64) float64 { return microseconds / 1000 }, 1}

func (v view) row(s series) report.Row {
	var times []float64
	for _, r := range s.timed {
		times = append(times, r.times...)
	}
	row := report.Row{
		Route:   s.route,
		Summary: report.Summarize(each(s.medians(), v.convert)),
		Samples: len(times),
		CPU:     report.Quantile(each(s.timed, func(r round) float64 { return r.cpu }), 0.5) / v.requests,
	}
	if len(times) >= 100 {
		row.P99 = v.convert(report.Quantile(times, 0.99))
	}
	if len(s.counted) > 0 {
		middle := slices.SortedFunc(slices.Values(s.counted), func(a, b round) int { return cmp.Compare(a.bpf, b.bpf) })[len(s.counted)/2]
		row.BPF, row.Programs = middle.bpf/v.requests, map[string]report.Program{}
		for name, p := range middle.programs {
			row.Programs[name] = report.Program{Runs: p.Runs / v.requests, Time: p.Time / v.requests}
		}
	}
	return row
}

// record adds a table to the results.
func (v view) record(key, title string, all []series) {
	table := report.Table{Key: key, Title: title, Unit: v.unit}
	for _, s := range all {
		table.Rows = append(table.Rows, v.row(s))
	}
	results.Tables = append(results.Tables, table)
}
