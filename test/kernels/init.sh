#!/bin/busybox sh
# shellcheck shell=sh
# The first process of a guest. The kernel's command line sets $tests.
set -eu
export PATH=/bin:/usr/bin

# A sandbox cannot pivot away from the initial file system, so move to a copy of it.
if [ ! -e /moved ]; then
	busybox mkdir /new
	busybox mount -t tmpfs -o mode=755 root /new
	for entry in /*; do
		[ "$entry" = /new ] || busybox cp -a "$entry" /new
	done
	busybox touch /new/moved
	exec busybox switch_root /new /init
fi

/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /run /tmp /etc
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup /sys/fs/cgroup
insmod /veth.ko
ip link set lo up
echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
echo '127.0.0.1 api.example.test' >/etc/hosts
uname -rm
cd /tmp
kernels.test -test.v -test.run "^Test${tests:?}" || true
poweroff -f
