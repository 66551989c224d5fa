// Package node stands in for the scheduler, kubelet, container runtime, CNI plugin and kube-proxy
// of a cluster with one node. It must be used inside machine.Main.
//
//	   pod: namespaces, cgroup, overlay root         the machine
//	┌─────────────────────────────────────┐     ┌───────────────────────────────────┐
//	│ pause, containers   10.244.x.y eth0 ╞═════╡ vethN    192.0.2.1: API server    │
//	└─────────────────────────────────────┘     │ 10.96.0.0/16: Services, by DNAT   │
//	                                            │ /var/run/nri/nri.sock             │
//	                                            └───────────────────────────────────┘
package node

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"getkloak.io/kloak/kube/agent/mirror"
	"getkloak.io/kloak/test/cluster/machine"
)

// Name is the name of the Node object.
const Name = "test-node"

// ClusterDNS is what pods find in their resolv.conf.
const ClusterDNS = "10.96.0.10"

// Node runs every pod of the cluster, until the process ends.
type Node struct {
	// NRI is the runtime's side of the plugin interface. It starts switched on.
	NRI *NRI

	client  kubernetes.Interface
	dir     string
	images  map[string]Image
	serial  atomic.Uint32
	changed chan struct{}

	mu   sync.Mutex
	pods map[types.UID]*pod
}

// Start registers the node. Pods can use the given images, by name without a tag.
func Start(client kubernetes.Interface, images map[string]Image) (*Node, error) {
	dir, err := os.MkdirTemp("", "node-")
	if err != nil {
		return nil, err
	}
	n := &Node{client: client, dir: dir, images: images, changed: make(chan struct{}, 1), pods: map[types.UID]*pod{}}
	if n.images[pauseImage], err = NewImage(nil, "sleep"); err != nil {
		return nil, err
	}
	n.NRI = newNRI(dir)
	if err := n.NRI.Start(); err != nil {
		return nil, err
	}
	if err := n.serveLogs(); err != nil {
		return nil, err
	}
	ctx := context.Background()
	if err := startProxy(ctx, client); err != nil {
		return nil, err
	}
	_, err = client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{corev1.LabelOSStable: "linux", corev1.LabelHostname: Name}},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: machine.Address}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("register the node: %w", err)
	}
	go n.run(ctx)
	return n, nil
}

func (n *Node) run(ctx context.Context) {
	objects := mirror.Start(ctx, n.client.CoreV1().RESTClient(), mirror.Options[*corev1.Pod]{
		Resource: "pods",
		Changed:  func(_, _ *corev1.Pod) { signal(n.changed) },
	})
	for {
		select {
		case <-n.changed:
		case <-time.After(time.Second):
		}
		present := map[types.UID]*corev1.Pod{}
		for _, object := range objects.List() {
			if object.Spec.NodeName == Name {
				present[object.UID] = object
				continue
			}
			// One that fails is tried again in the next round.
			_ = n.client.CoreV1().Pods(object.Namespace).Bind(ctx, &corev1.Binding{
				ObjectMeta: metav1.ObjectMeta{Name: object.Name, UID: object.UID},
				Target:     corev1.ObjectReference{Kind: "Node", Name: Name},
			}, metav1.CreateOptions{})
		}
		n.mu.Lock()
		for uid, object := range present {
			if n.pods[uid] == nil {
				n.pods[uid] = n.startPod(object)
			}
		}
		for uid, p := range n.pods {
			p.update(present[uid])
		}
		n.mu.Unlock()
	}
}

// Container is a container's latest run.
type Container struct {
	PID      int
	Running  bool
	Restarts int
	Held     time.Duration // how long NRI's StartContainer took
	Output   string        // of all its runs
}

// Container describes a container, also after its pod is gone.
func (n *Node) Container(pod types.UID, name string) Container {
	n.mu.Lock()
	p := n.pods[pod]
	n.mu.Unlock()
	if p == nil {
		return Container{}
	}
	state := p.container(name)
	output, _ := os.ReadFile(p.logPath(name))
	return Container{PID: state.pid, Running: state.State.Running != nil, Restarts: int(state.RestartCount), Held: state.held, Output: string(output)}
}

// Logs returns the output of every container that has ever run, under namespace_pod_container.
func (n *Node) Logs() map[string]string {
	logs := map[string]string{}
	paths, _ := filepath.Glob(n.dir + "/*/*.log")
	for _, path := range paths {
		output, _ := os.ReadFile(path)
		logs[filepath.Base(path)] += string(output)
	}
	return logs
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
