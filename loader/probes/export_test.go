package probes

import "time"

// Sweep does now what a Watcher does each minute, with no grace.
func (w *Watcher) Sweep() error { return w.sweep(time.Now()) }
