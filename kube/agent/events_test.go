package agent

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/maps"
)

func TestOnlyAProblemThatLastsIsAnEvent(t *testing.T) {
	recorder := record.NewFakeRecorder(10)
	e, start := newEvents(recorder, slog.New(slog.DiscardHandler)), time.Now()
	pod := podUsing("shop", "app")
	passing, lasting := problem{pod, reasonNotBound, "passing"}, problem{pod, reasonNotBound, "lasting"}

	e.set([]problem{passing, lasting}, start)
	for _, step := range []struct {
		after time.Duration
		sent  int
	}{{time.Second, 0}, {problemGrace, 1}, {time.Minute, 1}, {repeatInterval + time.Minute, 2}} {
		e.sendDue(start.Add(step.after))
		e.set([]problem{lasting}, start.Add(step.after))
		if len(recorder.Events) != step.sent {
			t.Fatalf("after %s there are %d events, want %d", step.after, len(recorder.Events), step.sent)
		}
	}
	if event := <-recorder.Events; event != "Warning SecretNotBound lasting" {
		t.Errorf("the event is %q", event)
	}
}

func TestWhatASyncLeavesOutIsToldToItsPods(t *testing.T) {
	pods := []*corev1.Pod{podUsing("shop", "a"), podUsing("shop", "b")}
	desired := maps.Desired{Pods: []maps.Pod{
		{Network: maps.Network{ID: 1}, UID: "uid-a", Secrets: []string{"shared", "own"}},
		{Network: maps.Network{ID: 2}, UID: "uid-b", Secrets: []string{"shared"}},
	}}
	for want, item := range map[string]maps.ItemError{
		"a SecretNotBound, b SecretNotBound": {Secret: "shared"},
		"a SecretNotBound":                   {Secret: "own"},
		"b SecretNotBound":                   {Secret: "shared", Pod: 2},
		"b NotAttached":                      {Pod: 2},
	} {
		item.Err = errors.New("full")
		var got []string
		for _, p := range leftOut(errors.Join(&item), desired, pods) {
			got = append(got, p.pod.Name+" "+p.reason)
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%v gave %q, want %q", &item, got, want)
		}
	}
}

func TestWhichRefusalsLast(t *testing.T) {
	wrongHost := maps.Reason(bpf.StateReasonREASON_WRONG_HOST)
	for name, c := range map[string]struct {
		history string // before each reading: r a refusal, s a swap, b both in that order, - nothing
		apart   time.Duration
		told    []int // at which readings
	}{
		"a hiccup, and then swaps":  {"-bs-", time.Second, nil},
		"one that no swap follows":  {"-sr--", time.Second, []int{3}},
		"again and again":           {"-bbbb", time.Second, []int{2}},
		"now and then":              {"-b--b", time.Minute, []int{4}},
		"for an hour":               {"-bbbb", repeatInterval / 2, []int{2, 4}},
		"a hiccup every hour":       {"-bbb", time.Hour, nil},
		"before this agent started": {"r--", time.Second, nil},
		"only swaps":                {"-sss", time.Second, nil},
	} {
		var seen refusals
		var told []int
		now := time.Now()
		info := maps.PodInfo{UID: "uid-app", Counts: map[maps.Reason]maps.Count{}}
		for i, happened := range c.history {
			for order, reason := range map[rune][]maps.Reason{'r': {wrongHost}, 's': {swapped}, 'b': {wrongHost, swapped}}[happened] {
				info.Counts[reason] = maps.Count{Count: info.Counts[reason].Count + 1, Last: now.Add(time.Duration(order))}
			}
			for range seen.lasting([]maps.PodInfo{info}, []*corev1.Pod{podUsing("shop", "app")}, now) {
				told = append(told, i)
			}
			now = now.Add(c.apart)
		}
		if !slices.Equal(told, c.told) {
			t.Errorf("%s: told at readings %v, want %v", name, told, c.told)
		}
	}
}

func TestAHostNameFromThePodIsQuoted(t *testing.T) {
	reason := maps.Reason(bpf.StateReasonREASON_WRONG_HOST)
	message := describeRefusal(maps.PodInfo{LastRefusal: &maps.Event{Reason: reason, Host: "a\x1b[2J\u202e"}}, reason)
	if !strings.Contains(message, `"a\x1b[2J\u202e"`) || !strings.Contains(message, reason.Fix()) {
		t.Errorf("the message is %q", message)
	}
}
