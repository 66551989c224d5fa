package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// panels are the chart's tables, two to a line. Latency is drawn as what a route adds to direct.
var panels = []struct {
	key   string
	added bool
}{
	{"keepalive_h1", true}, {"keepalive_h2", true},
	{"new_connection_go", true}, {"new_connection_openssl", true},
	{"upload", false}, {"download", false},
}

// The layout, in pixels.
const (
	panelWidth  = 420
	panelHeight = 170
	margin      = 20
	barLeft     = 70
	barLength   = 230
	barHeight   = 16
	barPitch    = 23
)

// Chart draws the medians as SVG.
func (r *Results) Chart() (string, error) {
	var svg strings.Builder
	width, height := 2*panelWidth+margin, (len(panels)+1)/2*panelHeight+margin
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Kloak beside a direct connection and two sidecars</title>
<rect width="100%%" height="100%%" fill="#fff"/>
`, width, height)
	for i, panel := range panels {
		at := slices.IndexFunc(r.Tables, func(t Table) bool { return t.Key == panel.key })
		if at < 0 {
			return "", fmt.Errorf("the chart needs the table %s", panel.key)
		}
		fmt.Fprintf(&svg, "<g transform=\"translate(%d %d)\">\n", margin+i%2*panelWidth, margin+i/2*panelHeight)
		r.Tables[at].draw(&svg, panel.added)
		svg.WriteString("</g>\n")
	}
	return svg.String() + "</svg>\n", nil
}

func (t Table) draw(svg *strings.Builder, added bool) {
	rows, base, note := t.Rows, 0.0, "Throughput; longer is better"
	if added {
		rows, base = t.Rows[1:], t.Rows[0].Median
		note = "Added to direct's " + withUnit(base, t.Unit) + "; shorter is better"
	}
	fmt.Fprintf(svg, "<text y=\"12\" font-weight=\"bold\">%s</text>\n", html.EscapeString(t.Title))
	fmt.Fprintf(svg, "<text y=\"30\" font-size=\"12\" fill=\"#59636e\">%s</text>\n", html.EscapeString(note))

	longest := 0.0
	for _, row := range rows {
		longest = max(longest, row.Median-base)
	}
	for i, row := range rows {
		value, top, length := row.Median-base, 40+i*barPitch, 0.0
		label, colour := withUnit(value, t.Unit), "#afb8c1"
		if value > 0 {
			length = barLength * value / longest
		}
		if added && value >= 0 {
			label = "+" + label
		}
		if row.Route == "Kloak" {
			colour = "#0969da"
		}
		baseline := top + barHeight - 3
		fmt.Fprintf(svg, `<text y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%[1]d">%[9]s</text>`+"\n",
			baseline, html.EscapeString(row.Route), barLeft, top, length, barHeight, colour, barLeft+length+6, html.EscapeString(label))
	}
}
