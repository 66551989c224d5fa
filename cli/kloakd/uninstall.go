package main

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v2"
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
			&cli.DurationFlag{Name: "timeout", Value: 4 * time.Minute, Usage: "how long to wait for the nodes"},
		)),
		Before: refuseArguments,
		Action: func(c *cli.Context) error {
			log, err := newLogger(c)
			if err != nil {
				return err
			}
			config, err := apiConfig(c, "kloak-uninstall")
			if err != nil {
				return err
			}
			client, err := kubernetes.NewForConfig(config)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
			defer cancel()
			return uninstall.CleanNodes(ctx, client, c.String("namespace"), agentDaemonSet, log)
		},
	}
}

func cleanNodeCommand() *cli.Command {
	return &cli.Command{
		Name:  uninstall.CleanCommand,
		Usage: "detach Kloak from this node, then report ready and wait; `kloakd uninstall` runs this",
		Flags: withEnv(append(logFlags(),
			&cli.StringFlag{Name: "pin-dir", Value: loader.DefaultPinDir, Usage: "the `DIRECTORY` on bpffs to remove"},
			&cli.StringFlag{Name: "health-probe-bind-address", Value: ":9641", Usage: "the `ADDRESS` of /healthz and /readyz"},
		)),
		Before: refuseArguments,
		Action: cleanNode,
	}
}

// cleanNode stays when it is done, since a DaemonSet would start it again.
func cleanNode(c *cli.Context) error {
	log, err := newLogger(c)
	if err != nil {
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
