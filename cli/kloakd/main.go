// Kloakd runs Kloak in Kubernetes: the agent on each node, and the controller with its webhooks.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	kloak "getkloak.io/kloak/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := newApp().RunContext(ctx, os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "kloakd:", err)
		os.Exit(1)
	}
}

func newApp() *cli.App {
	return &cli.App{
		Name:    "kloakd",
		Usage:   "let pods use credentials that they never hold",
		Version: kloak.Version,
		Suggest: true,
		Commands: []*cli.Command{
			agentCommand(),
			controllerCommand(),
			dependentsCommand(), uninstallCommand(),
			cleanNodeCommand(),
		},
	}
}
