package main

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	kloak "getkloak.io/kloak/cli"
)

// newLogger makes the logger that the flags ask for, and sends the libraries' logs to it too.
func newLogger(c *cli.Context) (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.String("log-level"))); err != nil {
		return nil, fmt.Errorf("--log-level %+q: use debug, info, warn or error", c.String("log-level"))
	}
	// Below debug, client-go would log the bodies of responses, and so Secrets.
	options := &slog.HandlerOptions{Level: max(level, slog.LevelDebug)}

	var log *slog.Logger
	switch format := c.String("log-format"); strings.ToLower(format) {
	case "json":
		log = slog.New(slog.NewJSONHandler(c.App.ErrWriter, options))
	case "text":
		log = slog.New(slog.NewTextHandler(c.App.ErrWriter, options))
	default:
		return nil, fmt.Errorf("--log-format %+q: use json or text", format)
	}
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	return log, nil
}

// apiConfig says how to reach the API server.
func apiConfig(c *cli.Context, component string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.String("kubeconfig")
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the API server (run in a pod, or give --kubeconfig): %w", err)
	}
	config.UserAgent = component + "/" + kloak.Version
	// A pod's start waits on some requests, so they are not queued here. The API server's own
	// priority and fairness limits them.
	config.QPS = -1
	return config, nil
}
