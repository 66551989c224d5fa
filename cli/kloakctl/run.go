package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/urfave/cli/v2"

	kloak "getkloak.io/kloak/cli"
	"getkloak.io/kloak/cli/asroot"
	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/maps"
	"getkloak.io/kloak/sandbox"
	"getkloak.io/kloak/sandbox/confine"
)

// Every other status of `run` is its command's.
const statusRunFailed = confine.StatusFailed

func runCommand() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "run a command that holds only placeholders", ArgsUsage: "-- COMMAND [ARG...]",
		Description: examples(
			"The command runs in a sandbox, as you. It finds a placeholder wherever a secret's value was, and the kernel swaps\n"+
				"that for the value in TLS requests to the secret's hosts. With no secret named, it uses the project's kloak.yaml.\n"+
				"It calls sudo itself.",
			"kloakctl run -- npm start",
			"kloakctl run --publish 3000 -- npm run dev",
			"kloakctl run --env-file .env --secret STRIPE_KEY@api.stripe.com -- python3 shop.py"),
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "secrets", KeepSpace: true, Usage: "take secrets from this YAML `FILE`, and not from kloak.yaml"},
			&cli.StringSliceFlag{Name: "secret", Usage: "protect a variable, given as `NAME@HOSTS`; a URL with a password needs only its NAME"},
			&cli.StringSliceFlag{Name: "env-file", KeepSpace: true, Usage: "take variables from this `FILE`, and show it with placeholders"},
			&cli.StringSliceFlag{Name: "pass", Usage: "give the command the real value of this `NAME` in an env file, although it looks like a credential"},
			&cli.StringSliceFlag{Name: "publish", Usage: "lead a port of the machine's loopback to the sandbox's, given as `[OUTSIDE:]PORT`"},
			&cli.GenericFlag{Name: "port", Value: &counted{}, Usage: "the `PORTS` of every --secret", DefaultText: "any"},
			&cli.GenericFlag{Name: "in", Value: &counted{}, Usage: "the `PLACES` of every --secret: auth, header, header:NAME, url, body, login, anywhere", DefaultText: "auth"},
			&cli.GenericFlag{Name: "keep-prefix", Value: &counted{}, Usage: "start the placeholder of every --secret with this public `PREFIX` of its value"},
			&cli.GenericFlag{Name: "match", Value: &counted{}, Usage: "in every --secret, protect only the first group of this `EXPRESSION`"},
			&cli.GenericFlag{Name: "max-length", Value: &counted{}, Usage: "give the placeholder of every --secret so many `BYTES`, for a value that may grow"},
			&cli.StringSliceFlag{Name: "allow", Usage: "send every --secret only in requests that match a `RULE`, such as 'GET /repos/acme/**'", DefaultText: "any"},
			&cli.GenericFlag{Name: "mask", Value: &counted{}, Usage: "search so `MUCH` of each response for every --secret: start, all, off", DefaultText: "start"},
			&cli.StringFlag{Name: "user", Usage: "run the command as this `USER`: a name, or UID:GID", DefaultText: "the invoking user"},
			&cli.StringSliceFlag{Name: "share", KeepSpace: true, Usage: "let the command have this `PATH` as the machine has it: a socket, a device or a directory"},
			&cli.BoolFlag{Name: "java", Usage: "give each JVM the agent that its TLS needs, through JAVA_TOOL_OPTIONS"},
			&cli.BoolFlag{Name: "no-virtual-ip", Usage: "leave DNS answers as they are, for a command that refuses reserved addresses"},
			&cli.StringFlag{Name: "virtual-ip-range", Usage: "take virtual IPs from these `CIDRS`", DefaultText: output.List(maps.DefaultVirtualIPRanges)},
			&cli.StringFlag{Name: "audit-log", Usage: "append a line of JSON for each swap, refusal and masking to this `FILE`"},
			&cli.BoolFlag{Name: "explain", Usage: "when the command ends, say on standard error why its secrets were or were not swapped"},
			&cli.BoolFlag{Name: "dry-run", Usage: "check and list the secrets, and run nothing; needs no root"},
		},
		Action: func(c *cli.Context) error {
			if !c.Args().Present() && !c.Bool("dry-run") {
				return usageError(c, errors.New("no command is given: put it after --"))
			}
			status, err := run(c)
			if failed, ok := errors.AsType[*sandbox.StartError](err); ok {
				return exitError{failed.Status, err}
			}
			if err != nil {
				return exitError{statusRunFailed, err}
			}
			if status.Signaled() {
				sandbox.Raise(status.Signal())
				return exitError{status: 128 + int(status.Signal())}
			}
			return exitError{status: status.ExitStatus()}
		},
	}
}

func run(c *cli.Context) (status syscall.WaitStatus, err error) {
	// First what can fail before sudo asks for a password.
	declared, err := declare(c)
	if err != nil {
		return 0, err
	}
	caller, err := sandbox.InvokingUser()
	if err != nil {
		return 0, err
	}
	config, err := runConfig(c, caller)
	if err != nil {
		return 0, err
	}
	if c.Bool("dry-run") {
		return 0, dryRun(c, declared, caller, config.User)
	}
	if err := asroot.Become(); err != nil {
		return 0, err
	}
	values, err := supplySandbox(c, declared, caller, &config)
	if err != nil {
		return 0, err
	}
	if c.Bool("java") {
		addJavaAgent(&config)
	}
	// The command could not reach what lies there, but it may not need to.
	if err := maps.CheckVirtualIPRoutes(config.VirtualIPRanges); err != nil {
		warn(fmt.Errorf("warning: %w, with --virtual-ip-range", err))
	}
	log, err := openAuditLog(c, caller, &config)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	s, err := sandbox.New(c.Context, config)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	stop, err := values.Follow(c.Context, s.Update)
	if err != nil {
		return 0, err
	}
	defer stop()
	end, err := watchFailures(c, s.PinDir)
	if err != nil {
		return 0, err
	}
	status, err = log.run(s)
	return status, errors.Join(err, end())
}

func runConfig(c *cli.Context, caller sandbox.User) (config sandbox.Config, err error) {
	config = sandbox.Config{
		Name: "run/" + filepath.Base(c.Args().First()), Command: c.Args().Slice(), User: caller,
		Share: c.StringSlice("share"), NoVirtualIP: c.Bool("no-virtual-ip"), Log: warnings(), Warn: warn,
		VirtualIPRanges: maps.DefaultVirtualIPRanges, Version: kloak.Version,
	}
	if c.IsSet("pin-dir") {
		config.Alias = c.String("pin-dir")
	}
	if c.IsSet("virtual-ip-range") {
		if config.VirtualIPRanges, err = maps.ParseVirtualIPRanges(c.String("virtual-ip-range")); err != nil {
			return config, err
		}
	}
	for _, text := range c.StringSlice("publish") {
		port, err := sandbox.ParsePublish(text)
		if err != nil {
			return config, err
		}
		config.Publish = append(config.Publish, port)
	}
	if c.IsSet("user") {
		if config.User, err = sandbox.LookupUser(c.String("user")); err != nil {
			return config, err
		}
	}
	config.Machine, err = sandbox.ThisMachine()
	return config, err
}

// warnings is for the log of the probes. Its handler quotes control characters.
func warnings() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}
