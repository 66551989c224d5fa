package maps

import (
	"errors"
	"fmt"

	"getkloak.io/kloak/bpf"
)

// pass is one run of a Sync. It adds what is wanted, noting it, and then removes all else.
type pass struct {
	*mirror
	state   *State
	refused []error

	proxyRules []uint64 // every pod has these name rules

	ids   map[string]uint64  // of the secrets by name; 0 for one that was refused
	heirs map[string]*Secret // the secrets whose policies are sound, with no value if that is not
	want  struct {
		secrets     map[uint64]bool
		names       map[uint64]bool
		headers     map[uint64]bool
		podRules    map[bpf.StatePodRuleKey]uint32
		podNetworks map[bpf.StatePodNetworkKey]uint32
		bindings    map[bpf.StateBindingKey]bool
		pods        map[PodID]bool
		veths       map[uint32]bool
	}
}

func newPass(s *State) *pass {
	p := &pass{mirror: s.mirror, state: s, ids: make(map[string]uint64, len(s.mirror.entries))}
	p.heirs = make(map[string]*Secret, len(p.entries))
	p.want.secrets = make(map[uint64]bool, len(p.entries))
	p.want.names = make(map[uint64]bool, len(p.nameRules.have))
	p.want.headers = map[uint64]bool{}
	p.want.podRules = make(map[bpf.StatePodRuleKey]uint32, len(p.podRules.have))
	p.want.podNetworks = map[bpf.StatePodNetworkKey]uint32{}
	p.want.bindings = make(map[bpf.StateBindingKey]bool, len(p.bindings.have))
	p.want.pods = map[PodID]bool{}
	p.want.veths = map[uint32]bool{}
	return p
}

// refuse reports a pod, a secret, or the binding of the two.
func (p *pass) refuse(pod *Pod, secret string, err error) {
	item := &ItemError{Secret: secret, Err: err}
	if pod != nil {
		item.Pod, item.PodName = pod.ID, pod.Name
	}
	p.refused = append(p.refused, item)
}

// refuseIfFull turns a lack of room into a refusal, and returns any other error.
func (p *pass) refuseIfFull(pod *Pod, secret string, err error) error {
	if !errors.Is(err, errFull) {
		return err
	}
	p.refuse(pod, secret, err)
	return nil
}

func (p *pass) removeRest() error {
	steps := []func() error{
		func() error { return p.veths.prune(in(p.want.veths)) },
		func() error { return p.pods.prune(in(p.want.pods)) },
		func() error { return p.bindings.prune(in(p.want.bindings)) },
		func() error { return p.secrets.prune(in(p.want.secrets)) },
		func() error { return narrow(p.podRules, p.want.podRules) },
		func() error { return narrow(p.podNetworks, p.want.podNetworks) },
		func() error {
			return p.nameRules.prune(func(name bpf.StateName) bool { return p.want.names[p.nameRules.have[name]] })
		},
		func() error {
			return p.headerNames.prune(func(name bpf.StateHeaderName) bool { return p.want.headers[p.headerNames.have[name]] })
		},
		p.purgePods,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// ItemError is why a Sync left out a pod, a secret or, if both are set, the binding of the two.
type ItemError struct {
	Pod     PodID
	PodName string
	Secret  string
	Err     error
}

func (e *ItemError) Error() string {
	text := e.Err.Error()
	if e.Secret != "" {
		text = fmt.Sprintf("secret %s: %s", e.Secret, text)
	}
	if e.Pod != 0 || e.PodName != "" {
		text = fmt.Sprintf("pod %s: %s", e.PodName, text)
	}
	return text
}

func (e *ItemError) Unwrap() error { return e.Err }

// ItemErrors splits the error of a Sync. If rest is nil, all but the items has taken effect.
func ItemErrors(err error) (items []*ItemError, rest error) {
	var joined interface{ Unwrap() []error }
	if !errors.As(err, &joined) {
		return nil, err
	}
	for _, err := range joined.Unwrap() {
		if item, ok := errors.AsType[*ItemError](err); ok {
			items = append(items, item)
		} else {
			rest = errors.Join(rest, err)
		}
	}
	return items, rest
}
