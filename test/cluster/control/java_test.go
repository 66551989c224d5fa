//go:build cluster

package control

import (
	"encoding/base64"
	"errors"
	"testing"

	"getkloak.io/kloak/loader/javaagent"
)

func TestTheJavaAgentIsKeptCurrent(t *testing.T) {
	s := newSpace(t, enabledSpace)
	awaitJar := func() {
		t.Helper()
		check(t, poll(func() error {
			jar, err := s.try("", "get", "configmap", "kloak-java-agent", "-o", `jsonpath={.binaryData.kloak\.jar}`)
			if err == nil && jar != base64.StdEncoding.EncodeToString(javaagent.Jar) {
				err = errors.New("the ConfigMap has another jar")
			}
			return err
		}))
	}
	// An immutable ConfigMap of that name is one way to have the write refused.
	s.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kloak-java-agent}, immutable: true}`,
		pod("shop", `labels: {getkloak.io/java: "True"}`, "containers: [{name: app, image: app}]"))
	wantText(t, s.awaitWarning("shop", "JavaAgentNotWritten"), "immutable")

	s.kubectl("delete", "configmap", "kloak-java-agent")
	awaitJar()
	s.kubectl("patch", "configmap", "kloak-java-agent", "-p", `{"binaryData": {"kloak.jar": "b2xk"}}`)
	awaitJar()
}
