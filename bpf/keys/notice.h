// Notices: a process of a pod is about to use the network, with code that may have no probes yet.
// They catch what fanotify does not report: a fork, or anything where permission events are off.
#pragma once

#include "common/pod.h"
#include "process.h"

enum notice_limit {
	NOTICE_LEVELS_MAX = 6,
};

// The process's number in each PID namespace, from the outermost: Go may run in any of them.
struct notice {
	u64 pod;
	struct {
		u32 namespace; // its inode number
		u32 pid;
	} numbers[NOTICE_LEVELS_MAX];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 18);
	PINNED;
} notices SEC(".maps");

// Differs after a fork or an exec, and once more or less code is mapped.
struct process_image {
	u64 pod;
	u64 pid;
	u64 start_time;
	u64 execs;
	u64 code_pages;
};

// An image that has dropped out of this is merely noticed again.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct process_image);
	__type(value, u8);
	PINNED;
} noticed SEC(".maps");

INLINE void notice_number(struct notice *notice, struct pid *pid)
{
	u32 deepest = BPF_CORE_READ(pid, level);
	void *numbers = __builtin_preserve_access_index(&pid->numbers);

	for (u32 i = 0; i < NOTICE_LEVELS_MAX && i <= deepest; i++) {
		struct upid *number = numbers + i * bpf_core_type_size(struct upid);

		notice->numbers[i].namespace = BPF_CORE_READ(number, ns, ns.inum);
		notice->numbers[i].pid = BPF_CORE_READ(number, nr);
	}
}

// notice_process sends one notice for each image of the current process.
INLINE void notice_process(u64 pod)
{
	struct task_struct___process *task = (void *)bpf_get_current_task_btf();
	struct process_image image = {
	    .pod = pod,
	    .pid = bpf_get_current_pid_tgid() >> 32,
	    .start_time = task->group_leader->start_time,
	    .execs = task->self_exec_id,
	    .code_pages = task->mm->exec_vm,
	};
	struct notice notice = {.pod = pod};
	u8 present = 1;

	if (bpf_map_lookup_elem(&noticed, &image))
		return;
	notice_number(&notice, task->group_leader->thread_pid);
	if (!bpf_ringbuf_output(&notices, &notice, sizeof(notice), 0))
		bpf_map_update_elem(&noticed, &image, &present, BPF_ANY);
}
