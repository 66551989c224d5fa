package secretfile

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

var (
	closedQuote       = regexp.MustCompile(`^(?:'(?:[^']|'')*'|"(?:[^"\\]|\\.)*")`)
	variableReference = regexp.MustCompile(`^\$(?:\{\w+\}|[A-Z_][A-Z0-9_]*)$`)
)

// asWritten gives the file's text from a node's start to the end of its line.
func (p *parser) asWritten(node *yaml.Node) (written string) {
	if node.Line <= len(p.lines) {
		written = p.lines[node.Line-1]
		for range node.Column - 1 {
			_, size := utf8.DecodeRuneInString(written)
			written = written[size:]
		}
	}
	return written
}

// checkLiteral refuses a value that YAML may have read otherwise than its writer meant.
func (p *parser) checkLiteral(node *yaml.Node) error {
	written := p.asWritten(node)
	errFolded := errors.New("the value goes on over several lines, which YAML would join with spaces: put it on one line")
	switch {
	case node.Kind != yaml.ScalarNode || node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str",
		node.Style == 0 && (node.Anchor != "" || strings.HasPrefix(written, "!")):
		return errors.New("YAML gives the value's first character a meaning: put ' around the value")
	case node.Style&yaml.FoldedStyle != 0 && strings.Contains(node.Value, " "):
		return errFolded
	case strings.HasPrefix(written, "'") || strings.HasPrefix(written, `"`):
		inQuotes := closedQuote.FindString(written)
		if inQuotes == "" {
			return errFolded
		}
		if inQuotes[0] == '"' {
			return checkPasted(inQuotes)
		}
	case node.Style != 0:
	case variableReference.MatchString(node.Value):
		return errors.New("variables are not expanded here: write valueFrom: {env: NAME}, or put ' around the value if it is meant as it stands")
	case node.Value != "" && !strings.HasPrefix(written, node.Value):
		return errFolded
	case cutsValue(comment.FindString(strings.TrimPrefix(written, node.Value))):
		return errComment
	default:
		return checkPasted(node.Value)
	}
	return nil
}
