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
	"getkloak.io/kloak/loader"
	"getkloak.io/kloak/loader/hooks"
	"getkloak.io/kloak/loader/probes"
	"getkloak.io/kloak/maps"
)

var yesOrNo = map[bool]string{true: "yes", false: "no"}

func probesCommand() *cli.Command {
	return reading(&cli.Command{
		Name: "probes", Usage: "list the files with TLS that pods have run, and whether their keys are captured",
		Description: examples("A file has a row for each TLS implementation in it.", "kloakctl probes --pod shop"),
	}, func(c *cli.Context, s source) error {
		files, filesErr := loader.ListProbes(s.pinDir)
		names, err := s.podNames()
		if err := cmp.Or(filesErr, err); err != nil {
			return err
		}
		type row struct {
			Path string `json:"path"`
			probes.Stack
			Pods   []string     `json:"pods"`
			PodIDs []maps.PodID `json:"podIDs"`
			Pinned bool         `json:"pinned"`
		}
		var rows []row
		for _, file := range files {
			pods := []string{}
			for _, id := range file.Pods {
				pods = append(pods, cmp.Or(names[id], id.String()))
			}
			for _, stack := range file.Stacks {
				rows = append(rows, row{file.Path, stack, pods, file.Pods, file.Pinned})
			}
		}
		return showRows(c, "FILE TLS SUPPORTED PODS NOTE", rows, func(r row) bool { return selected(c, "pod", r.Pods...) }, func(r row) []any {
			return []any{r.Path, r.Name, yesOrNo[r.Supported], output.List(r.Pods), r.Note}
		})
	}, "pod")
}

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
