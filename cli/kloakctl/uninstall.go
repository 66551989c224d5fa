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
		Description: examples("Stop the agent first. From then on, the node's pods send their placeholders unchanged.", "sudo kloakctl uninstall"),
		Action: func(c *cli.Context) error {
			result := struct {
				PinDir  string `json:"pinDir"`
				Removed bool   `json:"removed"`
			}{PinDir: c.String("pin-dir")}
			_, missing := os.Stat(maps.Dir(result.PinDir))
			result.Removed = missing == nil

			switch err := loader.Uninstall(result.PinDir); {
			case errors.Is(err, os.ErrPermission):
				return fmt.Errorf("uninstalling needs root: %w", err)
			case err != nil:
				return err
			}
			return show(c, os.Stdout, result, func(w io.Writer) error {
				verb := map[bool]string{true: "Removed the data plane from", false: "No data plane was installed in"}[result.Removed]
				_, err := fmt.Fprintf(w, "%s %s.\n", verb, output.Text(result.PinDir))
				return err
			})
		},
	}
}
