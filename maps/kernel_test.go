package maps

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/internal/fixture"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

// The functions here read the maps as the programs do, with none of the code under test.

// swapFor describes what a pod's placeholder is swapped for, and where, or gives "".
func swapFor(t testing.TB, s *State, pod PodID, placeholder string) string {
	t.Helper()
	var binding bpf.StateBinding
	if s.Map("bindings").Lookup(bpf.StateBindingKey{Pod: uint64(pod), Tag: binary.NativeEndian.Uint64([]byte(placeholder))}, &binding) != nil {
		return ""
	}
	var secret bpf.StateSecret
	testnet.Must(t, s.Map("secrets").Lookup(binding.Secret, &secret))
	var letters, value []byte
	for i := uint64(0); len(value) < int(secret.Length); i++ {
		var chunk bpf.StateValueChunk
		testnet.Must(t, s.Map("values").Lookup(bpf.StateValueKey{Secret: binding.Secret, Chunk: i}, &chunk))
		letters, value = append(letters, chunk.Placeholder[:]...), append(value, chunk.Value[:]...)
	}
	if string(letters[:secret.Length]) != placeholder {
		t.Fatalf("the kernel has the placeholder %s for %s", letters[:secret.Length], placeholder)
	}
	var list bpf.StateAllowList
	if secret.Places&uint32(bpf.StatePlacePLACE_RULED) != 0 {
		testnet.Must(t, s.Map("allow_lists").Lookup(binding.Secret, bytesOf(&list)))
	}
	return fmt.Sprint(string(value[:secret.Length]), secret.HostCount, secret.Ports[:secret.PortCount], secret.Places) + secrets.JoinAllow(secrets.AllowOf(&list))
}

// wantedSwap is swapFor by the desired state.
func wantedSwap(d Desired, pod PodID, placeholder string) string {
	for _, p := range d.Pods {
		for _, s := range d.Secrets {
			if p.ID == pod && s.Placeholder == placeholder && slices.Contains(p.Secrets, s.Name) {
				return fmt.Sprint(string(s.Value.Reveal()), len(s.Policy.Hosts), s.Policy.Ports, uint32(s.Policy.Bits())) + secrets.JoinAllow(s.Policy.Allow)
			}
		}
	}
	return ""
}

// placesFor looks a name or an address up as the programs do.
func placesFor(s *State, pod PodID, host string) (places uint32) {
	if addr, err := netip.ParseAddr(host); err == nil {
		key := bpf.StatePodNetworkKey{PrefixLength: 64 + 128, Addr: addr.As16()}
		binary.NativeEndian.PutUint64(key.Pod[:], uint64(pod))
		_ = s.Map("pod_networks").Lookup(key, &places) // no entry, no places
		return places
	}
	for i := range host {
		var name bpf.StateName
		var rule uint64
		var found uint32
		copy(name.Text[:], host[i:])
		if (i == 0 || host[i] == '.') && s.Map("name_rules").Lookup(name, &rule) == nil &&
			s.Map("pod_rules").Lookup(bpf.StatePodRuleKey{Pod: uint64(pod), Rule: rule}, &found) == nil {
			places |= found
		}
	}
	return places
}

// wantedPlaces is placesFor by the desired state.
func wantedPlaces(d Desired, pod Pod, host string) (places uint32) {
	addr, err := netip.ParseAddr(host)
	matches := func(r secrets.HostRule) bool {
		return err == nil && r.MatchesAddr(addr) || err != nil && r.IsName() && r.MatchesName(host)
	}
	for _, s := range d.Secrets {
		if slices.Contains(pod.Secrets, s.Name) && slices.ContainsFunc(s.Policy.Hosts, matches) {
			places |= uint32(s.Policy.Bits())
		}
	}
	return places
}

// world is a few pods, placeholders and hosts, from which desired states are drawn.
type world struct {
	random       *rand.Rand
	placeholders []string
}

const worldPods = 4

var (
	worldRules = []string{"a.test", "x.a.test", "*.a.test", "*.test", "10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "fd00::/8", "*"}
	worldHosts = []string{"a.test", "x.a.test", "y.x.a.test", "b.test", "other", "10.9.9.9", "10.1.9.9", "10.1.2.3", "fd00::1", "2001:db8::1"}
)

func newWorld(seed uint64) *world {
	w := &world{random: fixture.Seeded(seed)}
	for _, length := range []int{8, 40, 256, 257, 700} {
		w.placeholders = append(w.placeholders, fixture.RandomText(w.random, bpf.PlaceholderLetters, length))
	}
	return w
}

// next changes some of a desired state.
func (w *world) next(t testing.TB, old Desired) (d Desired) {
	for i, placeholder := range w.placeholders {
		if old.Secrets != nil && w.random.IntN(3) > 0 {
			d.Secrets = append(d.Secrets, old.Secrets[i])
			continue
		}
		hosts := slices.Clone(worldRules)
		w.random.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
		policy := policyOf(t, strings.Join(hosts[:1+w.random.IntN(3)], ","), []string{"", "443"}[w.random.IntN(2)],
			[]string{"auth", "url", "body", "header:x-a", "header:x-b,auth"}[w.random.IntN(5)])
		secret := secretOf(w.random, fmt.Sprint("secret", i), len(placeholder), policy)
		if rules := []string{"", "", "GET /a/**", "GET /b/**", "PUT,POST /*\n* /c"}[w.random.IntN(5)]; rules != "" {
			var err error
			secret.Policy.Allow, err = secrets.ParseAllow(rules)
			testnet.Must(t, err)
		}
		secret.Placeholder = placeholder
		d.Secrets = append(d.Secrets, secret)
	}
	for id := 1; id <= worldPods; id++ {
		pod := podOf(id)
		for _, secret := range d.Secrets {
			if w.random.IntN(2) == 0 {
				pod.Secrets = append(pod.Secrets, secret.Name)
			}
		}
		if w.random.IntN(4) > 0 {
			d.Pods = append(d.Pods, pod)
		}
	}
	return d
}

// check compares every decision that the kernel could take with the desired one, and finds leftovers.
func (w *world) check(t testing.TB, s *State, d Desired) {
	t.Helper()
	want := map[string]int{"pods": len(d.Pods), "veths": len(d.Pods), "pod_states": len(d.Pods)}
	seen := map[string]bool{}
	once := func(table string, count int, key ...any) {
		if key := fmt.Sprint(table, key); !seen[key] {
			seen[key] = true
			want[table] += count
		}
	}
	for _, pod := range d.Pods {
		var record bpf.StatePod
		var id PodID
		testnet.Must(t, s.Map("pods").Lookup(pod.ID, &record))
		testnet.Must(t, s.Map("veths").Lookup(uint32(pod.Veth), &id))
		if id != pod.ID || int(record.TagCount) != len(pod.Secrets) {
			t.Fatalf("%s has %d tags, and its veth is pod %d's", pod.Name, record.TagCount, id)
		}
		for _, host := range worldHosts {
			if got, want := placesFor(s, pod.ID, host), wantedPlaces(d, pod, host); got != want {
				t.Fatalf("%s has the places %b for %s, want %b", pod.Name, got, host, want)
			}
		}
		for _, secret := range d.Secrets {
			if got, want := swapFor(t, s, pod.ID, secret.Placeholder), wantedSwap(d, pod.ID, secret.Placeholder); got != want {
				t.Fatalf("%s swaps %s for %q, want %q", pod.Name, secret.Name, got, want)
			}
			if !slices.Contains(pod.Secrets, secret.Name) {
				continue
			}
			if !slices.Contains(record.Tags[:record.TagCount], binary.NativeEndian.Uint64([]byte(secret.Placeholder))) {
				t.Fatalf("%s lacks the tag of %s", pod.Name, secret.Name)
			}
			want["bindings"]++
			once("secrets", 1, secret.Name)
			once("allow_lists", min(len(secret.Policy.Allow), 1), secret.Name)
			once("values", (secret.Value.Len()+255)/256, secret.Name)
			for _, name := range secret.Policy.In.Headers {
				once("header_names", 1, name)
			}
			for _, rule := range secret.Policy.Hosts {
				if rule.IsName() {
					once("name_rules", 1, rule)
					once("pod_rules", 1, pod.ID, rule)
				} else {
					once("pod_networks", 1, pod.ID, rule)
				}
			}
		}
	}
	usage, err := s.Usage()
	testnet.Must(t, err)
	for _, u := range usage {
		if u.Entries != want[u.Name] {
			t.Fatalf("map %s has %d entries, want %d", u.Name, u.Entries, want[u.Name])
		}
	}
}
