//go:build bench

package bench

import (
	"math/rand/v2"
	"slices"
	"testing"

	"getkloak.io/kloak/test/bench/report"
	"getkloak.io/kloak/test/testnet"
)

// plan says how often work is done. Each round has new clients. In each of its turns every route
// does a batch, in a new order, so that a change in the machine's speed falls on all alike.
type plan struct {
	rounds, turns, batch int
	warmUp               int  // not timed, at the start of a round
	countedRounds        int  // further rounds, in which the programs time themselves
	sidecarRounds        int  // if not 0, the rounds after these have no sidecars
	whole                bool // the turns of a round are the parts of one piece of work
}

func (p plan) sized() plan {
	brief := plan{rounds: min(p.rounds, 2), turns: 1, batch: min(p.batch, 10), countedRounds: min(p.countedRounds, 1), whole: p.whole}
	if p.whole {
		brief.turns = p.turns
	}
	return sized(p, brief)
}

// round is what one route did in one round.
type round struct {
	times    []float64 // of each piece of work, in microseconds
	cpu      float64   // microseconds for each, as is bpf
	bpf      float64
	programs map[string]report.Program
}

// series is all the rounds of one route.
type series struct {
	route          string
	timed, counted []round
}

// measure returns a series for each route. A first route without Kloak is shown to need the value.
func measure(t *testing.T, p plan, w work, routes ...route) []series {
	t.Helper()
	if w.kind != "empty-write" && w.kind != "shell" && routes[0].node == nil {
		wantPlaceholderRefused(t, routes[0], w)
	}
	p = p.sized()
	all := make([]series, len(routes))
	for number := range p.rounds {
		running := routes
		if p.sidecarRounds > 0 && number >= p.sidecarRounds {
			running = slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return r.to.Upstream != nil })
		}
		for i, r := range runRound(t, p, w, running, false) {
			all[i].route, all[i].timed = routes[i].name, append(all[i].timed, r)
		}
	}
	if p.countedRounds == 0 {
		return all
	}

	// Counting reads the clock twice for each run of a program, so timed rounds go without it.
	withKloak := slices.DeleteFunc(slices.Clone(routes), func(r route) bool { return r.node == nil })
	for _, r := range withKloak {
		r.node.setTimers(t, 1)
		defer r.node.setTimers(t, 0)
	}
	for range p.countedRounds {
		for i, r := range runRound(t, p, w, withKloak, true) {
			s := &all[slices.IndexFunc(routes, func(r route) bool { return r.name == withKloak[i].name })]
			if r.bpf == 0 {
				t.Fatalf("no BPF program ran for route %s", withKloak[i].name)
			}
			s.route, s.counted = withKloak[i].name, append(s.counted, r)
		}
	}
	return all
}

func runRound(t *testing.T, p plan, w work, routes []route, isCounted bool) []round {
	t.Helper()
	clients, rounds := make([]*client, len(routes)), make([]round, len(routes))
	for i, r := range routes {
		clients[i] = r.start(t, w)
		clients[i].do(t, p.warmUp)
	}
	count := float64(p.turns * p.batch)
	if p.whole {
		count = 1
	}
	for range p.turns {
		for _, i := range rand.Perm(len(routes)) {
			c, r := clients[i], &rounds[i]
			var before map[string]timer
			if isCounted {
				before = c.node.timers(t)
			}
			cpu := c.cpu(t)
			r.times = append(r.times, c.do(t, p.batch)...)
			r.cpu += (c.cpu(t) - cpu) / count
			if isCounted {
				r.addPrograms(before, c.node.timers(t), count)
			}
		}
	}
	for i, c := range clients {
		if p.whole {
			var sum float64
			for _, part := range rounds[i].times {
				sum += part
			}
			rounds[i].times = []float64{sum}
		}
		testnet.Must(t, c.stop())
	}
	return rounds
}

// addPrograms adds each program's runs and microseconds between two readings, for one of count.
func (r *round) addPrograms(before, after map[string]timer, count float64) {
	if r.programs == nil {
		r.programs = map[string]report.Program{}
	}
	for name, now := range after {
		if runs := float64(now.Runs-before[name].Runs) / count; runs > 0 {
			took := float64(now.Nanoseconds-before[name].Nanoseconds) / 1e3 / count
			r.programs[name] = report.Program{Runs: r.programs[name].Runs + runs, Time: r.programs[name].Time + took}
			r.bpf += took
		}
	}
}
