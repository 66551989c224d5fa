package agent

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/maps"
)

func TestOneEchoOrRefusedRequestIsToldAmongSwaps(t *testing.T) {
	for name, want := range map[string]string{
		"masked": "ValueEchoed", "unmaskable_echo": "ValueEchoed", "response_unread": "ResponseNotSearched",
		"request_not_allowed": "RequestNotAllowed", "request_ambiguous": "RequestNotAllowed", "key_found": "",
	} {
		var reason maps.Reason
		if err := reason.UnmarshalText([]byte(name)); err != nil {
			t.Fatal(err)
		}
		var seen refusals
		var told []string
		now := time.Now()
		for _, count := range []uint64{0, 1, 1, 2} {
			now = now.Add(time.Second)
			info := maps.PodInfo{UID: "uid-app", Counts: map[maps.Reason]maps.Count{reason: {Count: count}, swapped: {Count: 1, Last: now}}}
			for _, p := range seen.lasting([]maps.PodInfo{info}, []*corev1.Pod{podUsing("shop", "app")}, now) {
				if told = append(told, p.reason); count != 1 || !strings.HasPrefix(p.message, name+": ") {
					t.Errorf("%s was told at the count %d, as %q", name, count, p.message)
				}
			}
		}
		if got := strings.Join(told, " "); got != want {
			t.Errorf("%s gave the events %q, want %q", name, got, want)
		}
	}
}

func TestAnEventNamesItsRequestOrItsHostAfterOtherRefusals(t *testing.T) {
	const masked, wrongHost, notAllowed maps.Reason = 13, 16, 30
	pod := maps.PodInfo{
		LastRefusal:        &maps.Event{Reason: wrongHost, Host: "other.test"},
		LastRefusedRequest: &maps.Event{Reason: notAllowed, Secret: "shop/github/token", Method: "DELETE", Path: "/repos/\x1b[2J\"\xff"},
		LastMasking:        &maps.Event{Reason: masked, Host: "echo.test"},
	}
	for reason, want := range map[maps.Reason]string{
		notAllowed: `Request: "DELETE /repos/\x1b[2J\"\xff". Secret: shop/github/token.`,
		masked:     `. Host: "echo.test".`,
	} {
		if got := describeRefusal(pod, reason); !strings.HasSuffix(got, want) {
			t.Errorf("the message is %q, want it to end in %q", got, want)
		}
	}
}
