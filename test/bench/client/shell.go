//go:build bench

package main

import (
	"crypto/rand"
	"os"
	"os/exec"
	"time"
)

// shell runs $SCRIPT, each time with a new name in $STEP.
func shell(job) (step, error) {
	return func() (time.Time, error) {
		cmd := exec.Command("sh", "-ec", os.Getenv("SCRIPT"))
		cmd.Env, cmd.Stderr = append(os.Environ(), "STEP="+rand.Text()), os.Stderr
		err := cmd.Run()
		return time.Now(), err
	}, nil
}
