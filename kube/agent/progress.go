package agent

import (
	"context"
	"sync"
)

// progress counts changes to the reconciler's inputs, so that others can wait until what they
// have seen is in the kernel.
type progress struct {
	pending chan struct{}

	mu               sync.Mutex
	changes, applied uint64
	moved            chan struct{} // closed and replaced after each pass
}

func newProgress() *progress {
	return &progress{pending: make(chan struct{}, 1), moved: make(chan struct{}), changes: 1}
}

// change asks for a pass.
func (p *progress) change() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changes++
	wake(p.pending)
}

// mark stands for every change so far.
func (p *progress) mark() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changes
}

// finish ends a pass that applied every change up to a mark.
func (p *progress) finish(mark uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.applied = mark
	close(p.moved)
	p.moved = make(chan struct{})
}

// await tests a condition now and after each pass, until it holds or the context ends.
func (p *progress) await(ctx context.Context, holds func(applied uint64) bool) bool {
	for {
		p.mu.Lock()
		applied, moved := p.applied, p.moved
		p.mu.Unlock()
		if holds(applied) {
			return true
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return false
		}
	}
}

// catchUp waits until every change so far is applied.
func (p *progress) catchUp(ctx context.Context) bool {
	mark := p.mark()
	return p.await(ctx, func(applied uint64) bool { return applied >= mark })
}
