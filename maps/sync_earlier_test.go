package maps

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps/internal/fixture"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/test/testnet"
)

// carried gives what a pod's placeholder is swapped for, without the filling, or "". A prefix ends in _.
func carried(t testing.TB, s *State, pod PodID, placeholder string) string {
	t.Helper()
	letters := placeholder[strings.LastIndex(placeholder, "_")+1:]
	swap := swapFor(t, s, pod, letters)
	return strings.TrimSpace(swap[:min(len(swap), len(letters))])
}

// rotation is a secret's life.
type rotation struct {
	*testing.T
	state  *State
	secret Secret
}

func (r *rotation) sync(pods ...Pod) error {
	// Nothing may depend on what a process remembers.
	r.state = restarted(r.state)
	if pods == nil {
		pods = []Pod{podOf(1, r.secret.Name)}
	}
	return r.state.Sync(Desired{Pods: pods, Secrets: []Secret{r.secret}})
}

// set gives the secret a value, and a new placeholder if it needs one, as the controller does.
func (r *rotation) set(value string) (placeholder string) {
	r.Helper()
	r.secret.Value = secrets.NewValue([]byte(value))
	if secrets.Carries(r.secret.Placeholder, r.secret.Value, r.secret.Policy) != nil {
		r.redraw()
	}
	return r.secret.Placeholder
}

func (r *rotation) redraw() {
	var err error
	r.secret.Placeholder, err = secrets.NewPlaceholder(r.secret.Value, r.secret.Policy)
	testnet.Must(r, err)
}

func (r *rotation) step(value string) (placeholder string) {
	r.Helper()
	placeholder = r.set(value)
	testnet.Must(r, r.sync())
	return placeholder
}

func newRotation(t *testing.T, places string) *rotation {
	return &rotation{T: t, state: smallState(t), secret: Secret{Name: "key", Policy: policyOf(t, "a.test", "", places)}}
}

func TestAnEntryOfLayout1WithAKeptPrefixStays(t *testing.T) {
	r := newRotation(t, "")
	r.secret.Policy.KeepPrefix = "sk_"
	r.step("sk_0123456789abcdef")
	secrets := r.state.Map(bpf.StateMapSecrets)
	var id, after uint64
	var record bpf.StateSecret
	testnet.Must(t, errors.Join(secrets.NextKey(nil, &id), secrets.Lookup(&id, &record)))
	record.Context = 0
	testnet.Must(t, errors.Join(secrets.Put(id, &record), r.sync(), secrets.NextKey(nil, &after)))
	if after != id {
		t.Error("the entry was replaced")
	}
}

func TestWhatARunningPodsPlaceholderCarries(t *testing.T) {
	const old, same, shorter, longer = "sk_old_0123456789", "sk_new_0123456789", "sk_new_012345678", "sk_new_01234567890"
	for name, tt := range map[string]struct {
		places, prefix string
		change         func(*rotation)
		want           string // after the prefix
	}{
		"the same length":        {change: func(r *rotation) { r.step(same) }, want: same},
		"shorter, in a header":   {change: func(r *rotation) { r.step(shorter) }, want: shorter},
		"shorter, in a URL":      {places: "url", change: func(r *rotation) { r.step(shorter) }, want: old},
		"longer":                 {change: func(r *rotation) { r.step(longer) }, want: old},
		"longer, then one fits":  {change: func(r *rotation) { r.step(longer); r.step(shorter) }, want: shorter},
		"one fits, then longer":  {change: func(r *rotation) { r.step(shorter); r.step(longer) }, want: shorter},
		"the old value is back":  {places: "url", change: func(r *rotation) { r.step(same); r.step(shorter); r.step(old) }, want: old},
		"under a kept prefix":    {prefix: "sk_", change: func(r *rotation) { r.step(longer); r.step(same + "\n") }, want: same[3:]},
		"the prefix is removed":  {prefix: "sk_", change: func(r *rotation) { r.secret.Policy.KeepPrefix = ""; r.step(same) }, want: same[3:]},
		"another prefix":         {prefix: "sk_old_", change: func(r *rotation) { r.secret.Policy.KeepPrefix = "sk_new_"; r.step(same) }, want: old[7:]},
		"a maximum length comes": {change: func(r *rotation) { r.secret.Policy.MaxLength = 40; r.redraw(); r.step(same) }, want: same},
		"another context":        {change: func(r *rotation) { r.secret.Context = "bob@"; r.redraw(); r.step(same) }, want: old},
		"a place is added that a shorter value cannot have": {change: func(r *rotation) {
			r.step(shorter)
			r.secret.Policy.In.URL = true
			r.step(shorter)
		}, want: shorter},
		"the new placeholder has yet to come": {change: func(r *rotation) {
			r.secret.Placeholder, r.secret.Value = "", secrets.Value{}
			testnet.Must(r, r.sync())
		}, want: old},
		"a faulty value": {change: func(r *rotation) {
			r.secret.Value = secrets.NewValue([]byte("abc"))
			fixture.WantError(r, r.sync(), "the least is 8")
		}, want: old},
		"a faulty policy": {change: func(r *rotation) {
			r.step(longer)
			r.secret.Policy.Hosts = nil
			fixture.WantError(r, r.sync(), "no host is listed")
		}},
		"it is unbound, and bound again": {change: func(r *rotation) {
			r.step(longer)
			testnet.Must(r, r.sync(podOf(1)))
			r.step(longer)
		}},
		"only another part of its text stays": {change: func(r *rotation) { r.secret.Name = PartName("key", 1); r.redraw(); r.step(same) }, want: old},
		"another secret takes its place":      {change: func(r *rotation) { r.secret.Name = "key2"; r.redraw(); r.step(same) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRotation(t, tt.places)
			r.secret.Policy.KeepPrefix = tt.prefix
			placeholder := r.step(old)
			tt.change(r)
			if got := carried(t, r.state, 1, placeholder); got != tt.want {
				t.Errorf("it carries %q, want %q", got, tt.want)
			}
		})
	}
}

func TestEarlierPlaceholdersAreOnlyTheirPodsAndFollowThePolicy(t *testing.T) {
	r := newRotation(t, "auth")
	before := r.step("first-value")
	r.secret.Policy = policyOf(t, "b.test", "8443", "auth")
	now := r.set("the-second-value")
	d := Desired{Pods: []Pod{podOf(1, "key"), podOf(2, "key")}, Secrets: []Secret{r.secret}}
	testnet.Must(t, r.state.Sync(d))

	got := fmt.Sprintf("%q", []string{swapFor(t, r.state, 1, before), carried(t, r.state, 1, now), carried(t, r.state, 2, before), carried(t, r.state, 2, now)})
	if want := `["first-value1 [8443] 129" "the-second-value" "" "the-second-value"]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if placesFor(r.state, 1, "a.test") != 0 || placesFor(r.state, 1, "b.test") == 0 {
		t.Error("the pod's hosts are not those of the present policy")
	}
	if names := boundSecrets(t, r.state, 1); !slices.Equal(names, []string{"key"}) {
		t.Errorf("the pod is bound to %v", names)
	}
	if writes := countWrites(t, r.state, d) + countWrites(t, restarted(r.state), d); writes != 0 {
		t.Errorf("Syncs that change nothing made %d writes", writes)
	}

	// The old value goes with the last pod that had it.
	d.Pods = d.Pods[1:]
	testnet.Must(t, r.state.Sync(d))
	newWorld(0).check(t, r.state, d)
}

func TestAPodKeepsWhatItReadBeforeItWasBound(t *testing.T) {
	r, pod := newRotation(t, "auth"), podOf(1, "key")
	mounted := r.set("first-value")
	pod.Earlier = []Secret{r.secret}
	r.set("the-second-value")
	testnet.Must(t, r.sync(pod))
	testnet.Must(t, r.sync())
	if got := carried(t, r.state, 1, mounted); got != "first-value" {
		t.Errorf("it carries %q", got)
	}
}

func TestEarlierPlaceholdersAreBounded(t *testing.T) {
	r := newRotation(t, "url")
	var placeholders []string
	for i := range 3 * MaxEarlier {
		// The lengths come round, so the earlier ones' values change too.
		placeholders = append(placeholders, r.step(fmt.Sprintf("%0*d", 10+i%5, i)))
		if i == 2 {
			// A container starts again, and uses this one.
			testnet.Must(t, scan(r.state, "bindings", func(key *bpf.StateBindingKey, b *bpf.StateBinding) {
				if strings.HasPrefix(placeholders[i], string(bytesOf(&key.Tag))) {
					testnet.Must(t, r.state.Map("bindings").Put(key, bpf.StateBinding{Secret: b.Secret, Swaps: 1}))
				}
			}))
		}
	}
	var kept []int
	for i, placeholder := range placeholders {
		if carried(t, r.state, 1, placeholder) != "" {
			kept = append(kept, i)
		}
	}
	want := []int{0, 2}
	for i := len(placeholders) - MaxEarlier + 1; i < len(placeholders); i++ {
		want = append(want, i)
	}
	if !slices.Equal(kept, want) {
		t.Errorf("kept %v, want the first, the one in use and the latest: %v", kept, want)
	}
}

func TestEarlierPlaceholdersShareThePodsLimit(t *testing.T) {
	s, d := newState(t, nil), crowd(t, 1, MaxSecretsPerPod-2)
	started := d.Secrets[0]
	for length := 41; length < 50; length++ {
		testnet.Must(t, s.Sync(d))
		d.Secrets[0] = secretOf(fixture.Seeded(uint64(length)), started.Name, length, started.Policy)
	}
	if got := len(boundSecrets(t, s, 1)); got != len(d.Secrets) || carried(t, s, 1, started.Placeholder) != string(started.Value.Reveal()) {
		t.Errorf("the pod has %d secrets, or has lost the placeholder that it started with", got)
	}
}

func TestARotationKilledAtEachWriteLosesNoPlaceholder(t *testing.T) {
	killed := errors.New("killed")
	for allowed, finished := 0, false; !finished; allowed++ {
		r := newRotation(t, "url")
		oldest, middle := r.step("ten-bytes1"), r.step("eleven-byte")
		r.secret.Policy = policyOf(t, "a.test, b.test", "", "url")
		r.set("ten-bytes2")
		writes := 0
		r.state.beforeWrite = func() error {
			if writes++; writes > allowed {
				return killed
			}
			return nil
		}
		finished = !errors.Is(r.state.Sync(Desired{Pods: []Pod{podOf(1, "key")}, Secrets: []Secret{r.secret}}), killed)
		if !strings.HasPrefix(carried(t, r.state, 1, oldest), "ten-bytes") || carried(t, r.state, 1, middle) != "eleven-byte" {
			t.Fatalf("killed at write %d, a placeholder is not swapped", allowed)
		}
		testnet.Must(t, r.sync())
		if got := carried(t, r.state, 1, oldest) + " " + carried(t, r.state, 1, middle); got != "ten-bytes2 eleven-byte" {
			t.Fatalf("after a kill at write %d they carry %s", allowed, got)
		}
	}
}
