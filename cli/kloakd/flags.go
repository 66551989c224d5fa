package main

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/urfave/cli/v2"
)

// logFlags are those that newLogger reads.
func logFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log-level", Value: "info", Usage: "the least `LEVEL` logged: debug, info, warn or error"},
		&cli.StringFlag{Name: "log-format", Value: "json", Usage: "the `FORMAT` of logs: json or text"},
	}
}

// commonFlags are those of every command that talks to the API server.
func commonFlags() []cli.Flag {
	return append(logFlags(), &cli.StringFlag{
		Name: "kubeconfig", Usage: "the `FILE` that says how to reach the API server", DefaultText: "as kubectl, or the pod's service account",
	})
}

// daemonFlags are those that newDaemon reads.
func daemonFlags(healthAddress, metricsAddress string) []cli.Flag {
	return append(commonFlags(),
		&cli.StringFlag{Name: "health-probe-bind-address", Value: healthAddress, Usage: "the `ADDRESS` of /healthz and /readyz; empty for none"},
		&cli.StringFlag{Name: "metrics-bind-address", Value: metricsAddress, Usage: "the `ADDRESS` of /metrics; empty for none"},
		&cli.StringFlag{Name: "default-in", Value: "auth", Usage: "the `PLACES` of a Secret without getkloak.io/in"},
		&cli.StringFlag{Name: "default-hosts", Usage: "the `HOSTS` of a Secret without getkloak.io/hosts"},
	)
}

// withEnv gives each flag its KLOAK_ variable, ahead of any other variable that it has.
func withEnv(flags []cli.Flag) []cli.Flag {
	for _, flag := range flags {
		name := "KLOAK_" + strings.ToUpper(strings.ReplaceAll(flag.Names()[0], "-", "_"))
		// Every flag type has this field, and none has a setter for it.
		variables := reflect.ValueOf(flag).Elem().FieldByName("EnvVars")
		variables.Set(reflect.AppendSlice(reflect.ValueOf([]string{name}), variables))
	}
	return flags
}

// refuseArguments catches a flag's value that has come adrift, after which flags would be ignored.
func refuseArguments(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("unexpected argument %q: %s takes only flags", c.Args().First(), c.Command.Name)
	}
	return nil
}
