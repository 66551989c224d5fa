package main

import (
	"context"
	"fmt"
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
		Description: examples("It runs until it is interrupted, or the data plane is gone. With -o json, each event is one line.",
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

	var shown uint
	err := s.Watch(ctx, func(event maps.Event) {
		if ctx.Err() != nil || c.Bool("refusals") && !event.Reason.IsRefusal() ||
			!selected(c, "pod", event.PodName) || !selected(c, "secret", event.Secret) || !selected(c, "host", event.Host) {
			return
		}
		if wantsJSON(c) {
			failed = output.JSON(os.Stdout, event, "")
		} else {
			_, failed = fmt.Printf("%s  %s  %-19s  %s\n", event.Time.Format("15:04:05.000"),
				output.Text(event.PodName), event.Reason, output.Text(explain.Subject(event)))
		}
		if shown++; failed != nil || shown == c.Uint("count") {
			stop()
		}
	})
	if err != nil {
		return err
	}
	return failed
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
