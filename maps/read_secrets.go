package maps

import (
	"cmp"
	"errors"
	"slices"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/secrets"
)

// SecretInfo is what the kernel knows of a secret, but for its value.
type SecretInfo struct {
	Name   string              `json:"name"`
	Length int                 `json:"length"` // with the kept prefix
	Tag    string              `json:"tag"`    // the placeholder's first random letters
	Hosts  []secrets.HostRule  `json:"hosts"`
	Ports  []uint16            `json:"ports"` // none allows any port
	In     secrets.Places      `json:"in"`
	Allow  []secrets.AllowRule `json:"allow,omitempty"` // none allows any request
	Mask   secrets.Mask        `json:"mask"`
	Pods   []string            `json:"pods"`
	Swaps  uint64              `json:"swaps"`
}

// Secrets lists the secrets by name, each once for every placeholder and value that pods have of it.
func (s *State) Secrets() ([]SecretInfo, error) {
	names, headers, pods := map[uint64]string{}, map[uint64]string{}, map[uint64]string{}
	infos := map[uint64]*SecretInfo{}
	err := errors.Join(
		scan(s, bpf.StateMapNameRules, func(name *bpf.StateName, id *uint64) { names[*id] = zeroPadded(name.Text[:]) }),
		scan(s, bpf.StateMapHeaderNames, func(name *bpf.StateHeaderName, id *uint64) { headers[*id] = zeroPadded(name.Text[:]) }),
		scan(s, bpf.StateMapPods, func(id *uint64, record *bpf.StatePod) { pods[*id] = zeroPadded(record.Name[:]) }),
		scan(s, bpf.StateMapSecrets, func(id *uint64, record *bpf.StateSecret) { infos[*id] = secretInfo(record, names, headers) }),
		scanIfPinned(s, bpf.StateMapAllowLists, func(id *uint64, list *bpf.StateAllowList) {
			if secret := infos[*id]; secret != nil {
				secret.Allow = secrets.AllowOf(list)
			}
		}),
		scan(s, bpf.StateMapBindings, func(key *bpf.StateBindingKey, b *bpf.StateBinding) {
			if secret := infos[b.Secret]; secret != nil && in(pods)(key.Pod) {
				secret.Pods = append(secret.Pods, pods[key.Pod])
				secret.Swaps += b.Swaps
			}
		}),
	)
	if err != nil {
		return nil, err
	}
	list := make([]SecretInfo, 0, len(infos))
	for _, secret := range infos {
		slices.Sort(secret.Pods)
		list = append(list, *secret)
	}
	slices.SortFunc(list, func(a, b SecretInfo) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Tag, b.Tag)) })
	return list, nil
}

func secretInfo(record *bpf.StateSecret, names, headers map[uint64]string) *SecretInfo {
	has := func(place bpf.StatePlace) bool { return record.Places&uint32(place) != 0 }
	secret := &SecretInfo{
		Name:   zeroPadded(record.Name[:]),
		Length: int(record.PrefixLength + record.Length),
		Tag:    string(bytesOf(&record.Tag)),
		Ports:  append([]uint16{}, first(record.Ports[:], record.PortCount)...),
		Pods:   []string{},
		Mask:   secrets.MaskOf(bpf.StatePlace(record.Places)),
		In: secrets.Places{
			Auth: has(bpf.StatePlacePLACE_AUTH), Header: has(bpf.StatePlacePLACE_HEADER), URL: has(bpf.StatePlacePLACE_URL),
			Body: has(bpf.StatePlacePLACE_BODY), Login: has(bpf.StatePlacePLACE_LOGIN), Anywhere: has(bpf.StatePlacePLACE_ANYWHERE),
		},
	}
	for _, rule := range first(record.Hosts[:], record.HostCount) {
		secret.Hosts = append(secret.Hosts, secrets.RuleOf(&rule, names))
	}
	for _, id := range first(record.Headers[:], record.HeaderCount) {
		secret.In.Headers = append(secret.In.Headers, headers[id])
	}
	return secret
}
