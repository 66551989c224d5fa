// Package javaagent holds the Java agent that shows the JDK's TLS keys to a probe. The JDK's TLS is
// compiled at run time, and such code takes no probe of its own.
package javaagent

import (
	_ "embed" // for the jar
	"strings"
)

// Jar is the agent, for Java 11 and later.
//
//go:embed agent.jar
var Jar []byte

// Variable is the environment variable that every JVM takes options from.
const Variable = "JAVA_TOOL_OPTIONS"

// Options gives the value of Variable that adds the agent to the options that it has. The path is
// where the JVM finds the jar. It must have no space in it, and a JVM does not start without it.
func Options(existing, path string) string {
	return strings.TrimSpace(existing + " -javaagent:" + path)
}
