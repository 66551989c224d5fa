package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/explain"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
)

const failureInterval = time.Second

// failures tells the user of each secret that a sandbox does not swap, once for each reason.
type failures struct {
	source
	told, seen map[failure]bool
}

type failure struct{ secret, reason string }

// watchFailures does so until end is called, which tells of the rest, or explains all if asked to.
func watchFailures(c *cli.Context, pinDir string) (end func() error, err error) {
	state, err := maps.Open(pinDir)
	if err != nil {
		return nil, err
	}
	f := &failures{source: source{state, pinDir}, told: map[failure]bool{}}
	stop := make(chan struct{})
	go func() {
		for ticks := time.Tick(failureInterval); ; {
			select {
			case <-ticks:
				_ = f.tell(false) // the last reading reports an error that lasts
			case <-stop:
				return
			}
		}
	}()
	return func() error {
		defer state.Close()
		stop <- struct{}{}
		if !c.Bool("explain") {
			return f.tell(true)
		}
		facts, err := f.facts("", "")
		if err != nil {
			return err
		}
		facts.Hints = sandboxHints()
		report := explain.Explain(facts)
		return show(c, os.Stderr, report, report.Print)
	}, nil
}

// tell waits for a failure's second reading unless this is the last: a command may ask for a
// similar name just before it asks for the secret's host.
func (f *failures) tell(isLast bool) error {
	pods, podsErr := f.Pods()
	secrets, secretsErr := f.Secrets()
	if err := errors.Join(podsErr, secretsErr); err != nil {
		return err
	}
	hints, seen := sandboxHints(), map[failure]bool{}
	hints.AnyRefusal = true
	for _, pod := range pods {
		for _, finding := range diagnosis.Diagnose(pod, secrets, hints) {
			key := failure{finding.Secret, finding.Reason}
			seen[key] = true
			if finding.State == diagnosis.Failing && !f.told[key] && (isLast || f.seen[key]) {
				f.told[key] = true
				warn(fmt.Errorf("warning: secret %s was not swapped (%s). %s\nfix: %s", finding.Secret, finding.Reason, finding.Cause, finding.Fix))
			}
		}
	}
	f.seen = seen
	return nil
}

// sandboxHints go by kloakctl's environment, which the command inherits.
func sandboxHints() diagnosis.Hints {
	hints := diagnosis.Hints{Wording: diagnosis.Flags}
	hints.ReadProxy(os.Getenv)
	return hints
}
