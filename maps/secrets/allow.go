package secrets

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"getkloak.io/kloak/bpf"
)

// Limits of a secret's rules on requests.
const (
	MaxAllowRules   = int(bpf.StateAllowLimitALLOW_RULES_MAX)
	MaxAllowMethods = int(bpf.StateAllowLimitALLOW_METHODS_MAX)
	MaxAllowPath    = 255

	maxAllowPaths = int(bpf.StateAllowLimitALLOW_PATHS_SIZE)
	maxMethod     = int(bpf.StateAllowLimitMETHOD_SIZE)
)

// AllowRule is a kind of request that may carry a value, such as `GET,HEAD /repos/acme/**`.
// Only the parser makes one.
type AllowRule struct {
	methods string // sorted and joined by commas, or *
	path    string
}

func (r AllowRule) String() string { return r.methods + " " + r.path }

// MarshalText is String.
func (r AllowRule) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads one rule.
func (r *AllowRule) UnmarshalText(text []byte) (err error) {
	*r, err = parseAllowRule(string(text))
	return err
}

// JoinAllow gives rules on one line, for a person. No rule has a semicolon.
func JoinAllow(rules []AllowRule) string {
	texts := make([]string, len(rules))
	for i, rule := range rules {
		texts[i] = rule.String()
	}
	return strings.Join(texts, "; ")
}

// namedMethods lists the methods that rules name, in order.
func namedMethods(rules []AllowRule) (methods []string) {
	for _, rule := range rules {
		if rule.methods != "*" {
			methods = append(methods, strings.Split(rule.methods, ",")...)
		}
	}
	slices.Sort(methods)
	return slices.Compact(methods)
}

func checkAllow(rules []AllowRule) error {
	size := 0
	for _, rule := range rules {
		size += len(rule.path) + 1
	}
	switch methods := len(namedMethods(rules)); {
	case slices.Contains(rules, AllowRule{}):
		return errors.New("a rule is empty: write a method and a path, such as GET /v1/**")
	case len(rules) > MaxAllowRules:
		return fmt.Errorf("more rules than the limit of %d per secret: join some with commas between their methods, or with * and **", MaxAllowRules)
	case size > maxAllowPaths:
		return fmt.Errorf("the rules' paths have %d bytes in all, and the limit is %d: shorten them with * and **", size, maxAllowPaths)
	case methods > MaxAllowMethods:
		return fmt.Errorf("the rules name %d methods, and the limit is %d: * is any method", methods, MaxAllowMethods)
	}
	return nil
}

const (
	oneSegment  = string(rune(bpf.StateAllowWildcardALLOW_ONE_SEGMENT))
	anySegments = string(rune(bpf.StateAllowWildcardALLOW_ANY_SEGMENTS))
	anyMethod   = ^uint32(0)
)

var (
	toKernel   = strings.NewReplacer("/**", anySegments, "*", oneSegment)
	fromKernel = strings.NewReplacer(anySegments, "/**", oneSegment, "*")
)

// AllowRecord gives a checked policy's rules as the kernel has them.
func AllowRecord(rules []AllowRule) *bpf.StateAllowList {
	methods := namedMethods(rules)
	list := &bpf.StateAllowList{RuleCount: uint32(len(rules)), MethodCount: uint32(len(methods))}
	for i, method := range methods {
		copy(list.Methods[i].Text[:], method)
	}
	at := 0
	for i, rule := range rules {
		for method := range strings.SplitSeq(rule.methods, ",") {
			if method == "*" {
				list.Rules[i].Methods = anyMethod
			} else {
				list.Rules[i].Methods |= 1 << slices.Index(methods, method)
			}
		}
		list.Rules[i].Path = uint32(at)
		at += copy(list.Paths[at:], toKernel.Replace(rule.path)) + 1
	}
	return list
}

// AllowOf undoes AllowRecord.
func AllowOf(list *bpf.StateAllowList) (rules []AllowRule) {
	text := func(padded []byte) string {
		text, _, _ := strings.Cut(string(padded), "\x00")
		return text
	}
	for _, rule := range list.Rules[:min(int(list.RuleCount), MaxAllowRules)] {
		var methods []string
		for i, method := range list.Methods {
			if rule.Methods&(1<<i) != 0 {
				methods = append(methods, text(method.Text[:]))
			}
		}
		if rule.Methods == anyMethod {
			methods = []string{"*"}
		}
		start := min(int(rule.Path), maxAllowPaths)
		path := text(list.Paths[start:min(start+MaxAllowPath, maxAllowPaths)])
		rules = append(rules, AllowRule{strings.Join(methods, ","), fromKernel.Replace(path)})
	}
	return rules
}
