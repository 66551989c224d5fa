package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/maps"
)

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name: "uninstall", Usage: "detach and remove everything that is pinned",
		Description: examples("Stop the agent first. From then on, the node's pods send their placeholders unchanged. They are listed.", "sudo kloakctl uninstall"),
		Action:      runUninstall,
	}
}

type uninstalled struct {
	PinDir  string `json:"pinDir"`
	Removed bool   `json:"removed"`
	// Pods hold placeholders. PodsError says why they could not be read.
	Pods      []string `json:"pods"`
	PodsError string   `json:"podsError,omitempty"`
}

func runUninstall(c *cli.Context) error {
	result := uninstalled{PinDir: c.String("pin-dir"), Pods: []string{}}
	_, missing := os.Stat(maps.Dir(result.PinDir))
	if result.Removed = missing == nil; result.Removed {
		// A data plane that cannot be read must still be removable.
		if err := result.readPods(); err != nil {
			result.PodsError = err.Error()
		}
	}

	switch err := loader.Uninstall(result.PinDir); {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("uninstalling needs root: %w", err)
	case err != nil:
		return err
	}
	return show(c, os.Stdout, result, result.print)
}

func (u *uninstalled) readPods() error {
	state, err := maps.Open(u.PinDir)
	if err != nil {
		return err
	}
	defer state.Close()
	pods, err := state.Pods()
	for _, pod := range pods {
		if len(pod.Bindings) > 0 {
			u.Pods = append(u.Pods, pod.Name)
		}
	}
	return err
}

func (u *uninstalled) print(w io.Writer) error {
	verb := map[bool]string{true: "Removed the data plane from", false: "No data plane was installed in"}[u.Removed]
	text := fmt.Sprintf("%s %s.\n", verb, output.Text(u.PinDir))
	if u.PodsError != "" {
		text += fmt.Sprintf("Any pod that holds placeholders stops working. They could not be listed: %s\n", output.Text(u.PodsError))
	}
	if len(u.Pods) > 0 {
		text += "These pods hold placeholders, and stop working:\n"
		for _, pod := range u.Pods {
			text += "  " + output.Text(pod) + "\n"
		}
		text += "Start the agent again, or opt them out and create them again.\n"
	}
	_, err := io.WriteString(w, text)
	return err
}
