package node

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"

	"k8s.io/client-go/util/cert"

	"getkloak.io/kloak/test/cluster/machine"
)

// serveLogs answers the API server's requests for containers' logs, at the kubelet's port.
func (n *Node) serveLogs() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(Name, nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", net.JoinHostPort(machine.Address, "10250"), &tls.Config{Certificates: []tls.Certificate{pair}})
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, n.Logs()[r.PathValue("namespace")+"_"+r.PathValue("pod")+"_"+r.PathValue("container")+".log"])
	})
	go func() { _ = http.Serve(listener, routes) }()
	return nil
}
