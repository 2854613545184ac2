#!/bin/sh
# boot.sh DISK NAME boots a machine whose files are in DISK. It runs as process 1 of new mount, PID,
# UTS, IPC and cgroup namespaces, and leaves nothing of the real machine writable.
set -eu
cd "$1"
hostname "$2"
mount --bind . .
cd "$1"
mkdir -p usr proc sys dev run tmp etc/systemd/system var/usrlocal/bin var/log var/tmp root opt old
for dir in bin sbin lib lib64; do ln -sfn usr/$dir $dir; done
echo root:x:0:0::/root:/bin/sh >etc/passwd
echo root:x:0: >etc/group
echo ID=lab >etc/os-release

mount --bind -o ro /usr usr
mount --bind var/usrlocal usr/local
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t tmpfs tmpfs sys
mkdir -p sys/fs/cgroup
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs tmpfs run
mount -t tmpfs tmpfs dev
mkdir dev/shm dev/pts
for device in null zero urandom; do
	touch dev/$device
	mount --bind /dev/$device dev/$device
done
mkfifo dev/console

# Of the distribution's units, only empty targets remain.
for dir in system system-generators system-preset; do mount -t tmpfs tmpfs usr/lib/systemd/$dir; done
cd usr/lib/systemd/system
for target in sysinit basic network multi-user shutdown; do printf '[Unit]\nDefaultDependencies=no\n' >$target.target; done
mkdir service.d
printf '[Service]\nStandardOutput=append:/dev/console\n' >service.d/log.conf

cd "$1"
pivot_root . old
umount -l /old
cat <>/dev/console &

# With no machine ID, this is the first boot, at which systemd enables what Ignition asked for.
if [ -e /config.ign ] && [ ! -e /etc/machine-id ]; then
	# Ignition insists on setting SELinux labels.
	mkdir /etc/selinux
	echo SELINUXTYPE=none >/etc/selinux/config
	ln -s /bin/true /run/setfiles
	for stage in fetch files; do
		PATH=/run:$PATH IGNITION_CONFIG_FILE=/config.ign /usr/lib/dracut/modules.d/30ignition/ignition \
			-platform file -stage $stage -root / -log-to-stdout
	done
	rm -r /etc/selinux
fi
exec env -i container=lab /usr/lib/systemd/systemd --unit=multi-user.target --log-target=console --log-color=no --show-status=no
