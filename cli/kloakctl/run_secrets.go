package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"getkloak.io/kloak/cli/output"
	"getkloak.io/kloak/cli/project"
	"getkloak.io/kloak/cli/secretfile"
	"getkloak.io/kloak/cli/supply"
	"getkloak.io/kloak/cli/userstate"
	"getkloak.io/kloak/maps/secrets"
	"getkloak.io/kloak/sandbox"
)

// declaration is what the flags of `run` say of its secrets. Reading it opens no file.
type declaration struct {
	supply.Config
	paths     []string
	isProject bool // the one path was found, and not named
}

func declare(c *cli.Context) (d declaration, err error) {
	d.paths, d.EnvFiles = c.StringSlice("secrets"), c.StringSlice("env-file")
	if d.isProject = !c.IsSet("secrets") && !c.IsSet("secret"); d.isProject {
		if d.paths = []string{project.Find()}; d.paths[0] == "" {
			return d, errors.New("no secret is named, and there is no kloak.yaml here or above: `kloakctl init` writes one, or pass --secret NAME@HOSTS")
		}
	}
	for _, flag := range []string{"port", "in", "keep-prefix", "match", "max-length", "mask", "allow"} {
		if c.IsSet(flag) && !c.IsSet("secret") {
			return d, fmt.Errorf("--%s applies only to a --secret: a secrets file has a key for it", flag)
		}
		// The last would win, and give one secret the policy that was meant for another.
		if c.Count(flag) > 1 && (flag != "allow" || len(c.StringSlice("secret")) > 1) {
			return d, fmt.Errorf("--%s applies to every --secret, so give it once; secrets with different policies need a secrets file", flag)
		}
	}
	if c.IsSet("port") && strings.TrimSpace(c.String("port")) == "" {
		return d, errors.New("--port is empty: name a port, or leave the flag out to allow any")
	}
	for _, flag := range c.StringSlice("secret") {
		secret, err := secretfile.ParseFlag(flag, secretfile.FlagText{
			Port: c.String("port"), In: c.String("in"), KeepPrefix: c.String("keep-prefix"), Match: c.String("match"), MaxLength: c.String("max-length"),
			Mask: c.String("mask"), Allow: c.StringSlice("allow"),
		})
		if err != nil {
			return d, err
		}
		d.Flags = append(d.Flags, secret)
	}
	if d.Pass, err = secretfile.ParseNames(strings.Join(c.StringSlice("pass"), ",")); err != nil {
		return d, fmt.Errorf("--pass: %w", err)
	}
	return d, nil
}

// read takes the values that need no command. The sandbox's command will run as user.
func (d *declaration) read(caller, user sandbox.User) (*supply.Supply, error) {
	d.Environ, d.Home, d.Warn = os.Environ(), homeOf(user), warn
	d.User, d.CommandEnviron = caller.Credential, environmentOf(caller)
	for _, path := range d.paths {
		file, err := secretfile.Load(path, d.Home)
		if err == nil && d.isProject {
			err = project.Check(file)
		}
		if err != nil {
			return nil, err
		}
		d.Files = append(d.Files, file)
	}
	return supply.Read(d.Config)
}

// supplySandbox gives a sandbox its secrets, and takes their sources away from its command.
func supplySandbox(c *cli.Context, d declaration, caller sandbox.User, config *sandbox.Config) (*supply.Supply, error) {
	var err error
	if d.State, err = userstate.Open(caller.Uid); err != nil {
		if d.isProject {
			return nil, err
		}
		warn(fmt.Errorf("warning: placeholders will not outlast this run: %w", err))
		d.State = userstate.Temporary()
	}
	s, err := d.read(caller, config.User)
	if err == nil && d.isProject {
		err = askApproval(project.NewRequest(d.Files[0], s, d.State))
	}
	if err != nil {
		return nil, err
	}
	room, err := sandbox.EnvironmentRoom()
	if err == nil {
		err = s.Complete(c.Context, room)
	}
	if err != nil {
		return nil, err
	}
	warnOf(s)

	config.Secrets, config.Files, config.Env = s.Secrets(), s.Files(), s.Environment(environmentOf(config.User))
	// Root owns the key, and could give itself the right to read it.
	if config.User.Uid == 0 && d.State.KeyFile != "" {
		config.Files = append(config.Files, sandbox.File{Path: d.State.KeyFile})
	}
	return s, nil
}

func warnOf(s *supply.Supply) {
	for _, caution := range s.Cautions() {
		warn(fmt.Errorf("warning: %w", caution))
	}
}

// isOwnEnvironment tells whether kloakctl's variables are this user's, since it called sudo itself.
func isOwnEnvironment(user sandbox.User) bool {
	return calledSudo && os.Getenv("SUDO_UID") == fmt.Sprint(user.Uid)
}

func homeOf(user sandbox.User) string {
	if isOwnEnvironment(user) {
		return cmp.Or(os.Getenv("HOME"), user.Home())
	}
	return user.Home()
}

func environmentOf(user sandbox.User) []string {
	if isOwnEnvironment(user) {
		user = sandbox.User{}
	}
	return sandbox.Environment(os.Environ(), nil, user)
}

// dryRun runs no command, and so needs no approval.
func dryRun(c *cli.Context, d declaration, caller, user sandbox.User) error {
	d.State = userstate.Temporary()
	s, err := d.read(caller, user)
	if err != nil {
		return err
	}
	room, err := sandbox.EnvironmentRoom()
	if err == nil {
		err = s.Place(room)
	}
	if err != nil {
		return err
	}
	warnOf(s)

	type declared struct {
		Name   string              `json:"name"`
		Length int                 `json:"length"`
		Hosts  []secrets.HostRule  `json:"hosts"`
		Ports  []uint16            `json:"ports"`
		In     secrets.Places      `json:"in"`
		Allow  []secrets.AllowRule `json:"allow,omitempty"`
		Mask   secrets.Mask        `json:"mask"`
	}
	var rows []declared
	for _, e := range s.Entries() {
		rows = append(rows, declared{e.Name, e.Length, append([]secrets.HostRule{}, e.Policy.Hosts...), append([]uint16{}, e.Policy.Ports...), e.Policy.In, e.Policy.Allow, e.Policy.Mask})
	}
	return showRows(c, "NAME LENGTH HOSTS PORTS IN MASK ALLOW", rows, nil, func(s declared) []any {
		length := fmt.Sprint(s.Length)
		if s.Length == 0 {
			length = ""
		}
		return []any{s.Name, length, output.List(s.Hosts), portList(s.Ports), s.In, s.Mask, ruleList(s.Allow)}
	})
}
