package maps

import (
	"fmt"
	"strings"
)

// listItems splits at commas and line ends, and leaves out empty items.
func listItems(list string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// listWords is listItems for lists that spaces separate too. Spaces around joint separate nothing.
func listWords(list, joint string) []string {
	var words []string
	for _, item := range listItems(list) {
		parts := strings.Split(item, joint)
		for i := range parts {
			parts[i] = strings.TrimSpace(parts[i])
		}
		words = append(words, strings.Fields(strings.Join(parts, joint))...)
	}
	return words
}

// quote makes a user's text short enough for an event and safe for a terminal.
func quote(text string) string {
	const longest = 80
	if len(text) > longest {
		return fmt.Sprintf("%q...", text[:longest])
	}
	return fmt.Sprintf("%q", text)
}

// firstOutside gives the index of the first byte that is not a letter, a digit or in extra, or -1.
func firstOutside(text, extra string) int {
	for i := range len(text) {
		c := text[i]
		alphanumeric := 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9'
		if !alphanumeric && strings.IndexByte(extra, c) < 0 {
			return i
		}
	}
	return -1
}

func isDigits(text string) bool {
	return text != "" && strings.Trim(text, "0123456789") == ""
}
