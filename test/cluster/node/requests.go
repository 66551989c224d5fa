package node

import (
	"context"
	"errors"

	"github.com/containerd/nri/pkg/adaptation"
	"github.com/containerd/nri/pkg/api"
	"google.golang.org/protobuf/proto"
)

func (n *NRI) runSandbox(pod *api.PodSandbox) error {
	return n.request(func(ctx context.Context, library *adaptation.Adaptation) error {
		return library.RunPodSandbox(ctx, &api.RunPodSandboxRequest{Pod: pod})
	}, func() error {
		return n.record(func() { n.sandboxes[pod.Id] = pod })
	})
}

// stopSandbox tears the network down between the two requests.
func (n *NRI) stopSandbox(pod *api.PodSandbox, tearDown func() error) error {
	return errors.Join(
		n.request(func(ctx context.Context, library *adaptation.Adaptation) error {
			return library.StopPodSandbox(ctx, &api.StopPodSandboxRequest{Pod: pod})
		}, tearDown),
		n.request(func(ctx context.Context, library *adaptation.Adaptation) error {
			removed := proto.CloneOf(pod)
			removed.Linux.Namespaces = nil
			return library.RemovePodSandbox(ctx, &api.RemovePodSandboxRequest{Pod: removed})
		}, func() error {
			return n.record(func() { delete(n.sandboxes, pod.Id) })
		}))
}

// createContainer comes before the container has a process or a root filesystem.
func (n *NRI) createContainer(pod *api.PodSandbox, container *api.Container) error {
	return n.request(func(ctx context.Context, library *adaptation.Adaptation) error {
		if _, err := library.CreateContainer(ctx, &api.CreateContainerRequest{Pod: pod, Container: proto.CloneOf(container)}); err != nil {
			return err
		}
		container.State = api.ContainerState_CONTAINER_CREATED
		return library.PostCreateContainer(ctx, &api.PostCreateContainerRequest{Pod: pod, Container: container})
	}, func() error { return nil })
}

// startContainer calls start to let the container's waiting process run its command.
func (n *NRI) startContainer(pod *api.PodSandbox, container *api.Container, start func() error) error {
	running := proto.CloneOf(container)
	running.State = api.ContainerState_CONTAINER_RUNNING
	return errors.Join(
		n.request(func(ctx context.Context, library *adaptation.Adaptation) error {
			return library.StartContainer(ctx, &api.StartContainerRequest{Pod: pod, Container: container})
		}, func() error {
			return errors.Join(start(), n.record(func() { n.containers[container.Id] = running }))
		}),
		n.request(func(ctx context.Context, library *adaptation.Adaptation) error {
			return library.PostStartContainer(ctx, &api.PostStartContainerRequest{Pod: pod, Container: running})
		}, func() error { return nil }))
}

func (n *NRI) removeContainer(pod *api.PodSandbox, container *api.Container) error {
	container.State = api.ContainerState_CONTAINER_STOPPED
	return n.request(func(ctx context.Context, library *adaptation.Adaptation) error {
		_, err := library.StopContainer(ctx, &api.StopContainerRequest{Pod: pod, Container: container})
		return errors.Join(err, library.RemoveContainer(ctx, &api.RemoveContainerRequest{Pod: pod, Container: container}))
	}, func() error {
		return n.record(func() { delete(n.containers, container.Id) })
	})
}
