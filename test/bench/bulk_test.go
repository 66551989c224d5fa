//go:build bench

package bench

import (
	"fmt"
	"testing"

	"getkloak.io/kloak/test/bench/report"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	// Routes take turns within a large body. Short turns share the machine's changes of speed best,
	// but a download goes on between turns, and its socket's buffer would then hide a difference.
	uploadTurn   = 8 * mib
	downloadTurn = 64 * mib

	// A round's ratio is off by as much as the target allows, so a target needs many.
	targetRounds = 31
	figureRounds = 9
)

// transfer records a table of throughputs, and returns a series for each route.
func transfer(t *testing.T, key, title string, rounds int, w work, routes ...route) []series {
	w.client = tool(t, "go")
	all := measure(t, plan{rounds: rounds, turns: w.parts, batch: 1, countedRounds: 1, sidecarRounds: 2, whole: true}, w, routes...)
	throughput := view{"MB/s", func(microseconds float64) float64 { return float64(w.size) / microseconds }, 1}
	throughput.record(key, fmt.Sprintf("%s, %d MiB", title, w.size/mib), all)
	return all
}

// ofDirect gives a route's throughput over direct's in each round.
func ofDirect(all []series, route int) []float64 {
	return pairwise(all[0].medians(), all[route].medians(), over)
}

func uploadTo(path string, size int) work {
	return work{kind: "upload", size: sized(size, 4*mib), parts: sized(size/uploadTurn, 4), method: "PUT", path: path}
}

func upload(t *testing.T) {
	all := transfer(t, "upload", "Upload", targetRounds, uploadTo("/v1/files", gib/2), withFloor(t, startBulkAPI(t, aes128))...)
	results.AddFigure(floorOf("upload"), ofDirect(all, floorRoute)...)
	results.AddRatio("upload", "Throughput of an upload ÷ direct", report.AtLeast(0.97), ofDirect(all, 1))
}

func downloadOf(size int) work {
	w := work{kind: "download", size: sized(size, 4*mib), parts: sized(size/downloadTurn, 4), method: "GET"}
	w.path = fmt.Sprint("/v1/files?size=", w.size)
	return w
}

func download(t *testing.T) {
	all := transfer(t, "download", "Download", targetRounds, downloadOf(gib/2), withFloor(t, startBulkAPI(t, aes128))...)
	results.AddFigure(floorOf("download"), ofDirect(all, floorRoute)...)
	results.AddRatio("download", "Throughput of a download ÷ direct", report.AtLeast(0.97), ofDirect(all, 1))
}

// uploadInBody has a placeholder at the very end of the body, so that all of it must be read.
func uploadInBody(t *testing.T) {
	api := startBulkAPI(t, aes128)
	all := transfer(t, "in_body", "Upload with `in: body`", figureRounds, uploadTo("/v1/checked", 64*mib), direct(t, api), shared.kloak(t, api, "auth,body"))
	results.AddRatio("in_body", "Throughput of an upload with `in: body` ÷ direct", report.AtLeast(0.2), ofDirect(all, 1))
}

func uploadChaCha20(t *testing.T) {
	api := startBulkAPI(t, chaCha20)
	all := transfer(t, "chacha20", "Upload with ChaCha20", figureRounds, uploadTo("/v1/files", 256*mib), direct(t, api), shared.kloak(t, api, "auth"))
	results.AddFigure(report.Figure{Key: "chacha20", Title: "Throughput of an upload with ChaCha20 ÷ direct"}, ofDirect(all, 1)...)
}
