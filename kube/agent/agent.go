// Package agent makes one node's data plane follow Kubernetes. It decides nothing about traffic,
// and keeps nothing that it cannot read again from the API, the node or the pinned maps.
//
//	API server, controller ── cluster ──┐
//	runtime ───── NRI hooks ─┐          ├── plan ── reconcile ──> maps, links
//	cgroups ───── discovery ─┴─ sandboxes            └─ gate ───> the pod's containers may start
//	                         └─ probes ─┬─ hold ────────────────> uprobes, then their handshakes
//	                                    └─ heal ────────────────> connections from before
//	maps ──────── diagnosis ─── reporter ───────────────────────> the pod's events
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"getkloak.io/kloak/kube/agent/host"
	"getkloak.io/kloak/kube/agent/nri"
	"getkloak.io/kloak/kube/bulletin"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
)

// Agent serves one node.
type Agent struct {
	config              Config
	log                 *slog.Logger
	host                *host.Host
	cluster             *cluster
	sandboxes           *sandboxes
	progress            *progress
	holds               *holds
	toDiscover, toProbe *requests
	reporter            *reporter
	metrics             *metrics
	offered             offers // only the reconciler's

	reading sync.Mutex // keeps a pod's last reading after all others

	plane    atomic.Pointer[plane]         // nil until this agent is the node's writer
	written  atomic.Pointer[snapshot]      // what the maps hold; nil if the last sync left something out
	listed   atomic.Pointer[[]nri.Sandbox] // what the runtime had when it last connected
	standby  atomic.Bool                   // it waits for another agent to exit
	informed atomic.Bool                   // it has read all that its pods depend on
	fed      atomic.Bool                   // it has reached the controller once
	synced   atomic.Bool
	hasNRI   atomic.Bool
}

type plane struct {
	*loader.Loader
	watcher    *loader.Watcher
	leaveAudit func()
}

func newAgent(config Config, node *host.Host) *Agent {
	a := &Agent{
		config: config, log: config.Log, host: node,
		progress: newProgress(), toDiscover: newRequests(), toProbe: newRequests(), holds: newHolds(),
	}
	a.sandboxes = newSandboxes(a.progress.change)
	a.metrics = newMetrics(config.Registry, a.state)
	a.reporter = newReporter(bulletin.New(config.Client, eventSource(config.NodeName), config.Log), a.metrics)
	return a
}

// Ready fails until the agent serves its node, or could as soon as the agent before it exits.
func (a *Agent) Ready() error {
	switch {
	case !a.informed.Load():
		return errors.New("the node's pods have not been read from the API server yet, or their Secrets from the controller")
	case !a.fed.Load():
		return fmt.Errorf("no Secret could reach the node: %w", a.cluster.secrets.Err())
	case !a.synced.Load() && !a.standby.Load():
		return errors.New("the data plane has not been synced yet")
	}
	return nil
}

// Run serves the node until the context ends. It detaches nothing then.
func (a *Agent) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer func() {
		cancel()
		workers.Wait()
		if l := a.plane.Load(); l != nil {
			l.leaveAudit()
			l.Close()
		}
	}()

	// These start before the lock is free, so that taking over from another agent is quick.
	a.cluster = watchCluster(ctx, a.config, a.progress.change, a.toDiscover.add)
	workers.Go(func() { a.reconcileLoop(ctx) })
	workers.Go(func() { a.discoverLoop(ctx) })
	workers.Go(func() { a.probeLoop(ctx) })
	workers.Go(func() { a.reporter.board.Run(ctx) })
	if a.config.NRISocket != "" {
		workers.Go(func() { nri.Run(ctx, a.config.NRISocket, runtimeHooks{a}, a.log) })
	}

	if err := a.install(ctx); err != nil {
		return err
	}
	workers.Go(func() { a.refreshLoop(ctx) })
	a.reportLoop(ctx)
	return nil
}

// install takes the node's lock, and with it the pods that the kernel has. They stay bound until
// the API or the node shows them gone.
func (a *Agent) install(ctx context.Context) error {
	l, err := loader.InstallContext(ctx, loader.Options{PinDir: a.config.PinDir, Version: a.config.Version, Waiting: func() {
		a.log.Info("waiting for the node's other agent to exit")
		a.standby.Store(true)
	}})
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // the heap in which the programs were prepared
	pods, podsErr := l.State().Pods()
	inUse, linksErr := l.AttachedPods()
	probes, probesErr := loader.ListProbes(a.config.PinDir)
	watcher, watchErr := a.watchPrograms(ctx, l)
	if err := errors.Join(podsErr, linksErr, probesErr, watchErr); err != nil {
		return errors.Join(err, l.Close())
	}
	leaveAudit, err := a.startAudit(l.State())
	if err != nil {
		return errors.Join(err, l.Close())
	}
	for _, probe := range probes {
		inUse = append(inUse, probe.Pods...)
	}
	a.sandboxes.adopt(pods, inUse)
	a.plane.Store(&plane{l, watcher, leaveAudit})
	a.progress.change()
	a.log.Info("took charge of the data plane", "outcome", l.Outcome(), "pods", len(pods))
	return nil
}

// state is nil until the agent is the node's writer.
func (a *Agent) state() *maps.State {
	if l := a.plane.Load(); l != nil {
		return l.State()
	}
	return nil
}
