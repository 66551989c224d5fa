// Which inode a file really is. A uprobe belongs to the inode under an overlay, which stat hides:
// it gives each container's view of a shared layer a device of its own.
#pragma once

#include "process.h"

struct file_identity {
	u64 mapped_at; // the question: an address in the caller's memory
	u64 inode;     // unique for as long as something holds the inode
	u64 number;
	u64 device;
};

static long identity_of_mapping(struct task_struct *task, struct vm_area_struct *mapping,
				struct file_identity *identity)
{
	struct inode *inode = BPF_CORE_READ(mapping, vm_file, f_inode);

	identity->inode = (u64)inode;
	identity->number = BPF_CORE_READ(inode, i_ino);
	identity->device = BPF_CORE_READ(inode, i_sb, s_dev);
	return 0;
}
