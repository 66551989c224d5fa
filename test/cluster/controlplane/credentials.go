package controlplane

import (
	"crypto/rand"
	"errors"
	"net"
	"os"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"getkloak.io/kloak/test/cluster/machine"
)

// writeCredentials makes the API server's keys, and an administrator.
func (c *ControlPlane) writeCredentials() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(machine.Address, []net.IP{net.ParseIP(ServiceAddress)}, nil)
	if err != nil {
		return err
	}
	tokenKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	kubeconfig := api.Config{
		Clusters: map[string]*api.Cluster{"test": {
			Server:                   "https://" + machine.Address + ":6443",
			CertificateAuthorityData: certificate,
		}},
		AuthInfos:      map[string]*api.AuthInfo{"admin": {Token: token}},
		Contexts:       map[string]*api.Context{"test": {Cluster: "test", AuthInfo: "admin"}},
		CurrentContext: "test",
	}
	err = errors.Join(
		os.WriteFile(c.path("server.crt"), certificate, 0o600),
		os.WriteFile(c.path("server.key"), key, 0o600),
		os.WriteFile(c.path("token.key"), tokenKey, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		clientcmd.WriteToFile(kubeconfig, c.Kubeconfig),
	)
	if err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return err
}
