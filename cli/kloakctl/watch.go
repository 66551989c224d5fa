package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/explain"
	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/maps"
)

func watchCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "watch", Usage: "show each swap, and each refusal with its reason, as it happens",
		Description: examples("It runs until it is interrupted, or the data plane is gone. With -o json, each event is one line.\n"+
			"Any number may run at once. A busy pod's equal events are summed.",
			"kloakctl watch --pod shop", "kloakctl watch --refusals --count 1 -o json"),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "refusals", Usage: "only refusals"},
			&cli.UintFlag{Name: "count", Usage: "end after `N` events", DefaultText: "no limit"},
		},
	}, watch, "pod", "secret", "host")
}

func watch(c *cli.Context, s source) (failed error) {
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	go stopWhenGone(ctx, stop, s.pinDir)

	var shown uint64
	limit := uint64(cmp.Or(c.Uint("count"), math.MaxUint))
	emit := func(value any, moment time.Time, pod, what, detail string) {
		if wantsJSON(c) {
			failed = output.JSON(os.Stdout, value, "")
		} else {
			_, failed = fmt.Printf("%s  %s  %-19s  %s\n", moment.Format("15:04:05.000"), output.Text(pod), what, output.Text(detail))
		}
	}
	goesOn := func() bool { return failed == nil && shown < limit }
	err := s.Follow(ctx, func(batch maps.Batch) {
		for _, gap := range batch.Gaps {
			if goesOn() && (gap.PodName == "" || selected(c, "pod", gap.PodName)) {
				emit(gap, gap.Time, gap.PodName, "lost", string(gap.Cause)+times(gap.Count))
			}
		}
		for _, event := range batch.Events {
			if goesOn() && isWatched(c, event) {
				emit(event, event.Time, event.PodName, event.Reason.String(), explain.Subject(event)+times(event.Count))
				shown += event.Count
			}
		}
		if !goesOn() {
			stop()
		}
	})
	if err != nil {
		return err
	}
	return failed
}

func isWatched(c *cli.Context, event maps.Event) bool {
	return (event.Reason.IsRefusal() || !c.Bool("refusals")) &&
		selected(c, "pod", event.PodName) && selected(c, "secret", event.Secret) && selected(c, "host", event.Host)
}

func times(count uint64) string {
	if count < 2 {
		return ""
	}
	return fmt.Sprintf(" (%d times)", count)
}

// stopWhenGone keeps a watcher from holding the maps, and so the values, of a sandbox that has ended.
func stopWhenGone(ctx context.Context, stop func(), pinDir string) {
	for ctx.Err() == nil {
		time.Sleep(time.Second)
		if _, err := os.Stat(maps.Dir(pinDir)); err != nil {
			stop()
		}
	}
}
