// Package audit writes the record: a line of JSON for each swap, refusal and masking, and for each
// gap among them. docs/audit.md describes the lines.
package audit

import (
	"context"
	"fmt"
	"io"
	"time"

	"getkloak.io/kloak/maps"
)

// StandardOutput stands for that, where a flag names the record's file.
const StandardOutput = "-"

// Options say where the record goes.
type Options struct {
	// Output gets one Write for each line, which keeps that whole in a pipe that others write to.
	Output io.Writer
	Node   string      // for each line; may be empty
	Warn   func(error) // hears of the first failure of each run of them
	Wrote  func(Line)  // may be nil
}

// Record is an installation's record, while this process writes it.
type Record struct {
	options  Options
	recorder *maps.Recorder
	written  int  // lines of a batch that has failed half way, and will come again
	isTorn   bool // the output ends inside a line
	cancel   func()
	ended    chan struct{}
}

// Start writes the record in the background, from where its last writer stopped. End it with Leave
// or Finish.
func Start(state *maps.State, options Options) (*Record, error) {
	recorder, err := state.StartRecord()
	if err != nil {
		return nil, fmt.Errorf("start the audit record: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	r := &Record{options: options, recorder: recorder, cancel: cancel, ended: make(chan struct{})}
	go r.run(ctx)
	return r, nil
}

func (r *Record) run(ctx context.Context) {
	defer close(r.ended)
	for isFailing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(r.recorder.Delay()):
		}
		err := r.recorder.Take(r.write)
		if err != nil && !isFailing {
			r.options.Warn(err)
		}
		isFailing = err != nil
	}
}

// Leave stops writing. The kernel keeps or counts the rest, for the next writer.
func (r *Record) Leave() {
	r.cancel()
	<-r.ended
}

// Finish writes the rest at once, and ends the record. The pods must have ended.
func (r *Record) Finish() error {
	r.Leave()
	return r.recorder.Finish(r.write)
}

func (r *Record) write(batch maps.Batch) error {
	for lines := linesOf(batch, r.options.Node); r.written < len(lines); r.written++ {
		if err := r.writeLine(lines[r.written]); err != nil {
			return fmt.Errorf("write the audit record: %w; make room there, or name another --audit-log", err)
		}
	}
	r.written = 0
	return nil
}

func (r *Record) writeLine(line Line) error {
	text, err := line.encode()
	if err != nil {
		return err
	}
	if r.isTorn {
		text = append([]byte("\n"), text...)
	}
	n, err := r.options.Output.Write(text)
	if n > 0 {
		r.isTorn = text[n-1] != '\n'
	}
	if err == nil && r.options.Wrote != nil {
		r.options.Wrote(line)
	}
	return err
}
