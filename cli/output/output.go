// Package output prints tables and JSON. Names come from DNS, from ClientHellos and from
// Kubernetes, so nothing that it prints has a character which a terminal would act on.
package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Text escapes what is not printable, such as control characters and marks that reverse text.
func Text(text string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && r != utf8.RuneError {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return safe.String()
}

// JSON prints a value, on one line if indent is empty.
func JSON(w io.Writer, value any, indent string) error {
	var encoded, safe bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// The encoder escapes only the controls of ASCII, and not DEL.
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := safe.WriteTo(w)
	return err
}

// Table prints aligned columns under a header, whose names are separated by spaces.
func Table[T any](w io.Writer, header string, rows []T, cells func(T) []any) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if header != "" {
		fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	}
	for _, row := range rows {
		var texts []string
		for _, cell := range cells(row) {
			text := Text(fmt.Sprint(cell))
			if text == "" {
				text = "-"
			}
			texts = append(texts, text)
		}
		fmt.Fprintln(table, strings.Join(texts, "\t"))
	}
	return table.Flush()
}

// List joins items with commas, so that a cell has no space in it.
func List[T any](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = fmt.Sprint(item)
	}
	return strings.Join(texts, ",")
}

// Age gives the time since a moment, or nothing for the zero time.
func Age(moment time.Time) string {
	if moment.IsZero() {
		return ""
	}
	return max(time.Since(moment), 0).Round(time.Second).String()
}
