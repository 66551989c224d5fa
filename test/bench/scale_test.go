//go:build bench

package bench

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

// large is kept from `adopt` for `scale`, since attaching its pods is most of their time.
var large fleet

func largeFleet(t *testing.T) *fleet {
	if large.node == nil {
		large.node = install(t, "large")
	}
	return &large
}

func adopt(t *testing.T) {
	f := largeFleet(t)
	f.grow(t, sized(250, 3), 4, startAPI(t), tool(t, "go"))
	f.restart(t, "adopt", report.AtMost(1000))
}

// restart times what a new agent asks of the loader before it is ready, and its check of each pod.
func (f *fleet) restart(t *testing.T, key string, target *report.Target) {
	var times []float64
	f.record.Leave()
	defer f.startRecord(t)
	for range 3 {
		testnet.Must(t, f.Close())
		start := time.Now()
		next, err := loader.Install(loader.Options{PinDir: f.pinDir, Build: f.build})
		testnet.Must(t, err)
		f.Loader = next
		known, knownErr := f.State().Pods()
		attached, attachedErr := f.AttachedPods()
		f.reconcile(t)
		times = append(times, time.Since(start).Seconds()*1e3)

		testnet.Must(t, errors.Join(knownErr, attachedErr))
		if f.Outcome() != loader.Adopted || len(known) != len(f.pods) || len(attached) != len(f.pods) {
			t.Fatalf("%s with %d known and %d attached pods, not adopted with %d", f.Outcome(), len(known), len(attached), len(f.pods))
		}
	}
	title := fmt.Sprintf("The loader's time to adopt %d pods with %d values", len(f.pods), len(f.desired.Secrets))
	results.AddFigure(report.Figure{Key: key, Title: title, Unit: "ms", Target: target}, times...)
}

func scale(t *testing.T) {
	pods, values, connections := sized(512, 4), sized(maps.MaxSecrets, 64), sized(10_000, 20)
	api, w := startAPI(t), work{client: tool(t, "go"), kind: "h1", size: 1, varied: variety}
	one, many := &fleet{node: install(t, "small")}, largeFleet(t)
	// Each has its own copy of the client, so that a handshake runs one installation's probe.
	oneClient := tool(t, "go")
	one.grow(t, 1, 1, api, oneClient)
	oneRoute := one.route("one of each", one.pods[0], api)
	oneRoute.program = oneClient
	many.grow(t, pods, values/pods, api, w.client)
	holders := many.hold(t, connections, api, w)

	all := measure(t, plan{turns: 10, batch: 100, warmUp: 200, countedRounds: 15}, w, oneRoute, many.route("at scale", many.pods[pods/2], api))
	title := fmt.Sprintf("BPF time per request with %d values, %d pods and %d connections ÷ with one of each", values, pods, connections)
	results.AddRatio("scale", title, report.AtMost(1.1), pairwise(all[1].bpf(), all[0].bpf(), over))
	results.AddFigure(report.Figure{Key: "scale_one", Title: "BPF time per request with one value, pod and connection", Unit: "µs"}, all[0].bpf()...)
	results.AddFigure(report.Figure{Key: "scale_many", Title: "The same at scale, on one of the connections", Unit: "µs"}, all[1].bpf()...)
	results.AddFigure(report.Figure{Key: "scale_spread", Title: "The same at scale, on each connection in turn", Unit: "µs"}, many.visit(t, holders, connections)...)

	many.recordMemoryAtScale(t, connections)
	many.restart(t, "adopt_at_scale", nil)
}

// hold opens connections, spread over the pods, and makes a swapped request on each.
func (f *fleet) hold(t *testing.T, connections int, api *server, w work) []*client {
	clients := make([]*client, len(f.pods))
	for i, p := range f.pods {
		w.size, w.varied = (connections+i)/len(f.pods), 16
		r := f.route(p.Name, p, api)
		r.floats = true
		clients[i] = r.launch(t, w)
		t.Cleanup(func() { _ = clients[i].stop() })
		// A few at a time keep both CPUs busy, and the resolver within a lookup's patience.
		if i >= 4 {
			clients[i-4].do(t, 0)
		}
	}
	for _, c := range clients {
		c.do(t, 1)
	}
	if followed := f.entries(t)[bpf.PatchMapConnections]; followed != connections {
		t.Fatalf("the kernel follows %d connections, not %d", followed, connections)
	}
	return clients
}

// visit gives the BPF time of a request whose connection has long left the CPU's caches.
func (f *fleet) visit(t *testing.T, clients []*client, connections int) (times []float64) {
	f.setTimers(t, 1)
	defer f.setTimers(t, 0)
	for range 3 {
		before := f.timers(t)
		for _, c := range clients {
			c.do(t, 1)
		}
		var visit round
		visit.addPrograms(before, f.timers(t), float64(connections))
		times = append(times, visit.bpf)
	}
	return times
}
