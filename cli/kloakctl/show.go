package main

import (
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
)

var formats = []string{"table", "json"}

func outputFlag() cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Value: "table", Usage: "`FORMAT`: table or json"}
}

func format(c *cli.Context) string { return strings.ToLower(strings.TrimSpace(c.String("output"))) }

func wantsJSON(c *cli.Context) bool { return format(c) == "json" }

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
