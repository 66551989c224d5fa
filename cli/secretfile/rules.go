package secretfile

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"getkloak.io/kloak/maps/secrets"
)

// rules reads `allow`: a list of rules, or a text with one on each line. Only its absence
// allows every request.
func (p *parser) rules(node *yaml.Node) ([]secrets.AllowRule, error) {
	if node == nil {
		return nil, nil
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	var all strings.Builder
	for _, written := range items {
		item := resolve(written)
		// YAML would drop it, and so allow what was meant to be forbidden.
		if strings.HasPrefix(p.asWritten(item), "!") {
			return nil, errorAt(written.Line, "allow: a rule cannot forbid: list only the requests that may carry the value")
		}
		if item.Kind != yaml.ScalarNode {
			return nil, errorAt(written.Line, `allow needs a list of rules, each in quotes, as in ["GET /v1/**"]`)
		}
		if all.Len()+len(item.Value) > listSizeMax {
			return nil, errorAt(node.Line, "allow is longer than the limit of %d KiB: name each rule once", listSizeMax>>10)
		}
		if _, err := secrets.ParseAllow(item.Value); err != nil {
			if node.Style&yaml.FlowStyle != 0 && item.Style == 0 && len(items) > 1 && !strings.Contains(item.Value, "/") {
				return nil, errorAt(written.Line, `allow: between brackets YAML cuts a rule at a comma: put each in quotes, as in ["POST,PUT /v1/*"]`)
			}
			return nil, errorAt(written.Line, "allow: %w", err)
		}
		all.WriteString(item.Value + "\n")
	}
	rules, err := secrets.ParseAllow(all.String())
	if err != nil {
		return nil, errorAt(node.Line, "allow: %w", err)
	}
	return rules, nil
}
