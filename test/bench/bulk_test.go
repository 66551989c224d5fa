//go:build bench

package bench

import (
	"fmt"
	"testing"

	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/bench/report"
)

const mib = 1 << 20

// Routes take turns with each body. The machine's speed changes within a second, and short turns
// share that best.
var (
	targetPlan = plan{rounds: 11, turns: 40, batch: 1, warmUp: 2, countedRounds: 1, sidecarRounds: 1}
	figurePlan = plan{rounds: 5, turns: 8, batch: 1, warmUp: 2, countedRounds: 1}
)

// transfer records a table of throughputs, and returns a series for each route.
func transfer(t *testing.T, key, title string, p plan, w work, routes ...route) []series {
	w.client = tool(t, "go")
	all := measure(t, p, w, routes...)
	throughput := view{"MB/s", func(microseconds float64) float64 { return float64(w.size) / microseconds }, 1}
	throughput.record(key, fmt.Sprintf("%s, %d MiB", title, w.size/mib), all)
	return all
}

// ofDirect gives a route's throughput over direct's in each round: the median over its turns.
func ofDirect(all []series, route int) (ratios []float64) {
	for i, r := range all[route].timed {
		ratios = append(ratios, report.Quantile(pairwise(all[0].timed[i].times, r.times, over), 0.5))
	}
	return ratios
}

func bodySize() int { return sized(16*mib, 4*mib) }

func uploadTo(path string) work {
	return work{kind: "upload", size: bodySize(), method: "PUT", path: path}
}

func downloading() work {
	return work{kind: "download", size: bodySize(), method: "GET", path: fmt.Sprint("/v1/files?size=", bodySize())}
}

func upload(t *testing.T) {
	all := transfer(t, "upload", "Upload", targetPlan, uploadTo("/v1/files"), withFloor(t, startBulkAPI(t, aes128))...)
	results.AddFigure(floorOf("upload"), ofDirect(all, floorRoute)...)
	results.AddRatio("upload", "Throughput of an upload ÷ direct", report.AtLeast(0.97), ofDirect(all, 1))
}

func download(t *testing.T) {
	all := transfer(t, "download", "Download", targetPlan, downloading(), withUnmasked(t, startBulkAPI(t, aes128))...)
	results.AddFigure(report.Figure{Key: "download_unmasked", Title: "`download` with `mask: off`"}, ofDirect(all, unmaskedRoute)...)
	results.AddFigure(floorOf("download"), ofDirect(all, floorRoute)...)
	results.AddRatio("download", "Throughput of a download ÷ direct", report.AtLeast(0.97), ofDirect(all, 1))
}

func downloadMasked(t *testing.T) {
	api := startBulkAPI(t, aes128)
	secret := newSecret(t, "api", api.Value, api.Name, "auth")
	secret.Policy.Mask = secrets.MaskAll
	all := transfer(t, "mask_all", "Download with `mask: all`", figurePlan, downloading(), direct(t, api), shared.bind(t, api, secret))
	results.AddFigure(report.Figure{Key: "mask_all", Title: "Throughput of a download with `mask: all` ÷ direct"}, ofDirect(all, 1)...)
}

// uploadInBody has a placeholder at the very end of the body, so that all of it must be read.
func uploadInBody(t *testing.T) {
	api := startBulkAPI(t, aes128)
	all := transfer(t, "in_body", "Upload with `in: body`", figurePlan, uploadTo("/v1/checked"), direct(t, api), shared.kloak(t, api, "auth,body"), newFloor(t, api, floorReadingREADS_BODIES))
	results.AddFigure(floorOf("in_body"), ofDirect(all, floorRoute)...)
	results.AddRatio("in_body", "Throughput of an upload with `in: body` ÷ direct", report.AtLeast(0.2), ofDirect(all, 1))
}

func uploadChaCha20(t *testing.T) {
	api := startBulkAPI(t, chaCha20)
	all := transfer(t, "chacha20", "Upload with ChaCha20", figurePlan, uploadTo("/v1/files"), direct(t, api), shared.kloak(t, api, "auth"))
	results.AddFigure(report.Figure{Key: "chacha20", Title: "Throughput of an upload with ChaCha20 ÷ direct"}, ofDirect(all, 1)...)
}
