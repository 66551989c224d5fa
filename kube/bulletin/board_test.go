package bulletin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
)

var (
	good = Note{Reason: "Works", Message: "it works"}
	bad  = Note{Reason: "Fails", Message: "it fails", Faults: 1, Lasting: true}
)

// shop is a Board with one pod. Its time passes at once.
type shop struct {
	*testing.T
	*Board
	api    *fake.Clientset
	pod    Subject
	isDown atomic.Bool
	stop   func()
}

func inShop(t *testing.T, test func(*shop)) {
	synctest.Test(t, func(t *testing.T) {
		s := &shop{T: t, api: fake.NewSimpleClientset()}
		s.api.PrependReactor("*", "events", func(k8stesting.Action) (bool, runtime.Object, error) {
			return s.isDown.Load(), nil, errors.New("the API server is down")
		})
		s.start()
		defer func() { s.stop() }()
		time.Sleep(time.Second + tick/2)
		s.pod = Subject{corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: "app", UID: "uid"}, time.Now()}
		test(s)
	})
}

func (s *shop) start() {
	ctx, cancel := context.WithCancel(s.Context())
	s.Board, s.stop = New(s.api, corev1.EventSource{Host: "node"}, slog.New(slog.DiscardHandler)), func() { cancel(); synctest.Wait() }
	go s.Board.Run(ctx)
}

func (s *shop) post(note Note, wait time.Duration) {
	s.Set(s.pod, "topic", note)
	time.Sleep(wait)
	synctest.Wait()
}

// requests counts those since it was last called.
func (s *shop) requests() int {
	defer s.api.ClearActions()
	return len(s.api.Actions())
}

func (s *shop) events() []corev1.Event {
	list, err := s.api.Tracker().List(corev1.SchemeGroupVersion.WithResource("events"), corev1.SchemeGroupVersion.WithKind("Event"), "shop")
	if err != nil {
		s.Fatal(err)
	}
	return list.(*corev1.EventList).Items
}

func (s *shop) want(want string) {
	s.Helper()
	var got []string
	for _, event := range s.events() {
		got = append(got, fmt.Sprintf("%s %s x%d", event.Type, event.Message, event.Count))
	}
	if strings.Join(got, "; ") != want {
		s.Errorf("the events are %q, want %q", got, want)
	}
}

func (s *shop) expire() {
	if err := s.api.CoreV1().Events("shop").Delete(s.Context(), s.events()[0].Name, metav1.DeleteOptions{}); err != nil {
		s.Fatal(err)
	}
}

func TestOnlyALastingNoteIsRenewed(t *testing.T) {
	inShop(t, func(s *shop) {
		s.post(good, 2*Lifetime)
		s.want("Normal it works x1")
		s.expire()
		s.post(bad, Lifetime+time.Minute)
		s.want("Warning it fails x3")
		s.post(good, time.Second)
		s.want("Normal it works x1")
	})
}

func TestRewritesAreLimitedButNeverLeaveGoodNewsUp(t *testing.T) {
	for name, next := range map[string]func(i int) Note{
		"flapping":    func(i int) Note { return []Note{good, bad}[i%2] },
		"new causes":  func(i int) Note { return Note{Reason: "Fails", Message: fmt.Sprint(i), Gist: fmt.Sprint(i), Faults: 1} },
		"new details": func(i int) Note { return Note{Reason: "Fails", Message: fmt.Sprint(i), Faults: 1} },
		"more faults": func(i int) Note {
			return Note{Reason: "Fails", Message: fmt.Sprint(i), Gist: fmt.Sprint(i), Faults: 1 + i%3}
		},
	} {
		inShop(t, func(s *shop) {
			for i := range 3600 {
				note := next(i)
				if s.post(note, time.Second); note.Faults > 0 && s.events()[0].Type != corev1.EventTypeWarning {
					t.Fatalf("%s: a failure is not shown after %d s", name, i)
				}
			}
			if requests, most := s.requests(), burst+2+int(time.Hour/writeInterval); requests > most {
				t.Errorf("%s: %d requests in an hour, want at most %d", name, requests, most)
			}
			s.post(good, 3*writeInterval)
			s.want("Normal it works x1")
		})
	}
}

func TestTheLastNoteIsWrittenWhateverTheLimit(t *testing.T) {
	inShop(t, func(s *shop) {
		for i := range 2 * burst {
			s.post([]Note{good, bad}[i%2], time.Second)
		}
		s.post(good, time.Second)
		s.want("Warning it fails x1")
		s.Close(s.pod.UID)
		time.Sleep(time.Second)
		s.stop()
		if s.want("Normal it works x1"); len(s.entries) > 0 {
			t.Error("the pod is still remembered")
		}
	})
}

func TestTheNextProcessGoesOnWithTheSameEvent(t *testing.T) {
	inShop(t, func(s *shop) {
		restart := func() { s.stop(); s.start() }
		s.post(bad, 0)
		restart()
		s.want("Warning it fails x1")
		s.post(bad, time.Minute)
		s.want("Warning it fails x1")
		restart()
		s.post(good, 2*Lifetime)
		s.want("Normal it works x1")

		s.expire()
		restart()
		s.post(good, time.Minute)
		s.want("")
		restart()
		s.post(Note{Reason: "Once", Message: "it happened", Faults: 1}, time.Minute)
		s.want("Warning it happened x1")
	})
}

func TestANoteOutlastsItsPodAndAnOutage(t *testing.T) {
	inShop(t, func(s *shop) {
		s.isDown.Store(true)
		s.post(bad, 0)
		s.Close(s.pod.UID)
		time.Sleep(time.Minute)
		if requests := s.requests(); requests > int(time.Minute/retryInterval) {
			t.Errorf("%d requests in a minute", requests)
		}
		s.want("")
		s.isDown.Store(false)
		time.Sleep(retryInterval + time.Second)
		s.want("Warning it fails x1")
	})
}

func TestWarningsGoAheadOfABacklog(t *testing.T) {
	inShop(t, func(s *shop) {
		for i := range 10 * batch {
			other := s.pod
			other.UID, other.Namespace = types.UID(fmt.Sprint(i)), "other"
			s.Set(other, "topic", good)
		}
		s.post(bad, tick)
		s.want("Warning it fails x1")
		if requests := s.requests(); requests != batch {
			t.Errorf("%d requests in a tick, want %d", requests, batch)
		}
	})
}
