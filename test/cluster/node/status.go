package node

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"getkloak.io/kloak/test/cluster/machine"
)

type containerState struct {
	corev1.ContainerStatus
	pid  int
	held time.Duration
}

func (s *containerState) exited(code int, again bool) {
	s.Ready = false
	s.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: int32(code), FinishedAt: metav1.Now()}}
	if again {
		s.RestartCount++
		s.LastTerminationState, s.State = s.State, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	}
}

func (p *pod) set(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	signal(p.changed)
}

func (p *pod) setMessage(err error) {
	if err != nil {
		p.set(func() { p.message = err.Error() })
	}
}

func (p *pod) container(name string) containerState {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.containers[name]
}

func (p *pod) setContainer(name string, change func(*containerState)) {
	p.set(func() {
		state := p.containers[name]
		change(&state)
		p.containers[name] = state
	})
}

// report writes the pod's status as it changes, and removes a deleted pod once it has ended.
func (p *pod) report(alive context.Context, ended <-chan struct{}) {
	ctx, pods := context.Background(), p.node.client.CoreV1().Pods(p.first.Namespace)
	persist := func(request func() error) {
		for err := request(); err != nil && !apierrors.IsNotFound(err); err = request() {
			time.Sleep(retryInterval)
		}
	}
	for running := true; running; {
		select {
		case <-p.changed:
		case <-ended:
			running = false
		}
		persist(func() error {
			object, err := pods.Get(ctx, p.first.Name, metav1.GetOptions{})
			if err != nil || object.UID != p.first.UID {
				return err
			}
			p.describe(object)
			_, err = pods.UpdateStatus(ctx, object, metav1.UpdateOptions{})
			return err
		})
	}
	<-alive.Done()
	persist(func() error {
		err := pods.Delete(ctx, p.first.Name, metav1.DeleteOptions{
			GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(p.first.UID)),
		})
		if apierrors.IsConflict(err) {
			return nil
		}
		return err
	})
}

func (p *pod) describe(object *corev1.Pod) {
	p.mu.Lock()
	defer p.mu.Unlock()
	statusOf := func(name, image string) corev1.ContainerStatus {
		status := p.containers[name].ContainerStatus
		status.Name, status.Image = name, image
		return status
	}
	previous := object.Status
	status := corev1.PodStatus{
		Phase: p.phase, Message: p.message, HostIP: machine.Address, PodIP: p.address,
		QOSClass: previous.QOSClass, StartTime: &object.CreationTimestamp,
	}
	for _, container := range object.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, statusOf(container.Name, container.Image))
	}
	for _, container := range object.Spec.EphemeralContainers {
		status.EphemeralContainerStatuses = append(status.EphemeralContainerStatuses, statusOf(container.Name, container.Image))
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	started := true
	for _, container := range object.Spec.Containers {
		own := statusOf(container.Name, container.Image)
		status.ContainerStatuses = append(status.ContainerStatuses, own)
		started = started && own.ContainerID != ""
		if !own.Ready {
			ready.Status = corev1.ConditionFalse
		}
	}
	if started && status.Phase == corev1.PodPending {
		status.Phase = corev1.PodRunning
	}
	for _, condition := range previous.Conditions {
		if condition.Type == ready.Type && condition.Status == ready.Status {
			ready = condition
		}
	}
	status.Conditions = []corev1.PodCondition{ready}
	object.Status = status
}
