//go:build bench

package bench

import (
	"slices"
	"testing"

	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/bench/report"
)

// No request comes twice within the second over which the audit record sums.
const variety = 4096

var keepAlivePlan = plan{rounds: 11, turns: 150, batch: 8, warmUp: 100, countedRounds: 3}

const unmaskedRoute = floorRoute + 1

// withUnmasked is withFloor with one more: Kloak with `mask: off`.
func withUnmasked(t *testing.T, api *server) []route {
	secret := newSecret(t, "unmasked", api.Value, api.Name, "auth")
	secret.Policy.Mask = secrets.MaskOff
	unmasked := shared.bind(t, api, secret)
	unmasked.name = "mask: off"
	return slices.Insert(withFloor(t, api), unmaskedRoute, unmasked)
}

func keepAlive(t *testing.T, kind, protocol string) {
	const unmaskedFloorRoute = unmaskedRoute + 1
	api := startAPI(t)
	floor := newFloor(t, api, floorReadingREADS_REQUESTS)
	floor.name = "floor, mask: off"
	key, routes := "keepalive_"+kind, slices.Insert(withUnmasked(t, api), unmaskedFloorRoute, floor)
	all := measure(t, keepAlivePlan, work{client: tool(t, "go"), kind: kind, size: 1, varied: variety}, routes...)
	latency.record(key, "Keep-alive request, "+protocol, all)

	added := func(s series) []float64 { return pairwise(s.medians(), all[0].medians(), minus) }
	better := added(all[len(all)-2])
	if other := added(all[len(all)-1]); report.Quantile(other, 0.5) < report.Quantile(better, 0.5) {
		better = other
	}
	share := func(route int) []float64 { return pairwise(added(all[route]), better, over) }
	results.AddFigure(floorOf(key), share(floorRoute)...)
	results.AddFigure(floorOf(key+"_unmasked"), share(unmaskedFloorRoute)...)
	results.AddRatio(key, "Latency added over "+protocol+" ÷ that added by the better sidecar", report.AtMost(0.15), share(1))
	results.AddRatio(key+"_unmasked", "The same with `mask: off`", report.AtMost(0.07), share(unmaskedRoute))
}

var connectPlan = plan{rounds: 11, turns: 30, batch: 4, warmUp: 10, countedRounds: 1}

// stacks are the clients' TLS libraries, and the names of their programs.
var stacks = []struct{ name, tool string }{{"Go", "go"}, {"OpenSSL", "openssl"}}

func newConnection(t *testing.T) {
	routes := withFloor(t, startAPI(t))
	var worse []float64
	for _, stack := range stacks {
		all := measure(t, connectPlan, work{client: tool(t, stack.tool), kind: "connect", varied: variety}, routes...)
		key, ratios := "new_connection_"+stack.tool, pairwise(all[1].medians(), all[0].medians(), over)
		latency.record(key, "New connection, "+stack.name, all)
		results.AddFigure(report.Figure{Key: key, Title: "`new_connection`, " + stack.name + " alone"}, ratios...)
		results.AddFigure(floorOf(key), pairwise(all[floorRoute].medians(), all[0].medians(), over)...)
		if worse == nil || report.Quantile(ratios, 0.5) > report.Quantile(worse, 0.5) {
			worse = ratios
		}
	}
	results.AddRatio("new_connection", "Lookup, handshake and one request ÷ direct; the worse of Go and OpenSSL", report.AtMost(1.04), worse)
}

func otherTraffic(t *testing.T) {
	// With one connection the CPUs would mostly wait for each other, which hides a cost.
	const connections = 32
	other := startAPI(t)
	bound := shared.kloak(t, startAPI(t), "auth")
	bound.to, bound.credential = other, other.Value
	floor := newFloor(t, other, floorReadingREADS_NOTHING)

	all := measure(t, plan{rounds: 21, turns: 100, batch: 2, warmUp: 10, countedRounds: 1},
		work{client: tool(t, "go"), kind: "h1", size: connections, varied: variety}, direct(t, other), bound, floor)
	rate := view{"requests/s", func(microseconds float64) float64 { return connections * 1e6 / microseconds }, connections}
	rate.record("other_traffic", "Host with no secret, 32 connections", all)
	results.AddFigure(floorOf("other_traffic"), ofDirect(all, floorRoute)...)
	results.AddRatio("other_traffic", "Requests a second to a host with no secret ÷ direct", report.AtLeast(0.99), ofDirect(all, 1))
}
