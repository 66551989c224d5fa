//go:build cluster

package control

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// servedSerials connects to each replica as the API server would, trusting what it is told to.
func servedSerials(t *testing.T) (serials []string, err error) {
	api := cluster.Client.AdmissionregistrationV1()
	mutating, err := api.MutatingWebhookConfigurations().Get(t.Context(), "kloak", metav1.GetOptions{})
	check(t, err)
	validating, err := api.ValidatingWebhookConfigurations().Get(t.Context(), "kloak", metav1.GetOptions{})
	check(t, err)

	for _, bundle := range [][]byte{mutating.Webhooks[1].ClientConfig.CABundle, validating.Webhooks[0].ClientConfig.CABundle} {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(bundle)
		for _, replica := range replicas {
			conn, err := tls.Dial("tcp", replica.address(0), &tls.Config{RootCAs: roots, ServerName: "kloak-webhook." + system + ".svc"})
			if err != nil {
				return nil, err
			}
			serials = append(serials, conn.ConnectionState().PeerCertificates[0].SerialNumber.String())
			check(t, conn.Close())
		}
	}
	return serials, nil
}

func TestRenewalHasNoGap(t *testing.T) {
	first, err := servedSerials(t)
	check(t, err)
	check(t, poll(func() error {
		now, err := servedSerials(t)
		check(t, err)
		for i := range now {
			if now[i] == first[i] {
				return fmt.Errorf("certificate %s is still served", first[i])
			}
		}
		return nil
	}))
	newSpace(t, nil).apply(enabledProbe)
}

func TestLostCertificatesComeBack(t *testing.T) {
	s := space{t, system}
	for _, damage := range [][]string{
		{"patch", "mutatingwebhookconfiguration", "kloak", "--type=json", "-p", `[{"op":"remove","path":"/webhooks/1/clientConfig/caBundle"}]`},
		{"patch", "secret", "kloak-webhook", "-p", `{"stringData":{"newest.pem":"damaged","previous.pem":"damaged"}}`},
	} {
		before := s.kubectl(append(damage, "-o", "jsonpath={.metadata.resourceVersion}")...)
		check(t, poll(func() error {
			if s.kubectl("get", damage[1], damage[2], "-o", "jsonpath={.metadata.resourceVersion}") == before {
				return errors.New("the damage has not been mended")
			}
			return nil
		}))
	}
	// The mended Secret holds one certificate, which every replica must come to serve.
	block := s.secretWhen("kloak-webhook", nil).Data["newest.pem"]
	pair, err := tls.X509KeyPair(block, block)
	check(t, err)
	check(t, poll(func() error {
		serials, err := servedSerials(t)
		for _, serial := range serials {
			if serial != pair.Leaf.SerialNumber.String() {
				return errors.New("a lost certificate is still served")
			}
		}
		return err
	}))
	check(t, poll(answering))
}
