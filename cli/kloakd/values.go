package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/kube/annotations"
)

// tidyFlags runs before each command. A setting that is misread without a word, such as a node's
// name with a carriage return after it, would leave a daemon that looks well and serves nothing.
func tidyFlags(c *cli.Context) error {
	// Flags after a value that has come adrift would be ignored.
	if c.Args().Present() {
		return fmt.Errorf("unexpected argument %+q: %s takes only flags, each starting with two plain hyphens", c.Args().First(), c.Command.Name)
	}
	errs := []error{checkVariableNames(c.App)}
	for _, flag := range c.Command.Flags {
		if flag, isText := flag.(*cli.StringFlag); isText {
			value := unwrap(c.String(flag.Name))
			if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsGraphic(r) && !unicode.IsSpace(r) }) {
				errs = append(errs, fmt.Errorf("--%s %+q has an invisible character: type it again, and save any file that it came from as UTF-8", flag.Name, value))
			}
			if strings.Contains(value, " #") || strings.Contains(value, "\t#") {
				errs = append(errs, fmt.Errorf("--%s %+q has a comment in it: put that on a line of its own", flag.Name, value))
			}
			errs = append(errs, c.Set(flag.Name, value))
		}
	}
	return errors.Join(errs...)
}

// unwrap takes off what a file of variables or a manifest's args leave around a value, since no
// shell has seen it: a byte-order mark, spaces, a line end, and a pair of quotes.
func unwrap(value string) string {
	value = strings.TrimSpace(strings.TrimPrefix(value, annotations.ByteOrderMark))
	for _, quote := range []string{`"`, `'`} {
		if parts := strings.Split(value, quote); len(parts) == 3 && parts[0]+parts[2] == "" {
			return strings.TrimSpace(parts[1])
		}
	}
	return value
}

// checkVariableNames refuses a slip for a flag's variable. Any other passes, since the kubelet
// makes KLOAK_ variables of its own for Services.
func checkVariableNames(app *cli.App) (err error) {
	var known []string
	for _, command := range app.Commands {
		for _, flag := range command.Flags {
			if flag, isText := flag.(*cli.StringFlag); isText {
				known = append(known, variableOf(flag))
			}
		}
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if meant, found := annotations.Nearest(strings.ReplaceAll(unwrap(name), "-", "_"), known); found && !slices.Contains(known, name) {
			err = errors.Join(err, fmt.Errorf("the variable %+q means nothing: write %s", name, meant))
		}
	}
	return err
}

// duration reads a flag that is a length of time.
func duration(c *cli.Context, flag string, least time.Duration) (time.Duration, error) {
	text := c.String(flag)
	length, err := time.ParseDuration(strings.Join(strings.Fields(strings.ToLower(text)), ""))
	switch {
	case err != nil:
		return 0, fmt.Errorf("--%s %+q is not a length of time: write a number and the unit s, m or h, as in 90s or 1h30m", flag, text)
	case length < least:
		return 0, fmt.Errorf("--%s %s is too short: give at least %s", flag, text, least)
	}
	return length, nil
}

// absolutePaths refuses an empty or relative value in flags that name a place on the node.
func absolutePaths(c *cli.Context, flags ...string) (err error) {
	for _, flag := range flags {
		if path := c.String(flag); !strings.HasPrefix(path, "/") {
			err = errors.Join(err, fmt.Errorf("--%s %+q: give a path that starts with /", flag, path))
		}
	}
	return err
}

// objectName reads a flag that names an object of Kubernetes, where names have no capitals. The
// API server would answer a request for an impossible name with an empty list.
func objectName(c *cli.Context, flag string, faults func(string) []string) (string, error) {
	name := strings.ToLower(c.String(flag))
	if len(faults(name)) > 0 {
		return "", fmt.Errorf("--%s %+q cannot be a name in Kubernetes: write it as `kubectl get` shows it", flag, c.String(flag))
	}
	return name, nil
}
