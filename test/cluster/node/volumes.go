package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"getkloak.io/kloak/test/cluster/machine"
)

type files = map[string][]byte

// prepareVolumes gives each volume's directory. Their contents are not refreshed later.
func (p *pod) prepareVolumes(ctx context.Context) (map[string]string, error) {
	dirs := map[string]string{}
	for _, volume := range p.first.Spec.Volumes {
		dir := filepath.Join(p.dir, "volumes", volume.Name)
		var content files
		var err error
		switch {
		case volume.HostPath != nil:
			// machine.Root has this one link, which must not be followed from here.
			dir = filepath.Join(machine.Root, strings.Replace(volume.HostPath.Path, "/var/run", "/run", 1))
		case volume.Secret != nil:
			content, err = p.secret(ctx, volume.Secret.SecretName, volume.Secret.Optional)
			content = selectItems(content, volume.Secret.Items)
		case volume.ConfigMap != nil:
			content, err = p.configMapFiles(ctx, volume.ConfigMap.Name, volume.ConfigMap.Items)
		case volume.DownwardAPI != nil:
			content, err = p.project(ctx, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}})
			dir = filepath.Join(p.kubeletDir(), "volumes/kubernetes.io~downward-api", volume.Name)
			if p.memory[dir] {
				content = nil
			} else if err == nil {
				err = errors.Join(os.MkdirAll(dir, 0o750), unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
				p.memory[dir] = err == nil
			}
		case volume.Projected != nil:
			content = files{}
			for _, source := range volume.Projected.Sources {
				part, partErr := p.project(ctx, source)
				maps.Copy(content, part)
				err = errors.Join(err, partErr)
			}
		case volume.EmptyDir == nil:
			err = errors.New("the test node has no volumes of this kind")
		}
		err = errors.Join(err, os.MkdirAll(dir, 0o777))
		for name, data := range content {
			err = errors.Join(err, writeFile(filepath.Join(dir, name), data))
		}
		if err != nil {
			return nil, fmt.Errorf("volume %s: %w", volume.Name, err)
		}
		dirs[volume.Name] = dir
	}
	return dirs, nil
}

// kubeletDir has those of the pod's volumes that the node's processes can see.
func (p *pod) kubeletDir() string {
	return machine.Root + "/var/lib/kubelet/pods/" + string(p.first.UID)
}

func (p *pod) removeVolumes() (err error) {
	for dir := range p.memory {
		err = errors.Join(err, unix.Unmount(dir, unix.MNT_DETACH))
	}
	return errors.Join(err, os.RemoveAll(p.kubeletDir()))
}

// source gives what a container mounts. As in the kubelet, a subPath is looked up from the node's
// root, and must end inside its volume.
func (p *pod) source(container string, m corev1.VolumeMount) (string, error) {
	volume := p.volumes[m.Name]
	if m.SubPath == "" {
		return volume, nil
	}
	root, err := os.Open(machine.Root)
	if err != nil {
		return "", err
	}
	defer root.Close()
	path := filepath.Join(strings.TrimPrefix(volume, machine.Root), m.SubPath)
	if fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}); err == nil {
		defer unix.Close(fd)
		if found, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", fd)); strings.HasPrefix(found, volume+"/") {
			return found, nil
		}
	}
	return "", fmt.Errorf("failed to prepare subPath for volumeMount %q of container %q", m.Name, container)
}

func (p *pod) project(ctx context.Context, source corev1.VolumeProjection) (files, error) {
	switch {
	case source.Secret != nil:
		content, err := p.secret(ctx, source.Secret.Name, source.Secret.Optional)
		return selectItems(content, source.Secret.Items), err
	case source.ConfigMap != nil:
		return p.configMapFiles(ctx, source.ConfigMap.Name, source.ConfigMap.Items)
	case source.ServiceAccountToken != nil:
		var audiences []string
		if audience := source.ServiceAccountToken.Audience; audience != "" {
			audiences = []string{audience}
		}
		token, err := p.node.client.CoreV1().ServiceAccounts(p.first.Namespace).CreateToken(ctx, p.first.Spec.ServiceAccountName,
			&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
				Audiences:         audiences,
				ExpirationSeconds: source.ServiceAccountToken.ExpirationSeconds,
				BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.first.Name, UID: p.first.UID},
			}}, metav1.CreateOptions{})
		return files{source.ServiceAccountToken.Path: []byte(token.Status.Token)}, err
	case source.DownwardAPI != nil:
		content := files{}
		for _, item := range source.DownwardAPI.Items {
			value, err := p.field(ptr.Deref(item.FieldRef, corev1.ObjectFieldSelector{}).FieldPath)
			if err != nil {
				return nil, err
			}
			content[item.Path] = []byte(value)
		}
		return content, nil
	}
	return nil, errors.New("the test node cannot project this source")
}

// configMap gives the text, which variables are made of too, apart from the binary data.
func (p *pod) configMap(ctx context.Context, name string) (text, binary files, err error) {
	configMap, err := p.node.client.CoreV1().ConfigMaps(p.first.Namespace).Get(ctx, name, metav1.GetOptions{})
	text = files{}
	for key, value := range configMap.Data {
		text[key] = []byte(value)
	}
	return text, configMap.BinaryData, err
}

func (p *pod) configMapFiles(ctx context.Context, name string, items []corev1.KeyToPath) (files, error) {
	content, binary, err := p.configMap(ctx, name)
	maps.Copy(content, binary)
	return selectItems(content, items), err
}

func selectItems(content files, items []corev1.KeyToPath) files {
	if len(items) == 0 {
		return content
	}
	selected := files{}
	for _, item := range items {
		selected[item.Path] = content[item.Key]
	}
	return selected
}

// nameFiles gives the pod's /etc/hosts and /etc/resolv.conf.
func nameFiles(spec *corev1.PodSpec) files {
	hosts := "127.0.0.1 localhost\n"
	for _, alias := range spec.HostAliases {
		hosts += alias.IP + " " + strings.Join(alias.Hostnames, " ") + "\n"
	}
	var servers []string
	if spec.DNSPolicy == corev1.DNSClusterFirstWithHostNet || spec.DNSPolicy == corev1.DNSClusterFirst && !spec.HostNetwork {
		servers = []string{ClusterDNS}
	}
	resolver := "search svc.cluster.local cluster.local\noptions ndots:5 timeout:1 attempts:5\n"
	for _, server := range append(servers, ptr.Deref(spec.DNSConfig, corev1.PodDNSConfig{}).Nameservers...) {
		resolver += "nameserver " + server + "\n"
	}
	return files{"/etc/hosts": []byte(hosts), "/etc/resolv.conf": []byte(resolver)}
}
