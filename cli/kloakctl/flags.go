package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/loader"
)

func pinDirFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "pin-dir", Value: loader.DefaultPinDir, EnvVars: []string{"KLOAK_PIN_DIR"},
		Usage: "the `DIR` that the data plane is pinned in; for a sandbox, only a name to find it by",
	}
}

// counted is a flag's value that knows how often it was given.
type counted struct {
	text  string
	count int
}

func (v *counted) String() string { return v.text }
func (v *counted) Count() int     { return v.count }

func (v *counted) Set(text string) error {
	v.text, v.count = text, v.count+1
	return nil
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
