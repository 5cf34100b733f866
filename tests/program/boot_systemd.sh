#!/bin/bash
# boot_systemd.sh EMPTY_FOLDER UNPACKED_SYSTEMD FILE...
# As the first process of new namespaces, becomes systemd on a copy-on-write view of this machine, with none of the
# machine's units. The files appear in /root. Nothing that it writes outlives it.
set -eu
scratch=$1 systemd=$2
shift 2
mount -t tmpfs scratch "$scratch"
cd "$scratch"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
cd root

for folder in dev run tmp root {etc,usr/local}/{lib/,}systemd var/lib/apt/lists; do
  if [[ -d $folder ]]; then mount -t tmpfs -o mode=755 empty "$folder"; fi
done
cp "$@" root
tar -c -C "$systemd" . | tar -x --keep-directory-symlink
mkdir -p etc/systemd/system
rm -rf usr/lib/systemd/system{,-generators}/* etc/taskbag var/lib/taskbag*
cp "$systemd"/lib/systemd/system/{{sysinit,basic,multi-user}.target,systemd-journald.{service,socket}} \
  usr/lib/systemd/system
: > var/lib/dpkg/triggers/File # Or installing would index all of the machine's man pages.

cp -a /dev/{null,zero,full,random,urandom,tty} dev
mkdir dev/{pts,shm}
mount -t devpts devpts dev/pts
ln -s pts/ptmx dev/ptmx
# Read-only, so that systemd tunes nothing in the kernel that it shares.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
exec env -i container=other /lib/systemd/systemd --unit=multi-user.target
