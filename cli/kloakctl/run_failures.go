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

// So many refused requests are named, of those that a reading meets.
const requestsNamedMax = 10

// failures tells the user of each secret that a sandbox does not swap, and of values that come back, once for each reason.
type failures struct {
	source
	told, seen    map[failure]bool
	requestsNamed uint64
}

type failure struct{ secret, reason, request string }

func isOfRules(reason string) bool {
	return reason == "request_not_allowed" || reason == "request_ambiguous"
}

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
			key := failure{secret: finding.Secret, reason: finding.Reason}
			seen[key] = true
			isDue := finding.State == diagnosis.Failing && (isLast || f.seen[key] || isOfRules(finding.Reason))
			if isDue && f.isNew(key, pod.LastRefusedRequest) {
				warn(fmt.Errorf("warning: secret %s was not swapped (%s). %s\nfix: %s", finding.Secret, finding.Reason, finding.Cause, finding.Fix))
			}
		}
		for _, echo := range diagnosis.Echoes(pod, secrets, hints) {
			if f.isNew(failure{reason: echo.Reason}, nil) {
				warn(fmt.Errorf("warning (%s): %s", echo.Reason, echo))
			}
		}
		if refused := refusedRequests(pod); isLast && refused > f.requestsNamed {
			warn(fmt.Errorf("rules kept a secret from %d requests in all: --audit-log FILE lists them", refused))
		}
	}
	f.seen = seen
	return nil
}

// isNew says so once for a failure, and again for each of the first few requests that rules refuse.
func (f *failures) isNew(key failure, refused *maps.Event) bool {
	isNew := !f.told[key]
	f.told[key] = true
	if refused == nil || refused.Secret != key.secret || refused.Reason.String() != key.reason {
		return isNew
	}
	if key.request = refused.Request(); !isNew && (f.told[key] || f.requestsNamed >= requestsNamedMax) {
		return false
	}
	f.told[key] = true
	f.requestsNamed++
	return true
}

func refusedRequests(pod maps.PodInfo) (refused uint64) {
	for reason, count := range pod.Counts {
		if isOfRules(reason.String()) {
			refused += count.Count
		}
	}
	return refused
}

// sandboxHints go by kloakctl's environment, which the command inherits.
func sandboxHints() diagnosis.Hints {
	hints := diagnosis.Hints{Wording: diagnosis.Flags}
	hints.ReadProxy(os.Getenv)
	return hints
}
