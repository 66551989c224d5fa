package annotations

import (
	"fmt"
	stdmaps "maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const value = "sk_test_0123456789abcdefghij"

// newSecret makes an enabled Secret for one host. Without data, it has one key.
func newSecret(annotations, data entries) *corev1.Secret {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "stripe", UID: "uid-1",
			Annotations: entries{Enabled: "true", Hosts: "api.example.test"},
		},
		Data: map[string][]byte{},
	}
	stdmaps.Copy(secret.Annotations, annotations)
	if data == nil {
		data = entries{"key": value}
	}
	for key, text := range data {
		secret.Data[key] = []byte(text)
	}
	return secret
}

func describe(p Protection) string {
	text := fmt.Sprint(p.Policy.Hosts, p.Policy.Ports, p.Policy.In.List(), p.Keys)
	for _, warning := range p.Warnings {
		text += " " + warning.Reason
	}
	return text
}

func TestReadSecret(t *testing.T) {
	wide := Defaults{Hosts: "*", In: "anywhere"}
	hostless := newSecret(nil, nil)
	delete(hostless.Annotations, Hosts)
	login := entries{"user": "bob", "password": value}

	for name, tt := range map[string]struct {
		secret   *corev1.Secret
		defaults Defaults
		want     string
	}{
		"the least":           {newSecret(nil, nil), Defaults{}, "[api.example.test] [] [auth] [key]"},
		"loosely written":     {newSecret(entries{Hosts: " API.Example.test.,\n,*.b.test ", Port: "8443/TCP, 443,", In: "URL,\nHeader:X-Key"}, nil), Defaults{}, "[api.example.test *.b.test] [443 8443] [header:x-key url] [key]"},
		"from Windows files":  {newSecret(entries{Hosts: "\ufeff*.a.test\r\n192.0.2.1\r\n", Port: "\ufeff0443\r\n", In: "\ufeffurl\u00a0", Keys: "\ufeffkey\r\n", KeepPrefix: "\ufeffsk_\r\n"}, nil), Defaults{}, "[*.a.test 192.0.2.1] [443] [url] [key]"},
		"defaults":            {hostless, wide, "[*] [] [anywhere] [key] AnyHost"},
		"own word first":      {newSecret(entries{In: "body"}, nil), wide, "[api.example.test] [] [body] [key]"},
		"empty is not wide":   {newSecret(entries{In: ""}, nil), wide, "[api.example.test] [] [auth] [key]"},
		"some keys":           {newSecret(entries{Keys: " Password,\n"}, login), Defaults{}, "[api.example.test] [] [auth] [password]"},
		"keys differ by case": {newSecret(entries{Keys: "token"}, entries{"token": value, "TOKEN": "x"}), Defaults{}, "[api.example.test] [] [auth] [token]"},
		"no data yet":         {newSecret(entries{Keys: "token"}, entries{}), Defaults{}, "[api.example.test] [] [auth] []"},
		"a signing key":       {newSecret(nil, entries{"AWS_SECRET_ACCESS_KEY": value}), Defaults{}, "[api.example.test] [] [auth] [AWS_SECRET_ACCESS_KEY] SigningKey"},
	} {
		protection, err := ReadSecret(tt.secret, tt.defaults)
		if got := describe(protection); err != nil || got != tt.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, tt.want)
		}
	}
}

func TestReadSecretRefuses(t *testing.T) {
	changed := func(change func(*corev1.Secret)) *corev1.Secret {
		secret := newSecret(nil, nil)
		change(secret)
		return secret
	}
	for name, tt := range map[string]struct {
		secret *corev1.Secret
		want   string
	}{
		"no hosts":          {changed(func(s *corev1.Secret) { delete(s.Annotations, Hosts) }), "getkloak.io/hosts: no host is listed"},
		"a URL":             {newSecret(entries{Hosts: "https://x:" + value + "@api.example.test/v1"}, nil), `write "api.example.test"`},
		"port out of range": {newSecret(entries{Port: "70000"}, nil), "from 1 to 65535"},
		"empty port":        {newSecret(entries{Port: " "}, nil), "remove the annotation"},
		"misspelt key":      {newSecret(entries{Prefix + "ports": "443"}, nil), "write getkloak.io/port"},
		"key in capitals":   {newSecret(entries{"GetKloak.io/Port": "443"}, nil), "write getkloak.io/port"},
		"port as a label":   {changed(func(s *corev1.Secret) { s.Labels = entries{Port: "443"} }), "make it an annotation"},
		"a pod's key":       {newSecret(entries{VirtualIP: "false"}, nil), "put it on the pod"},
		"unknown place":     {newSecret(entries{In: "query"}, nil), "getkloak.io/in: unknown place"},
		"misspelt data key": {newSecret(entries{Keys: "tokn"}, entries{"token": value}), "write token"},
		"short value":       {newSecret(nil, entries{"user": "bob", "password": value}), "list only the others in getkloak.io/keys"},
		"line break inside": {newSecret(nil, entries{"key": value + "\n" + value}), "no header or URL can carry"},
		"wrong prefix":      {newSecret(entries{KeepPrefix: "ghp_"}, nil), "does not start with the kept prefix"},
		"private key":       {newSecret(entries{In: "anywhere"}, entries{"key": "-----BEGIN EC PRIVATE KEY-----\n" + value}), "sign with and never send"},
		"TLS type":          {changed(func(s *corev1.Secret) { s.Type = corev1.SecretTypeTLS }), "signs handshakes"},
		"image pull type":   {changed(func(s *corev1.Secret) { s.Type = corev1.SecretTypeDockerConfigJson }), "pull images"},
		"a shadow's name":   {changed(func(s *corev1.Secret) { s.Name = "my-kloak" }), "kept for shadows"},
		"long name":         {changed(func(s *corev1.Secret) { s.Name = strings.Repeat("a", 248) }), "shorten it to 247"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ReadSecret(tt.secret, Defaults{})
			wantError(t, err, tt.want)
			if strings.Contains(err.Error(), value) {
				t.Errorf("the error holds the value: %v", err)
			}
		})
	}
	_, err := ReadSecret(newSecret(entries{Hosts: ""}, nil), Defaults{Hosts: "*"})
	wantError(t, err, "no host is listed")
}

func TestDefaultsCheck(t *testing.T) {
	wantError(t, Defaults{}.Check(), "")
	wantError(t, Defaults{Hosts: "*", In: "anywhere"}.Check(), "")
	wantError(t, Defaults{Hosts: "https://a.test"}.Check(), "default hosts")
	wantError(t, Defaults{In: "everywhere"}.Check(), "default places")
}

// Whatever is written on a Secret, it is refused, or its shadow hides each protected value and
// gives a node exactly the protected keys.
func FuzzSecret(f *testing.F) {
	f.Add("a.test", Port, "443", "key", value)
	f.Add("*", In, "url,body", "", "BBBBBBBBBBBB\r\n")
	f.Add("bücher.test,10.0.0.0/8", KeepPrefix, "sk_", "KEY, other", value)
	f.Add("a.test", Prefix+"prot", "443", "kye", "")
	f.Fuzz(func(t *testing.T, hosts, key, text, keys, value string) {
		secret := newSecret(entries{Hosts: hosts, Keys: keys}, entries{"key": value, "other": value + value})
		secret.Annotations[key] = text
		protection, err := ReadSecret(secret, Defaults{})
		if err != nil || !SecretEnabled(secret) {
			return
		}
		if len(protection.Keys) == 0 || protection.Policy.Check() != nil {
			t.Fatalf("accepted %s", describe(protection))
		}
		shadow, err := NewShadow(secret, protection, secret.Data)
		if err != nil {
			t.Fatal(err)
		}
		paired, err := Pair(secret, shadow, Defaults{})
		if err != nil || len(paired) != len(protection.Keys) {
			t.Fatalf("%d of the keys %v were paired: %v", len(paired), protection.Keys, err)
		}
		for _, key := range protection.Keys {
			if string(shadow.Data[key]) == string(secret.Data[key]) {
				t.Fatalf("the shadow holds the value of %s", key)
			}
		}
	})
}
