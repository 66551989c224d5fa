package annotations

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"getkloak.io/kloak/maps"
)

// A swap serves only a credential that the pod sends as it is. These are the kinds known not to be.
var unservableTypes = map[corev1.SecretType]string{
	corev1.SecretTypeTLS:                 "its private key signs handshakes and is never sent",
	corev1.SecretTypeSSHAuth:             "its private key signs logins and is never sent",
	corev1.SecretTypeDockerConfigJson:    "it is a file that the node reads to pull images, not a value that a pod sends",
	corev1.SecretTypeDockercfg:           "it is a file that the node reads to pull images, not a value that a pod sends",
	corev1.SecretTypeServiceAccountToken: "Kubernetes fills it with a certificate and a token that clients parse",
}

var separators = strings.NewReplacer("_", "", "-", "", ".", "")

var signingKeyName = regexp.MustCompile(`secretaccesskey|awssecret|signingkey|signingsecret|webhooksecret|hmac|privatekey|jwtsecret`)

func checkType(kind corev1.SecretType) error {
	if why, found := unservableTypes[kind]; found {
		return fmt.Errorf("a swap cannot serve a Secret of type %s, since %s: remove %s", kind, why, Enabled)
	}
	return nil
}

func checkValue(value []byte, policy maps.Policy) error {
	if bytes.Contains(value, []byte("-----BEGIN ")) && bytes.Contains(value, []byte("PRIVATE KEY")) {
		return errors.New("it holds a private key, which clients sign with and never send, so a swap cannot serve it")
	}
	return maps.CheckValue(maps.NewValue(value), policy)
}

// signingWarning goes by a key's name, which is only a hint, and so refuses nothing.
func signingWarning(key string) (Warning, bool) {
	if !signingKeyName.MatchString(separators.Replace(strings.ToLower(key))) {
		return Warning{}, false
	}
	return Warning{"SigningKey", fmt.Sprintf(
		"key %s looks like a signing key (SigV4, HMAC), which clients never send. "+
			"A swap cannot serve it, and their signatures will be wrong: list only the other keys in %s", key, Keys)}, true
}
