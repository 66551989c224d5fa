package secrets

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"getkloak.io/kloak/maps/internal/typed"
)

// ParseAllow reads a rule from each line. A # at a line's start, or after a blank, begins a comment.
// A text with no rule is refused, since no rules would allow every request.
//
// A path may be pasted with a credential in it, so errors name the line and quote no path.
func ParseAllow(text string) ([]AllowRule, error) {
	var rules []AllowRule
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\t", " ").Replace(text)
	isOneLine := !strings.Contains(strings.TrimSpace(text), "\n")
	for i, line := range strings.Split(text, "\n") {
		line, comment, _ := strings.Cut(" "+line, " #")
		if strings.Trim(line, " ") == "" {
			continue
		}
		rule, err := parseAllowRule(line)
		if err == nil && isOneLine && foldedRule.MatchString(comment) {
			err = errors.New("the comment seems to hold the next rule: put each on a line of its own, in YAML with | and not >")
		}
		if err != nil && !isOneLine {
			err = fmt.Errorf("its line %d: %w", i+1, err)
		}
		if err != nil {
			return nil, err
		}
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
		if len(rules) > MaxAllowRules {
			break
		}
	}
	if len(rules) == 0 {
		return nil, errors.New("no rule is listed: write one such as GET /v1/**, or leave the list out to allow every request")
	}
	if err := checkAllow(rules); err != nil {
		return nil, err
	}
	return rules, nil
}

// foldedRule ends a comment when YAML has joined the lines.
var foldedRule = regexp.MustCompile(`[ ,](GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|\*) /`)

func parseAllowRule(line string) (AllowRule, error) {
	line = strings.Trim(line, " ")
	start := strings.IndexByte(line, '/')
	switch {
	case strings.HasPrefix(line, "- ") || strings.ContainsAny(line[:min(1, len(line))], `["'`):
		return AllowRule{}, errors.New("the rule is written as a list or in quotes: write only a method and a path on each line, such as GET /v1/**")
	case start > 0 && strings.HasPrefix(line[start-1:], "://"):
		return AllowRule{}, errors.New("the rule has a URL: write only its path, as in GET /v1/**, and list its host in the secret's hosts")
	case start == 0:
		return AllowRule{}, errors.New("the rule has no method: put one before the path, as in GET /v1/**, or * for any")
	case start < 0 || line[start-1] != ' ':
		return AllowRule{}, errors.New("the rule needs a method, a space, and a path that starts with /: write it as GET /v1/**, where /** alone is any path")
	}
	methods, err := parseMethods(line[:start])
	if err != nil {
		return AllowRule{}, err
	}
	if err := checkRulePath(line[start:]); err != nil {
		return AllowRule{}, err
	}
	return AllowRule{methods, line[start:]}, nil
}

func parseMethods(list string) (string, error) {
	methods := strings.Split(list, ",")
	for i, method := range methods {
		method = strings.Trim(method, " ")
		methods[i] = method
		switch upper := strings.ToUpper(method); {
		case method == "*" && len(methods) == 1:
		case method == "*":
			return "", errors.New("* is any method: write it alone, or list the methods without it")
		case upper == "ANY" || upper == "ALL":
			return "", fmt.Errorf("%s is no method: write * for any", method)
		case slices.Contains([]string{"DENY", "NOT", "NO", "EXCEPT", "BLOCK", "FORBID", "DISALLOW"}, upper) || strings.HasPrefix(method, "-"):
			return "", errors.New("a rule cannot forbid: list only what is allowed, and all else is refused")
		case upper == "ALLOW" || upper == "READ" || upper == "WRITE":
			return "", fmt.Errorf("%s is no method: list the methods, as in GET,HEAD, or write * for any", method)
		case method == "" || len(method) > maxMethod || typed.FirstOutside(method, "-_") >= 0:
			return "", errors.New("what comes before the path is no list of methods: write one such as GET, several as GET,HEAD, or * for any")
		case method != upper:
			return "", fmt.Errorf("methods are in capitals: write %s", upper)
		}
	}
	slices.Sort(methods)
	return strings.Join(slices.Compact(methods), ","), nil
}

// namedSegment is how the documents of APIs write a part that varies.
var namedSegment = regexp.MustCompile(`[{}<>]|/(:\w+|\[\w+\])(/|$)`)

// expression is a regular one, or a variable that nothing has expanded.
var expression = regexp.MustCompile(`\([^/]*\|[^/]*\)|\]\+|\$\(`)

// checkRulePath also refuses what only an ambiguous request could match, since none ever does.
func checkRulePath(path string) error {
	decoded, err := url.PathUnescape(path)
	switch odd := typed.FirstOutside(path, "/*%-._~!$&'()+,=:@[]|^"); {
	case strings.Contains(path, " ") || strings.Contains(path, ",/"):
		return errors.New("more follows the path: put each rule on a line of its own, and write a space in a path as %20")
	case strings.HasSuffix(path, ","):
		return errors.New("the rule ends in a comma: remove that, since only a line's end comes between rules")
	case strings.ContainsAny(path, "?#"):
		return errors.New("the path has a query or a fragment, which rules do not look at: remove it")
	case namedSegment.MatchString(path):
		return errors.New("the path has a name in brackets or after a colon: write * for any one segment")
	case expression.MatchString(path):
		return errors.New("the path has a regular expression or a variable, and only * and ** stand for other text: write a rule for each path, or * for any one segment")
	case strings.ContainsAny(path, `;\`):
		return errors.New("the path has a semicolon or a backslash, and no request with one matches a rule: remove it")
	case odd >= 0:
		return fmt.Errorf("byte %d of the path cannot be sent as it is: remove it, or write it as %%%02X", odd+1, path[odd])
	case err != nil:
		return errors.New("the path has a % without two hex digits after it: write the path as the client sends it")
	case len(path) > MaxAllowPath:
		return fmt.Errorf("the path has %d bytes, and the limit is %d: shorten it with * and **", len(path), MaxAllowPath)
	case strings.Count(decoded, "/") != strings.Count(path, "/") || slices.ContainsFunc([]byte(decoded), changesShape):
		return errors.New(`the path has an encoded / \ ; % ? # or control character, and no request with one matches a rule: remove this rule`)
	}
	segments := strings.Split(path[1:], "/")
	for i, segment := range segments {
		name, _ := url.PathUnescape(segment)
		switch {
		case strings.Contains(segment, "*") && segment != "*" && segment != "**":
			return errors.New("a wildcard must be a whole segment of the path: write /* for one segment, or /** for any number")
		case strings.Trim(name, ". ") == "" && (segment != "" || i < len(segments)-1):
			return errors.New("the path has a dot segment or a doubled slash, and no request with one matches a rule: remove it")
		}
	}
	return nil
}

func changesShape(b byte) bool {
	return b < ' ' || strings.IndexByte("\\;%?#\x7f\xc0\xc1", b) >= 0
}
