// Package cluster tests Kloak as it is shipped: the image's files, installed with Helm, on the
// control plane of package controlplane and the node of package node. Run it with
// `make test-cluster`. docs/agent.md says which parts are real.
package cluster
