package model

import (
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	firstSeed     = flag.Uint64("first", 0, "the seed of the first conversation")
	conversations = flag.Uint64("conversations", 3000, "how many conversations the model test has")
)

// The pod and its secrets are drawn anew for each batch.
const batch = 100

func (d dice) session(t testing.TB, serverName string) *session {
	return newSession(t, sessionOptions{
		serverName:        serverName,
		clientCertificate: d.oneIn(10),
		suite: pick(d, tls.TLS_AES_128_GCM_SHA256, tls.TLS_AES_128_GCM_SHA256, tls.TLS_AES_256_GCM_SHA384,
			tls.TLS_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
			tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
	})
}

// writeRecords cuts the parts into records, with KeyUpdates between some.
func (d dice) writeRecords(t testing.TB, s *session, parts [][]byte) {
	size, pads := d.cutter(16000), d.oneIn(5)
	// Some clients fill each record, and some pad each to the same size.
	full := 0
	if d.oneIn(4) {
		full = 8 + d.IntN(pick(d, 100, 1000))
		size = func() int {
			if pads && d.oneIn(10) {
				return 1 + d.IntN(full)
			}
			return full
		}
	}
	padding := func(length int) int {
		if pads && full > 0 && s.number > 0 {
			return full - length
		}
		if pads && (s.number == 0 || d.oneIn(2)) {
			return 1 + d.IntN(pick(d, 4, 300))
		}
		return 0
	}
	var pending []byte
	for i, part := range parts {
		pending = append(pending, part...)
		updates := s.is13 && d.oneIn(8)
		if !updates && i < len(parts)-1 && d.oneIn(2) {
			continue
		}
		for _, content := range d.cut(pending, size) {
			s.write(typeData, content, padding(len(content)))
			if d.oneIn(200) {
				s.write(typeData, nil, padding(0))
			}
		}
		pending = nil
		if updates {
			s.updateKey(t, padding(len(keyUpdate)))
		}
	}
	if d.oneIn(2) {
		s.write(typeAlert, []byte{1, 0}, 0)
	}
}

// writeRequests gives each part a record of its own, as most clients do.
func (d dice) writeRequests(t testing.TB, s *session, parts [][]byte) {
	for _, part := range parts {
		for content := range slices.Chunk(part, 16000) {
			padding := 0
			if s.number == 0 && d.oneIn(8) || len(content) < 1000 && d.oneIn(20) {
				padding = 1 + d.IntN(4)
			}
			s.write(typeData, content, padding)
		}
		if s.is13 && d.oneIn(20) {
			s.updateKey(t, 0)
		}
	}
}

type tally struct{ messages, swapped, resets, unsafe, retired, refused int }

func converse(t testing.TB, k *kernel, secrets []*secret, rules rulebook, seed uint64, total *tally) {
	d := newDice(seed)
	w := &writer{dice: d, secrets: secrets, rules: rules, habit: pick(d, 0, 0, seed+1)}
	w.situation = situation{host: pick(d, host, host, host, host, otherHost), port: pick[uint16](d, 443, 443, 8443)}
	write := d.writeRecords
	if d.oneIn(3) {
		w.steady, w.habit, write = &routine{d, map[string]uint64{}}, 0, d.writeRequests
	}
	if d.oneIn(20) {
		w.laterRules, w.changeAt, write = drawRules(d, secrets), 1+d.IntN(4), d.writeRequests
	}
	script := pick(d, w.http1, w.http1, w.http1, w.http2, w.http2, w.http2, pick(d, w.stream, w.redis, w.redis, w.postgres))()
	s := d.session(t, pick(d, w.host, w.host, w.host, ""))
	early, late := script.parts, [][]byte(nil)
	if w.laterRules != nil && w.changeAt < w.requests {
		early, late = early[:w.changeAt], early[w.changeAt:]
	}
	write(t, s, early)
	changeAt := len(s.handshake) + len(s.records)
	if late != nil {
		write(t, s, late)
	}

	l, start := k.reach(t, d, w.host, w.port), time.Now()
	l.byRecord, l.copies = w.steady != nil, l.oneIn(3)
	l.greet(s)
	sent := slices.Concat(s.handshake, s.records)
	l.send(sent[len(l.sent):changeAt], late == nil)
	if late != nil {
		k.rule(t, secrets, w.laterRules)
		defer k.rule(t, secrets, rules)
		l.send(sent[changeAt:], true)
	}
	got, err := script.understand(l.read(s))
	retired := errors.Is(err, errRetired) && script.mayRetire != 0 && len(got) >= script.mayRetire
	if err != nil && !retired {
		t.Fatalf("the server refused message %d: %v; %s", len(got), err, l)
	}
	for i, message := range got {
		// A hold ends by the clock. So a pause of the test may cost a swap, but must never add one.
		if message != script.want[i] && time.Since(start) > 150*time.Millisecond && k.counts(t)["too_late"] > 0 && lacksOnlyValues(message, script.want[i], secrets) {
			t.Logf("seed %d took %s, and a placeholder left before its end came", seed, time.Since(start))
			return
		}
		if message != script.want[i] {
			t.Fatalf("message %d differs %s; %s", i, difference(message, script.want[i]), l)
		}
	}
	total.messages += len(got)
	total.swapped += int(k.connection(t, l.flow).Swaps)
	total.refused += int(k.counts(t)["request_not_allowed"] + k.counts(t)["request_ambiguous"])
	if retired {
		total.retired++
		return
	}
	if l.wasUnsafe(s) {
		total.unsafe++
		return
	}
	// A segment may hold several messages, and a reset for one of them takes all.
	if l.reset && !slices.Contains(script.mayReset[len(got):], true) || !l.reset && len(got) != len(script.want) {
		t.Fatalf("the server read %d of %d messages; %s", len(got), len(script.want), l)
	}
	if l.reset {
		total.resets++
	}
}

func lacksOnlyValues(got, want string, secrets []*secret) bool {
	for _, s := range secrets {
		if strings.Count(got, s.value) > strings.Count(want, s.value) {
			return false
		}
		got, want = strings.ReplaceAll(got, s.placeholder, s.value), strings.ReplaceAll(want, s.placeholder, s.value)
	}
	return got == want
}

func difference(got, want string) string {
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	around := func(text string) string { return text[max(0, at-60):min(len(text), at+60)] }
	return fmt.Sprintf("at byte %d:\n got %q\nwant %q\n", at, around(got), around(want))
}

func TestServerReadsWhatThePolicyAllows(t *testing.T) {
	k := newKernel(t)
	// Every fourth conversation is with the general code alone.
	kernels := []*kernel{k, k, k, k.without(t, everyShortcut)}
	var secrets []*secret
	var rules rulebook
	var total tally
	failures := 0
	for seed := *firstSeed; seed < *firstSeed+*conversations && failures < 10; seed++ {
		if secrets == nil || seed%batch == 0 {
			d := newDice(^(seed / batch))
			secrets = drawSecrets(d)
			rules = drawRules(d, secrets)
			k.bind(t, secrets)
			k.rule(t, secrets, rules)
		}
		if seed%(100*batch) == 0 {
			clear(handshakes)
		}
		if !attempt(t, seed, func(t testing.TB) { converse(t, kernels[seed%4], secrets, rules, seed, &total) }) {
			failures++
		}
	}
	t.Logf("%d conversations, %d whole messages, %d swaps, %d refusals by rules, %d retired, %d permitted resets, %d for an unsafe record",
		*conversations, total.messages, total.swapped, total.refused, total.retired, total.resets, total.unsafe)
}

// A seeded is a test whose fatal errors end one conversation only, and name its seed. A million
// subtests would cost more than their conversations.
type seeded struct {
	testing.TB
	seed uint64
}

func (s seeded) Fatalf(format string, args ...any) {
	s.Errorf("seed %d: %s", s.seed, fmt.Sprintf(format, args...))
	panic(s)
}

func attempt(t *testing.T, seed uint64, conversation func(testing.TB)) (passed bool) {
	defer func() {
		if r := recover(); r != nil && r != (seeded{t, seed}) {
			panic(r)
		}
	}()
	conversation(seeded{t, seed})
	return true
}
