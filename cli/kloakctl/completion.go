package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
)

// Each script asks `kloakctl __complete`, and offers files if that has nothing. The library's own
// way appends a flag to the line as typed, which after a `--` would run it.
var completionScripts = map[string]string{
	"bash": `_kloakctl() { mapfile -t COMPREPLY < <("$1" __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null); }
complete -o default -F _kloakctl kloakctl
`,
	"zsh": `#compdef kloakctl
_kloakctl() {
  local -a found=(${(f)"$("${words[1]}" __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _kloakctl ]]; then _kloakctl; else compdef _kloakctl kloakctl; fi
`,
	"fish": `function __kloakctl
  set -l words (commandline -opc) (commandline -ct)
  $words[1] __complete $words[2..] 2>/dev/null
end
complete -c kloakctl -a '(__kloakctl)'
`,
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print the completion script for a shell", ArgsUsage: "bash|zsh|fish",
		Description: examples("It completes commands, flags and pods.", "source <(kloakctl completion bash)"),
		Action: func(c *cli.Context) error {
			script, ok := completionScripts[c.Args().First()]
			if !ok {
				return usageError(c, errors.New("name a shell: bash, zsh or fish"))
			}
			_, err := fmt.Print(script)
			return err
		},
	}
}

func completeCommand() *cli.Command {
	return &cli.Command{
		Name: "__complete", Hidden: true, SkipFlagParsing: true, ArgsUsage: "WORD...",
		Action: func(c *cli.Context) error {
			words := append([]string{""}, c.Args().Slice()...)
			for _, candidate := range candidates(c, words[:len(words)-1], words[len(words)-1]) {
				if strings.HasPrefix(candidate, words[len(words)-1]) {
					fmt.Println(output.Text(candidate))
				}
			}
			return nil
		},
	}
}

func candidates(c *cli.Context, before []string, word string) (found []string) {
	if len(before) < 2 {
		for _, command := range c.App.VisibleCommands() {
			found = append(found, command.Name)
		}
		return found
	}
	command, previous := c.App.Command(before[1]), before[len(before)-1]
	switch {
	case command == nil || slices.Contains(before, "--"):
	case previous == "-o" || previous == "--output":
		return formats
	case strings.HasPrefix(word, "-"):
		for _, flag := range command.VisibleFlags() {
			found = append(found, "--"+flag.Names()[0])
		}
	case command.Name == "completion":
		return slices.Sorted(maps.Keys(completionScripts))
	case previous == "--pod" || command.Name == "explain" && !takesValue(c.App, previous):
		if s, err := openSource(c); err == nil {
			defer s.Close()
			names, _ := s.podNames() // with none, the shell offers files
			return slices.Sorted(maps.Values(names))
		}
	}
	return found
}
