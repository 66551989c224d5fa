package report

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
)

// Machine is what a run was made on.
type Machine struct {
	CPU     string `json:"cpu"`
	CPUs    int    `json:"cpus"`
	Virtual bool   `json:"virtual"`
	Kernel  string `json:"kernel"`
	Go      string `json:"go"`
	OpenSSL string `json:"openssl"`
	Nginx   string `json:"nginx"`
	HAProxy string `json:"haproxy"`
	// Load is the last minute's load average when the run began.
	Load string `json:"load"`
}

func thisMachine() Machine {
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	load, _ := os.ReadFile("/proc/loadavg")
	const version = `(\d+\.\d+\.\d+)`
	return Machine{
		CPU:     find(`model name\s*: (.+)`, cpus),
		CPUs:    runtime.NumCPU(),
		Virtual: strings.Contains(string(cpus), " hypervisor"),
		Kernel:  find(version, outputOf("uname", "-r")),
		Go:      strings.TrimPrefix(runtime.Version(), "go"),
		OpenSSL: find("Running on OpenSSL version : OpenSSL "+version, outputOf("haproxy", "-vv")),
		Nginx:   find(version, outputOf("nginx", "-v")),
		HAProxy: find(version, outputOf("haproxy", "-v")),
		Load:    find(`(\S+)`, load),
	}
}

func outputOf(name string, args ...string) []byte {
	output, _ := exec.Command(name, args...).CombinedOutput()
	return output
}

func find(pattern string, text []byte) string {
	if found := regexp.MustCompile(pattern).FindSubmatch(text); found != nil {
		return string(found[1])
	}
	return "unknown"
}

// String describes the machine in a sentence.
func (m Machine) String() string {
	kind := "CPUs"
	if m.Virtual {
		kind = "virtual CPUs"
	}
	return fmt.Sprintf("%d %s (%s), Linux %s, Go %s, OpenSSL %s, nginx %s, HAProxy %s; load average %s at the start.",
		m.CPUs, kind, m.CPU, m.Kernel, m.Go, m.OpenSSL, m.Nginx, m.HAProxy, m.Load)
}
