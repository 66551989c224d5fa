package main

import (
	"cmp"
	"os"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/demo"
	"getkloak.io/kloak/loader"
)

func demoCommand() *cli.Command {
	return &cli.Command{
		Name: "demo", Usage: "show a swap and two refusals against built-in servers",
		Description: examples("It needs no network and no other program, and its secret is made up.", "sudo kloakctl demo"),
		Action: func(c *cli.Context) error {
			if err := loader.Check(); err != nil {
				return err
			}
			result, err := demo.Run(c.Context, warnings())
			if err != nil {
				return err
			}
			return cmp.Or(show(c, os.Stdout, result, result.Print), result.Check())
		},
	}
}
