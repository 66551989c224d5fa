package hooks

import "getkloak.io/kloak/bpf"

// JavaStack is the name of the JDK's stack, whose hook sees keys only from the Java agent.
const JavaStack = "Java"

var jvmFindSignal = function("JVM_FindSignal")

func findJava(f *image) *Stack {
	stack := &Stack{Name: JavaStack, Note: "it needs Kloak's Java agent in JAVA_TOOL_OPTIONS"}
	if stack.add(f, bpf.KeysHookKindHOOK_JAVA_SIGNAL, string(jvmFindSignal), jvmFindSignal.in(f)...) {
		return stack
	}
	return nil
}
