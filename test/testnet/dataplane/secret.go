package dataplane

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

// Spec declares a secret as a user's annotations would. Only Hosts is required.
type Spec struct {
	Value, Hosts, Port, In, KeepPrefix string
	Allow                              string
	MaxLength                          int
	Mask                               secrets.Mask
}

// Secret is a value and its placeholder, both in the open so that tests can compare them.
type Secret struct {
	Value, Placeholder string

	desired maps.Secret
}

var secretCount atomic.Int32

// Token draws letters and digits, as API keys have them.
func Token(length int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	token := make([]byte, length)
	for i := range token {
		token[i] = alphabet[rand.IntN(len(alphabet))]
	}
	return string(token)
}

func (spec Spec) policy() (secrets.Policy, error) {
	hosts, hostsErr := secrets.ParseHosts(spec.Hosts)
	ports, portsErr := secrets.ParsePorts(spec.Port)
	places, placesErr := secrets.ParsePlaces(spec.In)
	policy := secrets.Policy{Hosts: hosts, Ports: ports, In: places, KeepPrefix: spec.KeepPrefix, MaxLength: spec.MaxLength, Mask: spec.Mask}
	var allowErr error
	if spec.Allow != "" {
		policy.Allow, allowErr = secrets.ParseAllow(spec.Allow)
	}
	return policy, errors.Join(hostsErr, portsErr, placesErr, allowErr)
}

// Secret checks the declaration and draws a placeholder. An empty Value stands for a new [Token].
func (spec Spec) Secret() (*Secret, error) {
	policy, err := spec.policy()
	if err != nil {
		return nil, err
	}
	text := cmp.Or(spec.Value, Token(36))
	value := secrets.NewValue([]byte(text))
	if err := secrets.CheckValue(value, policy); err != nil {
		return nil, err
	}
	placeholder, err := secrets.NewPlaceholder(value, policy)
	name := fmt.Sprintf("test/secret%d/key", secretCount.Add(1))
	return &Secret{text, placeholder, maps.Secret{Name: name, Placeholder: placeholder, Value: value, Policy: policy}}, err
}

// NewSecret is [Spec.Secret] for a declaration that must be right.
func NewSecret(t testing.TB, spec Spec) *Secret {
	t.Helper()
	secret, err := spec.Secret()
	testnet.Must(t, err)
	return secret
}

// Rotate gives the secret another value that its placeholder can carry.
func (s *Secret) Rotate(t testing.TB) {
	t.Helper()
	s.RotateTo(t, len(s.Value))
}

// RotateTo is Rotate for a value of that length.
func (s *Secret) RotateTo(t testing.TB, length int) {
	t.Helper()
	for range 100 {
		text := Token(length)
		if value := secrets.NewValue([]byte(text)); secrets.Carries(s.Placeholder, value, s.desired.Policy) == nil {
			testnet.Must(t, change(func() { s.Value, s.desired.Value = text, value }))
			return
		}
	}
	t.Fatal("the placeholder carries no other value")
}

// SetPolicy gives the secret the policy of a declaration.
func (s *Secret) SetPolicy(t testing.TB, spec Spec) {
	t.Helper()
	policy, err := spec.policy()
	testnet.Must(t, err)
	testnet.Must(t, change(func() { s.desired.Policy = policy }))
}

// Name is what the kernel and the diagnosis call the secret.
func (s *Secret) Name() string { return s.desired.Name }
