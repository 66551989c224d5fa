package agent

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"getkloak.io/kloak/bpf"
	"getkloak.io/kloak/kube/bulletin"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/maps/diagnosis"
)

// reported is a running pod and its reporter. Its time passes at once.
type reported struct {
	*testing.T
	*reporter
	api *fake.Clientset
	app *corev1.Pod
}

func withReporter(t *testing.T, test func(reported)) {
	synctest.Test(t, func(t *testing.T) {
		api := fake.NewSimpleClientset()
		board := bulletin.New(api, eventSource("node"), slog.New(slog.DiscardHandler))
		go board.Run(t.Context())
		time.Sleep(time.Millisecond)
		app := podUsing("shop", "app", "a-kloak", "b-kloak")
		app.CreationTimestamp, app.Status.Phase = metav1.Now(), corev1.PodRunning
		test(reported{t, newReporter(board, newMetrics(prometheus.NewRegistry(), nil)), api, app})
	})
}

// reading has a letter for each of the secrets a, b and c, which the pod does not take:
// s is swapping, f failing, - no evidence.
func (r reported) reading(letters string) reading {
	read := reading{pod: r.app}
	for i, letter := range letters {
		found := map[rune]diagnosis.Finding{
			's': {State: diagnosis.Swapping}, '-': {State: diagnosis.NoEvidence},
			'f': {State: diagnosis.Failing, Reason: "in_url", Cause: "Cause.", Fix: "Fix."},
		}[letter]
		found.Secret = fmt.Sprintf("shop/%c/KEY", 'a'+i)
		read.findings = append(read.findings, found)
	}
	return read
}

func (r reported) pass(readings ...reading) {
	r.update(readings, time.Now())
	time.Sleep(reportInterval)
}

func (r reported) writes() int {
	synctest.Wait()
	return len(r.api.Actions())
}

func (r reported) events() string {
	synctest.Wait()
	list, err := r.api.Tracker().List(corev1.SchemeGroupVersion.WithResource("events"), corev1.SchemeGroupVersion.WithKind("Event"), "shop")
	if err != nil {
		r.Fatal(err)
	}
	var lines []string
	for _, event := range list.(*corev1.EventList).Items {
		lines = append(lines, event.Type+" "+event.Reason+": "+event.Message)
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func (r reported) want(want string) {
	r.Helper()
	if got := r.events(); got != want {
		r.Errorf("the events are %q, want %q", got, want)
	}
}

func TestAPodsEventFollowsWhatLasts(t *testing.T) {
	const (
		swapped = "Normal Swapped: Secret a/KEY was swapped at its last use."
		unused  = "Normal NoRecentSwap: Secret a/KEY has had no recent swap."
		failing = "Warning NotSwapped: Secret a/KEY is not swapped (in_url). Cause. Fix."
	)
	for name, tt := range map[string]struct {
		readings string // a full stop comes before the one at the pod's end
		want     string
		writes   int
	}{
		"starting":               {"- -", "", 0},
		"never used":             {"- - - - - -", unused, 1},
		"healthy":                {"- s s s", swapped, 1},
		"idle between its uses":  {"s - - s - - s - .-", swapped, 1},
		"a hiccup":               {"s f s s", swapped, 1},
		"a hiccup, then silence": {"s f -", unused, 2},
		"one reading so far":     {"fs", "", 0},
		"failing":                {"f f f f", failing, 1},
		"failing after swaps":    {"s s f f", failing, 2},
		"failing now and then":   {"s f s s s f s f s", failing, 2},
		"mended":                 {"f f s s", swapped, 2},
		"mended, and not used":   {"f f - -", unused, 2},
		"a Job that works":       {".s", swapped, 1},
		"a Job that fails":       {".f", failing, 1},
		"a Job that is silent":   {".-", unused, 1},
		"a Job with no secret":   {".", "", 0},
		"beside one that works":  {"fs fs", failing + "\nSecret b/KEY was swapped at its last use.", 1},
		"two with one cause":     {"ff ff", "Warning NotSwapped: Secrets a/KEY, b/KEY are not swapped (in_url). Cause. Fix.", 1},
		"a key it does not take": {"ss- ssf ssf", "Normal Swapped: Secrets a/KEY, b/KEY were swapped at their last use.", 1},
		"revoked":                {"s .", "Normal NoRecentSwap: No secret is bound to this pod any more, so a placeholder that it holds is not swapped.", 2},
	} {
		withReporter(t, func(r reported) {
			for letters := range strings.FieldsSeq(tt.readings) {
				if letters, isLast := strings.CutPrefix(letters, "."); isLast {
					r.conclude([]reading{r.reading(letters)}, time.Now())
					r.follow(nil, nil, time.Now())
					r.pass()
				} else {
					r.pass(r.reading(letters))
				}
			}
			if got := r.events(); got != tt.want || r.writes() != tt.writes {
				t.Errorf("%s: %d writes leave %q, want %d and %q", name, r.writes(), got, tt.writes, tt.want)
			}
		})
	}
}

func TestWhatAPodCanCostTheAPIServer(t *testing.T) {
	const hours = 6
	for name, tt := range map[string]struct {
		read        func(r reported, i int) reading
		least, most int
	}{
		"healthy":  {func(r reported, i int) reading { return r.reading([]string{"s-", "-s", "--"}[i/100%3]) }, 2, 2},
		"failing":  {func(r reported, _ int) reading { return r.reading("fs") }, 2 * hours, 2 * hours},
		"flapping": {func(r reported, i int) reading { return r.reading([]string{"fs", "ss", "sf", "ff"}[i/4%4]) }, hours, 10 + 12*hours},
		"hostile": {func(r reported, i int) reading {
			read := r.reading("ff")
			read.findings[i%2].Reason, read.findings[i%2].Cause = fmt.Sprint("reason", i), fmt.Sprint("Host ", i)
			read.info = maps.PodInfo{Counts: map[maps.Reason]maps.Count{}}
			for reason := range incidentEvents {
				read.info.Counts[reason] = maps.Count{Count: uint64(i + 1), Last: time.Now()}
			}
			read.info.LastRefusedRequest = &maps.Event{Reason: notAllowed, Method: "GET", Path: fmt.Sprint("/", i)}
			read.info.LastMasking = &maps.Event{Reason: masked, Host: fmt.Sprint("host", i)}
			r.tell(problem{r.app, reasonNotProbed, fmt.Sprint("file ", i)})
			return read
		}, hours, 25 + 42*hours},
	} {
		withReporter(t, func(r reported) {
			for i := range int(hours * time.Hour / reportInterval) {
				r.pass(tt.read(r, i))
			}
			if t.Logf("%s: %d writes in %d hours", name, r.writes(), hours); r.writes() < tt.least || r.writes() > tt.most {
				t.Errorf("want %d to %d", tt.least, tt.most)
			}
		})
	}
}

func TestAProblemIsShownWhileItLasts(t *testing.T) {
	withReporter(t, func(r reported) {
		open := func(problems ...problem) { r.follow([]*corev1.Pod{r.app}, problems, time.Now()) }
		first, second := problem{r.app, reasonNotBound, "first"}, problem{r.app, reasonNotBound, "second"}
		open(first, problem{r.app, reasonNotAttached, "passing"})
		r.pass()
		r.want("")
		open(first, second, first)
		r.pass()
		r.want("Warning SecretNotBound: first\nsecond")
		if time.Sleep(bulletin.Lifetime); r.writes() != 3 {
			t.Errorf("%d writes in an hour, want 3", r.writes())
		}
		open()
		r.pass()
		r.want("Normal Resolved: The problem SecretNotBound has ended.")
		if r.follow(nil, nil, time.Now()); r.pod(r.app.UID) != nil {
			t.Error("a pod that has gone is remembered")
		}
	})
}

const (
	masked     = maps.Reason(bpf.StateReasonREASON_MASKED)
	notAllowed = maps.Reason(bpf.StateReasonREASON_REQUEST_NOT_ALLOWED)
)

func TestOneEchoOrRefusedRequestIsToldOnceAmongSwaps(t *testing.T) {
	for name, want := range map[string]string{
		"masked": "ValueEchoed", "unmaskable_echo": "ValueEchoed", "response_unread": "ResponseNotSearched",
		"request_not_allowed": "RequestNotAllowed", "request_ambiguous": "RequestNotAllowed", "key_found": "",
	} {
		var reason maps.Reason
		if err := reason.UnmarshalText([]byte(name)); err != nil {
			t.Fatal(err)
		}
		withReporter(t, func(r reported) {
			read := r.reading("s")
			read.info.Counts = map[maps.Reason]maps.Count{reason: {Count: 1, Last: time.Now()}}
			for range 2 * bulletin.Lifetime / reportInterval {
				r.pass(read)
			}
			_, warning, _ := strings.Cut(r.events(), "; Warning ")
			if got, _, _ := strings.Cut(warning, ": "+name+": "); got != want || r.writes() > 2 {
				t.Errorf("%s: %d writes leave %q, want %q", name, r.writes(), r.events(), want)
			}
		})
	}
}

func TestAnIncidentNamesItsRequestOrItsHostAndQuotesThem(t *testing.T) {
	pod := maps.PodInfo{
		LastRefusal:        &maps.Event{Reason: maps.Reason(bpf.StateReasonREASON_WRONG_HOST), Host: "other.test"},
		LastRefusedRequest: &maps.Event{Reason: notAllowed, Secret: "shop/github/token", Method: "DELETE", Path: "/repos/\x1b[2J\"\xff"},
		LastMasking:        &maps.Event{Reason: masked, Host: "a\x1b[2J\u202e"},
	}
	for reason, want := range map[maps.Reason]string{
		notAllowed: `Request: "DELETE /repos/\x1b[2J\"\xff". Secret: shop/github/token.`,
		masked:     `. Host: "a\x1b[2J\u202e".`,
	} {
		if got := describeIncident(pod, reason); !strings.HasSuffix(got, want) {
			t.Errorf("the message is %q, want it to end in %q", got, want)
		}
	}
}

func TestAMessageHasOnlyAFewCauses(t *testing.T) {
	var findings []diagnosis.Finding
	for i := range 100 {
		findings = append(findings, diagnosis.Finding{Secret: fmt.Sprint("shop/s/", i), State: diagnosis.Failing, Cause: fmt.Sprint("Cause ", i)})
	}
	lines := strings.Split(secretsNote(findings).Message, "\n")
	if len(lines) != mostLines+1 || !strings.HasSuffix(lines[mostLines], "and 75 more are not swapped either.") {
		t.Errorf("the message is %q", lines)
	}
}

func TestHintsComeFromATrimmedPod(t *testing.T) {
	pod := podUsing("shop", "app")
	pod.Spec.HostAliases = []corev1.HostAlias{{Hostnames: []string{"a.test", "b.test"}}}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NO_PROXY", Value: "of another container"}}
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Env: []corev1.EnvVar{
		{Name: "ALL_PROXY", Value: "socks5://all"}, {Name: "https_proxy", Value: "http://squid:3128"}, {Name: "no_proxy", Value: ".local"},
	}})
	trimPod(pod)
	if got := hintsOf(pod); !slices.Equal(got.HostAliases, []string{"a.test", "b.test"}) || got.Proxy != "http://squid:3128" || got.NoProxy != ".local" {
		t.Errorf("the hints are %+v", got)
	}
}
