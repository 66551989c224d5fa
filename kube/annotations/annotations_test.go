package annotations

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type entries = map[string]string

func marked(labels, annotations entries) *metav1.ObjectMeta {
	return &metav1.ObjectMeta{Labels: labels, Annotations: annotations}
}

// wantError checks that err mentions want, or is nil if want is empty.
func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want %q", err, want)
	}
}

func TestEnabled(t *testing.T) {
	for name, tt := range map[string]struct {
		object                             *metav1.ObjectMeta
		secret, pod, podInEnabledNamespace bool
	}{
		"unmarked":            {marked(nil, nil), false, false, true},
		"label":               {marked(entries{Enabled: "true"}, nil), true, true, true},
		"annotation":          {marked(nil, entries{Enabled: " True\n"}), true, true, true},
		"opted out":           {marked(nil, entries{Enabled: "FALSE "}), false, false, false},
		"opted out by label":  {marked(entries{Enabled: "false"}, nil), false, false, false},
		"in two minds":        {marked(entries{Enabled: "false"}, entries{Enabled: "true"}), true, true, true},
		"neither word":        {marked(nil, entries{Enabled: "yes"}), true, true, true},
		"misspelt switch":     {marked(nil, entries{Prefix + "enable": "true"}), true, false, true},
		"policy, no switch":   {marked(nil, entries{Hosts: "a.example"}), false, false, true},
		"another tool's keys": {marked(nil, entries{"example.com/enabled": "true"}), false, false, true},
		"a shadow":            {marked(entries{Managed: "true", Owner: "x"}, entries{Placeholders: "k"}), false, false, true},
	} {
		got := [3]bool{SecretEnabled(tt.object), PodEnabled(tt.object, false), PodEnabled(tt.object, true)}
		if want := [3]bool{tt.secret, tt.pod, tt.podInEnabledNamespace}; got != want {
			t.Errorf("%s: as a Secret, a pod, and a pod in an enabled namespace: got %v, want %v", name, got, want)
		}
	}
}

func TestNamespaceOptsInByLabelOnly(t *testing.T) {
	if !NamespaceEnabled(marked(entries{Enabled: "True"}, nil)) || NamespaceEnabled(marked(entries{Enabled: "false"}, nil)) {
		t.Error("the label is not followed")
	}
	annotated := marked(nil, entries{Enabled: "true"})
	if NamespaceEnabled(annotated) {
		t.Error("an annotation, which no webhook selector can see, enables a namespace")
	}
	wantError(t, CheckNamespace(annotated), "make it a label")
	wantError(t, CheckNamespace(marked(entries{Enabled: "FAlse"}, nil)), `write "false"`)
}

func TestNoVirtualIP(t *testing.T) {
	if NoVirtualIP(marked(nil, nil)) || NoVirtualIP(marked(nil, entries{VirtualIP: "true"})) {
		t.Error("virtual IPs are off without being asked")
	}
	if !NoVirtualIP(marked(nil, entries{VirtualIP: " False"})) {
		t.Error("virtual IPs stay on")
	}
}

func TestCheckPod(t *testing.T) {
	for name, tt := range map[string]struct {
		pod  *metav1.ObjectMeta
		want string
	}{
		"good":            {marked(entries{Enabled: "true", "app": "x"}, entries{Enabled: "TRUE", VirtualIP: "false"}), ""},
		"swapped letters": {marked(nil, entries{Prefix + "enabeld": "true"}), "write getkloak.io/enabled"},
		"no hyphen":       {marked(nil, entries{Prefix + "virtualIP": "false"}), "write getkloak.io/virtual-ip"},
		"wrong domain":    {marked(entries{"kloak.io/enabled": "true"}, nil), "write getkloak.io/enabled"},
		"a Secret's key":  {marked(nil, entries{Hosts: "a.example"}), "put it on the Secret"},
		"unknown":         {marked(nil, entries{Prefix + "inject": "true"}), "one of getkloak.io/enabled, getkloak.io/java, getkloak.io/virtual-ip"},
		"neither word":    {marked(nil, entries{VirtualIP: "off"}), `neither "true" nor "false"`},
		"quoted twice":    {marked(nil, entries{Java: `"true"`}), `is "\"true\""`},
		"byte-order mark": {marked(nil, entries{Enabled: ByteOrderMark + "true"}), `is "\ufefftrue"`},
		"in two minds":    {marked(entries{Enabled: "true"}, entries{Enabled: "false"}), "disagree"},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, CheckPod(tt.pod), tt.want) })
	}
}
