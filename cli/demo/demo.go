// Package demo shows a swap, a masked echo and two refusals with nothing but this program: it plays
// the servers, and in a sandbox the client. The servers have a network namespace to themselves, so no
// packet touches the machine's network.
package demo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"

	"getkloak.io/kloak/cli"
	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/sandbox"
)

const (
	variable    = "API_KEY"
	allowedHost = "api.example.test"
	otherHost   = "other.example.test"
	keptPrefix  = "sk_demo_"
	rule        = "GET /repos/**"
	echoStart   = "unknown key "
)

// calls are what the client sends. Only the first may carry the value.
var calls = []Request{
	{Host: allowedHost, Method: http.MethodGet, Path: "/repos/shop"},
	{Host: otherHost, Method: http.MethodGet, Path: "/repos/shop"},
	{Host: allowedHost, Method: http.MethodDelete, Path: "/repos/shop"},
}

// Result is what each side saw. The value is made up for one run, and opens nothing.
type Result struct {
	Value       string `json:"value"`
	Placeholder string `json:"placeholder"`
	ClientView
	Requests []Request `json:"requests"`
}

// ClientView is what the client saw.
type ClientView struct {
	// ClientHeld is what it found in its environment.
	ClientHeld string `json:"clientHeld"`
	// ClientRead is the key that each answer quoted.
	ClientRead []string `json:"clientRead"`
}

// Request is what a server received.
type Request struct {
	Host     string `json:"host"`
	Method   string `json:"method"`
	Path     string `json:"path"`
	Protocol string `json:"protocol"`
	Token    string `json:"token"`
}

// Run plays the demo.
func Run(ctx context.Context, log *slog.Logger) (Result, error) {
	secret, err := newSecret()
	if err != nil {
		return Result{}, err
	}
	result := Result{Value: string(secret.Value.Reveal()), Placeholder: secret.Placeholder}
	servers, err := startServers(allowedHost, otherHost)
	if err != nil {
		return result, err
	}
	defer servers.Close()
	result.ClientView, err = runClient(ctx, secret, servers, log)
	result.Requests = servers.received()
	return result, err
}

func newSecret() (secret maps.Secret, err error) {
	secret = maps.Secret{Name: variable, Value: secrets.NewValue(fmt.Appendf(nil, "%sreal_%x", keptPrefix, rand.Text()[:10]))}
	secret.Policy.KeepPrefix = keptPrefix
	if secret.Policy.Hosts, err = secrets.ParseHosts(allowedHost); err != nil {
		return secret, err
	}
	if secret.Policy.Allow, err = secrets.ParseAllow(rule); err != nil {
		return secret, err
	}
	secret.Placeholder, err = secrets.NewPlaceholder(secret.Value, secret.Policy)
	return secret, err
}

func runClient(ctx context.Context, secret maps.Secret, servers *servers, log *slog.Logger) (seen ClientView, err error) {
	user, err := sandbox.InvokingUser()
	if err != nil {
		return seen, err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return seen, err
	}
	defer reader.Close()
	defer writer.Close()
	secrets := []maps.Secret{secret}
	s, err := sandbox.New(ctx, sandbox.Config{
		Name: "demo", Version: cli.Version, Command: []string{"/proc/self/exe", clientArgument},
		Env: sandbox.Environment([]string{caVariable + "=" + servers.certificate}, secrets, user),
		Dir: "/", Stdout: writer, User: user, Secrets: secrets, Machine: servers.machine(), Log: log,
	})
	if err != nil {
		return seen, err
	}
	status, err := s.Run()
	if err := errors.Join(err, s.Close()); err != nil {
		return seen, err
	}
	if status != 0 {
		return seen, errors.New("the demo's client failed")
	}
	err = json.NewDecoder(reader).Decode(&seen)
	return seen, err
}

// Check returns nil if each side saw what Kloak promises.
func (r Result) Check() error {
	lacksPlaceholder := func(request Request) bool { return request.Token != r.Placeholder }
	if r.ClientHeld != r.Placeholder || !slices.Equal(r.ClientRead, slices.Repeat([]string{r.Placeholder}, len(calls))) ||
		len(r.Requests) != len(calls) || r.Requests[0].Token != r.Value || slices.ContainsFunc(r.Requests[1:], lacksPlaceholder) {
		return errors.New("the demo did not go as it should: run `kloakctl doctor`, and report both outputs")
	}
	return nil
}

// Print tells the story for a person.
func (r Result) Print(w io.Writer) error {
	fmt.Fprintf(w, "A made-up secret is allowed to go to %s in %s, and nowhere else.\n", allowedHost, rule)
	fmt.Fprintf(w, "A client in a sandbox sends $%s over HTTPS to two servers.\n\n", variable)
	kind := map[string]string{r.Value: "the real value", r.Placeholder: "the placeholder"}
	rows := [][]any{{"the client holds", r.ClientHeld, kind[r.ClientHeld]}}
	for i, request := range r.Requests {
		rows = append(rows, []any{request.Host + " received", request.Token, kind[request.Token] + ", in " + request.Method + " " + request.Path})
		if request.Token == r.Value && i < len(r.ClientRead) {
			rows = append(rows, []any{"the client read back", r.ClientRead[i], kind[r.ClientRead[i]] + ", where that server's error quoted the value"})
		}
	}
	err := output.Table(w, "", rows, func(row []any) []any { return row })
	if err == nil && r.Check() == nil {
		_, err = fmt.Fprintf(w, "\nThe kernel swapped and masked it inside the client's own TLS session (%s).\n", r.Requests[0].Protocol)
	}
	return err
}
