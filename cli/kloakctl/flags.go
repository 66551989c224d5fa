package main

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/loader"
)

var formats = []string{"table", "json"}

func outputFlag() cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Value: "table", Usage: "`FORMAT`: table or json"}
}

func pinDirFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "pin-dir", Value: loader.DefaultPinDir, EnvVars: []string{"KLOAK_PIN_DIR"},
		Usage: "the `DIR` that the data plane is pinned in; for a sandbox, only a name to find it by",
	}
}

func wantsJSON(c *cli.Context) bool { return c.String("output") == "json" }

// show prints a value as JSON, or else for a person.
func show(c *cli.Context, w io.Writer, value any, print func(io.Writer) error) error {
	if wantsJSON(c) {
		return output.JSON(w, value, "  ")
	}
	return print(w)
}

// showRows prints the rows that keep accepts. In JSON they are an array, also if there are none.
func showRows[T any](c *cli.Context, header string, rows []T, keep func(T) bool, cells func(T) []any) error {
	kept := []T{}
	for _, row := range rows {
		if keep == nil || keep(row) {
			kept = append(kept, row)
		}
	}
	return show(c, os.Stdout, kept, func(w io.Writer) error { return output.Table(w, header, kept, cells) })
}

// flagsFirst lets flags stand before the command's name and after its arguments, as kubectl's may.
// The library reads them only in between. What follows the flags of `run` is not kloakctl's.
func flagsFirst(app *cli.App, args []string) []string {
	var command *cli.Command
	var flags, others []string
	for rest := args[1:]; len(rest) > 0; {
		word, taken := rest[0], 1
		isFlag := strings.HasPrefix(word, "-") && word != "-" && word != "--"
		switch {
		case isFlag:
			if takesValue(app, word) {
				if taken = 2; len(rest) < taken {
					return args
				}
			}
			flags = append(flags, rest[:taken]...)
		case command == nil:
			if command = app.Command(word); command == nil || command.SkipFlagParsing {
				return args
			}
		case word == "--":
			others, taken = append(others, rest[1:]...), len(rest)
		case command.Name == "run":
			others, taken = rest, len(rest)
		default:
			others = append(others, word)
		}
		rest = rest[taken:]
	}
	if command == nil {
		return args
	}
	return slices.Concat([]string{args[0], command.Name}, flags, []string{"--"}, others)
}

// takesValue relies on a flag being of one kind in every command that has it.
func takesValue(app *cli.App, word string) bool {
	for _, command := range app.Commands {
		for _, flag := range command.Flags {
			if slices.Contains(flag.Names(), strings.TrimLeft(word, "-")) {
				return flag.(cli.DocGenerationFlag).TakesValue()
			}
		}
	}
	return false
}
