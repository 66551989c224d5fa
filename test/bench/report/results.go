// Package report holds the benchmark's results, and shows them as text, Markdown and a chart.
package report

import (
	"encoding/json"
	"fmt"
	"os"
)

// Results is the content of bin/bench.json.
type Results struct {
	Machine Machine `json:"machine"`
	// Quick is true of a run that only checked the benchmark, and Complete of one with every part.
	Quick    bool `json:"quick"`
	Complete bool `json:"complete"`
	// Ratios has the median of each of Targets.
	Ratios  map[string]float64 `json:"ratios"`
	Targets []Figure           `json:"targets"`
	Figures []Figure           `json:"figures"`
	Tables  []Table            `json:"tables"`
}

// Figure is one result, over the rounds of a run.
type Figure struct {
	Key   string `json:"key"`
	Title string `json:"title"`
	Unit  string `json:"unit,omitempty"`
	Summary
	Target *Target `json:"target,omitempty"`
}

// Target is a bound that a figure's median should keep.
type Target struct {
	Bound   float64 `json:"bound"`
	AtLeast bool    `json:"atLeast"` // otherwise at most
}

// AtMost is an upper bound.
func AtMost(bound float64) *Target { return &Target{Bound: bound} }

// AtLeast is a lower bound.
func AtLeast(bound float64) *Target { return &Target{Bound: bound, AtLeast: true} }

// MetBy tells whether a value keeps the bound.
func (t Target) MetBy(value float64) bool {
	if t.AtLeast {
		return value >= t.Bound
	}
	return value <= t.Bound
}

// Table is one kind of work, done over several routes. The first is the baseline.
type Table struct {
	Key   string `json:"key"`
	Title string `json:"title"`
	Unit  string `json:"unit"`
	Rows  []Row  `json:"rows"`
}

// Row is what one route did. Its summary and P99 are in the table's unit.
type Row struct {
	Route string `json:"route"`
	Summary
	// P99 is the slowest hundredth, and is left out where there are under 100 samples.
	P99     float64 `json:"p99,omitempty"`
	Samples int     `json:"samples"`
	// CPU and BPF are microseconds for each request.
	CPU      float64            `json:"cpu"`
	BPF      float64            `json:"bpf,omitempty"`
	Programs map[string]Program `json:"programs,omitempty"`
}

// Program is one BPF program's runs and microseconds for each request.
type Program struct {
	Runs float64 `json:"runs"`
	Time float64 `json:"time"`
}

// New starts the results of a run on this machine.
func New(quick bool) Results {
	return Results{Machine: thisMachine(), Quick: quick, Ratios: map[string]float64{}}
}

// AddRatio records a headline ratio, given its value in each round.
func (r *Results) AddRatio(key, title string, target *Target, rounds []float64) {
	figure := Figure{Key: key, Title: title, Summary: Summarize(rounds), Target: target}
	r.Targets, r.Ratios[key] = append(r.Targets, figure), figure.Median
}

// AddFigure records any other figure, given its value in each round.
func (r *Results) AddFigure(figure Figure, rounds ...float64) {
	figure.Summary = Summarize(rounds)
	r.Figures = append(r.Figures, figure)
}

// Save writes the results as JSON.
func (r *Results) Save(path string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// Load reads what Save wrote.
func Load(path string) (*Results, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r Results
	if err := json.Unmarshal(text, &r); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return &r, nil
}
