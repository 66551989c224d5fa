package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"

	"getkloak.io/kloak/kube/uninstall"
	"getkloak.io/kloak/loader"
)

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name:  "uninstall",
		Usage: "stop the agents and detach Kloak from every node; `helm uninstall` runs this",
		Flags: withEnv(append(commonFlags(),
			namespaceFlag(),
			&cli.StringFlag{Name: "timeout", Value: "4m", Usage: "the `TIME` to wait for the nodes"},
		)),
		Before: tidyFlags,
		Action: runUninstall,
	}
}

func runUninstall(c *cli.Context) error {
	log, logErr := newLogger(c)
	namespace, namespaceErr := objectName(c, "namespace", validation.IsDNS1123Label)
	timeout, timeoutErr := duration(c, "timeout", time.Second)
	if err := errors.Join(logErr, namespaceErr, timeoutErr); err != nil {
		return err
	}
	client, err := uninstallClient(c)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, timeout)
	defer cancel()
	if err := uninstall.NameDependents(ctx, client, os.Stdout); err != nil {
		log.Warn("cannot tell which pods will stop working", "error", err)
	}
	return uninstall.CleanNodes(ctx, client, namespace, agentDaemonSet, log)
}

func dependentsCommand() *cli.Command {
	return &cli.Command{
		Name:   "dependents",
		Usage:  "name the pods that would stop working without Kloak, and change nothing",
		Flags:  withEnv(commonFlags()),
		Before: tidyFlags,
		Action: func(c *cli.Context) error {
			_, logErr := newLogger(c)
			client, err := uninstallClient(c)
			if err := errors.Join(logErr, err); err != nil {
				return err
			}
			return uninstall.NameDependents(c.Context, client, os.Stdout)
		},
	}
}

func uninstallClient(c *cli.Context) (kubernetes.Interface, error) {
	config, err := apiConfig(c, "kloak-uninstall")
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(config)
}

func cleanNodeCommand() *cli.Command {
	return &cli.Command{
		Name:  uninstall.CleanCommand,
		Usage: "detach Kloak from this node, then report ready and wait; `kloakd uninstall` runs this",
		Flags: withEnv(append(logFlags(),
			pinDirFlag(),
			&cli.StringFlag{Name: "health-probe-bind-address", Value: ":9641", Usage: "the `ADDRESS` of /healthz and /readyz"},
		)),
		Before: tidyFlags,
		Action: runCleanNode,
	}
}

// runCleanNode stays when it is done, since a DaemonSet would start it again.
func runCleanNode(c *cli.Context) error {
	log, err := newLogger(c)
	if err := errors.Join(err, absolutePaths(c, "pin-dir")); err != nil {
		return err
	}
	cleaned := make(chan struct{})
	stop, err := serveStatus(c.String("health-probe-bind-address"), "", func() error {
		select {
		case <-cleaned:
			return nil
		default:
			return errors.New("the node is not clean yet")
		}
	}, prometheus.Gatherers{})
	if err != nil {
		return err
	}
	defer stop()

	// An agent whose pod was deleted by force may hold the lock for a moment yet.
	for {
		if err = loader.Uninstall(c.String("pin-dir")); err == nil {
			break
		}
		log.Warn("could not clean the node; will try again", "error", err)
		select {
		case <-c.Done():
			return err
		case <-time.After(2 * time.Second):
		}
	}
	log.Info("the node is clean")
	close(cleaned)
	<-c.Done()
	return nil
}
