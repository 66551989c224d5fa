package report

import "slices"

// Summary is the median of the rounds, and their spread: the lower and the upper quartile.
type Summary struct {
	Median float64 `json:"median"`
	Low    float64 `json:"low"`
	High   float64 `json:"high"`
}

// Summarize needs at least one round.
func Summarize(rounds []float64) Summary {
	return Summary{Median: Quantile(rounds, 0.5), Low: Quantile(rounds, 0.25), High: Quantile(rounds, 0.75)}
}

// Quantile gives the value that a share of the values lies below, interpolating between two.
func Quantile(values []float64, share float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	rank := share * float64(len(sorted)-1)
	below := int(rank)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (rank-float64(below))*(sorted[above]-sorted[below])
}
