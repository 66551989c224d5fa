package mirror

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// apiServer has one Secret, shop/stripe, which is not enabled.
type apiServer struct {
	down              atomic.Bool
	refusals, watches atomic.Int32
	selectors         sync.Map
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	selector := r.URL.Query().Get("fieldSelector")
	s.selectors.Store(r.URL.Path+"?"+selector, nil)
	w.Header().Set("Content-Type", protobuf.MediaType)
	switch {
	case s.down.Load():
		s.refusals.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Query().Has("watch"):
		s.watches.Add(1)
		defer s.watches.Add(-1)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	default:
		list := &corev1.SecretList{}
		if selector == "metadata.name=stripe" {
			list.Items = []corev1.Secret{{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "stripe", Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: "value"}},
				Data:       map[string][]byte{"key": []byte("value")},
			}}
		}
		_ = encoder.Encode(list, w)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute until %s", what)
		}
	}
}

func TestSecretsAreReadByNameAndOutlastAnOutage(t *testing.T) {
	api := &apiServer{}
	client, server := clientOf(t, api)
	secrets := NewSecrets(client, func() {})
	stripe, absent := types.NamespacedName{Namespace: "shop", Name: "stripe"}, types.NamespacedName{Namespace: "shop", Name: "absent"}

	api.down.Store(true)
	secrets.Follow(t.Context(), sets.New(stripe, absent))
	eventually(t, "both reads have failed", func() bool { return api.refusals.Load() >= 2 })
	if _, known := secrets.Get(stripe); known {
		t.Error("a failed read counts as an answer")
	}

	api.down.Store(false)
	eventually(t, "both are watched", func() bool { return api.watches.Load() == 2 })
	if secret, known := secrets.Get(absent); secret != nil || !known {
		t.Errorf("the absent Secret is %v, and known is %v", secret, known)
	}
	secrets.Follow(t.Context(), sets.New(stripe))
	eventually(t, "the other watch has ended", func() bool { return api.watches.Load() == 1 })

	api.down.Store(true)
	api.refusals.Store(0)
	server.CloseClientConnections()
	eventually(t, "the mirror has tried twice", func() bool { return api.refusals.Load() >= 2 })
	secret, known := secrets.Get(stripe)
	if secret == nil || !known {
		t.Fatal("the outage has emptied the mirror")
	}
	if len(secret.Data)+len(secret.Annotations) > 0 {
		t.Error("the value of a Secret that is not enabled is kept")
	}

	for request := range api.selectors.Range {
		if prefix := "/api/v1/namespaces/shop/secrets?metadata.name="; request != prefix+"stripe" && request != prefix+"absent" {
			t.Errorf("it asked for %s", request)
		}
	}
}
