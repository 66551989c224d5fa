package hooks

import "getkloak.io/kloak/bpf"

// JavaStack is the name of the JDK's stack, whose hook sees keys only from the Java agent.
const JavaStack = "Java"

var jvmFindSignal = function("JVM_FindSignal")

func findJava(f *image) *Stack {
	stack := &Stack{Name: JavaStack, Note: "it needs Kloak's Java agent: annotate the pod with getkloak.io/java: \"true\", or use `kloakctl run --java`"}
	if stack.add(f, bpf.KeysHookKindHOOK_JAVA_SIGNAL, string(jvmFindSignal), jvmFindSignal.in(f)...) {
		return stack
	}
	return nil
}
