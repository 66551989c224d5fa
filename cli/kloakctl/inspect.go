package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/loader/hooks"
)

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name: "inspect", Usage: "say whether a program's or library's TLS is supported, and through which hook", ArgsUsage: "FILE",
		Description: examples(
			"It reads the file and the libraries that it links to, runs nothing, and needs no root. A bare name that is no file\n"+
				"is looked for in PATH. The status is 1 if no supported TLS is found.",
			"kloakctl inspect curl", "kloakctl inspect ./server -o json"),
		Action: func(c *cli.Context) error {
			if c.NArg() != 1 {
				return usageError(c, errors.New("inspect takes one file"))
			}
			path := c.Args().First()
			if _, err := os.Stat(path); err != nil {
				found, _ := exec.LookPath(path)
				path = cmp.Or(found, path)
			}
			report, err := hooks.Inspect(path)
			if errors.Is(err, hooks.ErrNotProgram) {
				return fmt.Errorf("%w; for a script, inspect its interpreter", err)
			}
			if err != nil {
				return err
			}
			stacks := stacksOf(report)
			err = show(c, os.Stdout, report, func(w io.Writer) error { return printStacks(w, path, stacks) })
			if err == nil && !slices.ContainsFunc(stacks, func(s fileStack) bool { return s.Supported }) {
				return errReported
			}
			return err
		},
	}
}

type fileStack struct {
	path string
	hooks.Stack
}

func stacksOf(report hooks.Report) (stacks []fileStack) {
	for _, stack := range report.Stacks {
		stacks = append(stacks, fileStack{report.Path, stack})
	}
	for _, library := range report.Libraries {
		stacks = append(stacks, stacksOf(library)...)
	}
	return stacks
}

func printStacks(w io.Writer, path string, stacks []fileStack) error {
	if len(stacks) == 0 {
		_, err := fmt.Fprintf(w, "No known TLS is in %s or the libraries that it links to. If it loads one while it runs, as Python does,\n"+
			"`kloakctl probes` shows that.\n", output.Text(path))
		return err
	}
	return output.Table(w, "FILE TLS SUPPORTED HOOKS NOTE", stacks, func(s fileStack) []any {
		var functions []string
		for _, hook := range s.Hooks {
			functions = append(functions, hook.Function)
		}
		return []any{s.path, s.Name, yesOrNo[s.Supported], output.List(slices.Compact(functions)), s.Note}
	})
}
