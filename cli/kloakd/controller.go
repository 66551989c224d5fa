package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/metadata"

	"getkloak.io/kloak/kube/certificate"
	"getkloak.io/kloak/kube/controller"
	"getkloak.io/kloak/kube/webhook"
)

// The chart gives its objects these names.
const (
	agentDaemonSet       = "kloak-agent"
	controllerLease      = "kloak-controller"
	webhookService       = "kloak-webhook"
	webhookConfiguration = "kloak"
)

func namespaceFlag() cli.Flag {
	return &cli.StringFlag{Name: "namespace", Value: "kloak-system", EnvVars: []string{"POD_NAMESPACE"}, Usage: "the `NAMESPACE` that Kloak is installed in"}
}

func controllerCommand() *cli.Command {
	return &cli.Command{
		Name:  "controller",
		Usage: "keep a shadow for each enabled Secret, and serve the webhooks",
		Flags: withEnv(append(daemonFlags(":8081", ":8080"),
			namespaceFlag(),
			&cli.StringFlag{Name: "webhook-bind-address", Value: ":9443", Usage: "the `ADDRESS` of the webhooks"},
			&cli.DurationFlag{Name: "certificate-lifetime", Value: 365 * 24 * time.Hour, Usage: "how long a new certificate lasts; it is renewed after two thirds"},
			&cli.DurationFlag{Name: "resync-period", Value: 5 * time.Minute, Usage: "how often every shadow is checked"},
			&cli.DurationFlag{Name: "shutdown-delay", Value: 5 * time.Second, Usage: "how long the webhooks go on answering after a signal"},
		)),
		Action: runController,
	}
}

func runController(c *cli.Context) error {
	if c.Duration("certificate-lifetime") < time.Minute {
		return errors.New("--certificate-lifetime is too short to renew in: give at least 1m")
	}
	if c.Duration("resync-period") < time.Second {
		return errors.New("--resync-period is too short: give at least 1s")
	}
	d, err := newDaemon(c, "kloak-controller", "")
	if err != nil {
		return err
	}
	metadataClient, err := metadata.NewForConfig(d.config)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.String("webhook-bind-address"))
	if err != nil {
		return fmt.Errorf("--webhook-bind-address: %w", err)
	}

	keeper := certificate.New(certificate.Options{
		Client:        d.client,
		Namespace:     c.String("namespace"),
		Service:       webhookService,
		Configuration: webhookConfiguration,
		Lifetime:      c.Duration("certificate-lifetime"),
		Log:           d.log,
		Registry:      d.registry,
	})
	webhooks := webhook.New(webhook.Options{Secret: webhook.LiveSecrets(metadataClient), Defaults: d.defaults, Log: d.log, Registry: d.registry})

	return d.run(c.Context, keeper.Ready, func(ctx context.Context) error {
		parts, ctx := errgroup.WithContext(ctx)
		parts.Go(func() error {
			keeper.Run(ctx)
			return nil
		})
		parts.Go(func() error {
			return webhook.Serve(ctx, listener, webhooks, keeper.TLSConfig(), c.Duration("shutdown-delay"))
		})
		parts.Go(func() error {
			return controller.Run(ctx, controller.Options{
				Client:       d.client,
				Metadata:     metadataClient,
				Namespace:    c.String("namespace"),
				Lease:        controllerLease,
				Defaults:     d.defaults,
				ResyncPeriod: c.Duration("resync-period"),
				Recorder:     d.recorder,
				Log:          d.log,
				Registry:     d.registry,
			})
		})
		return parts.Wait()
	})
}
