# The first process of a Machine, in new mount, PID, UTS and IPC namespaces.
# Arguments: the folder of its own files, its host name, and the lab's folder.
set -eu
root=$1

mount --make-rprivate /
mount -t proc proc /proc
echo "$2" >/proc/sys/kernel/hostname

# A small /etc of its own.
mkdir -p "$root/etc" "$root/var/lib" "$root/var/log"
for name in alternatives group ld.so.cache os-release passwd protocols services; do
	[ ! -e "/etc/$name" ] || [ -e "$root/etc/$name" ] || cp -RH "/etc/$name" "$root/etc/"
done
echo "127.0.0.1 localhost" >"$root/etc/hosts"
touch "$root/etc/resolv.conf"
echo "$root" | md5sum | cut -c-32 >"$root/etc/machine-id"

for dir in /etc /var/lib /var/log; do mount --bind "$root$dir" $dir; done
mount --bind "$3" "$3"
mount -t tmpfs tmpfs /run
mkdir /run/tmp

# Of the kernel's settings, only those of the network namespace can be changed.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
# A kubelet insists on these, and is shown what it wants to see.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=/proc/sys/${setting%=*}
	[ -e "$file" ] || continue
	fake=$(mktemp -p /run)
	echo "${setting#*=}" >"$fake"
	mount --bind "$fake" "$file"
done
# Cgroups and the real machine's files are read-only too.
for dir in /proc/sys $(findmnt --submounts --list --noheadings --output TARGET /sys) /; do
	mount -o remount,bind,ro "$dir"
done
mount --make-rshared /

echo booted
# Waiting also reaps orphans.
while :; do
	sleep 3600 &
	wait
done
