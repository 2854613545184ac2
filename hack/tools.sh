#!/usr/bin/env bash
# Installs the programs that development needs, or says what to install where it cannot.
#
#   hack/tools.sh lab|demo|bench|cluster|ship|emulator|lint|gen...
#
# Debian packages are installed system-wide, with their services left off. The rest goes under
# ${XDG_CACHE_HOME:-~/.cache}/anyvip.
set -euo pipefail

kubernetes_version=1.34
lint_version=2.12.2
controller_gen_version=v0.23.0
setup_envtest_version=release-0.22

cache=${XDG_CACHE_HOME:-$HOME/.cache}/anyvip
PATH=$PATH:/usr/sbin:/sbin

say() { echo "tools: $*" >&2; }
die() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

installed() {
	case $1 in
	*:*) have "${1#*:}" ;;
	*) [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]] ;;
	esac
}

# debian PACKAGE[:PROGRAM]... installs each package that is missing, judging by its program if given.
debian() {
	local pair missing=()
	for pair; do installed "$pair" || missing+=("${pair%%:*}"); done
	((${#missing[@]})) || return 0
	have apt-get || die "install your system's equivalents of these Debian packages: ${missing[*]}"
	((EUID == 0)) || die "run as root, or: sudo apt-get install --no-install-recommends ${missing[*]}"

	say "installing ${missing[*]}"
	(
		# A router or a load balancer must not start on this machine, now or at the next boot.
		policy=/usr/sbin/policy-rc.d
		if [[ ! -e $policy ]]; then
			trap 'rm -f $policy' EXIT
			printf '#!/bin/sh\nexit 101\n' >$policy
			chmod +x $policy
		fi
		export DEBIAN_FRONTEND=noninteractive
		apt-get update -qq
		apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
	)
	have systemctl || return 0
	for package in "${missing[@]}"; do
		case $package in
		frr | bird2 | openbgpd | exabgp | keepalived | haproxy | containerd | openvswitch-switch)
			systemctl --quiet disable "${package%2}.service" || say "could not disable the $package service"
			;;
		esac
	done
}

conda() {
	local prefix=$1
	shift
	have micromamba || return 1
	say "installing $* from conda-forge"
	rm -rf "$prefix"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null
}

# have_kubernetes PROGRAM... looks where test/lab does.
have_kubernetes() {
	local program
	for program; do
		[[ -n ${KUBEBUILDER_ASSETS:-} && -x $KUBEBUILDER_ASSETS/$program || -x $cache/kube/bin/$program ]] || return 1
	done
}

conda_kubernetes() {
	conda "$cache/kube" etcd kubernetes-{server,node,client}=$kubernetes_version
}

api_server() {
	have_kubernetes etcd kube-apiserver kubectl || conda_kubernetes || {
		say "installing etcd and kube-apiserver with setup-envtest"
		local assets
		assets=$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@$setup_envtest_version \
			use $kubernetes_version.x --bin-dir "$cache/envtest" -p path) ||
			die "install micromamba, or set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kubectl $kubernetes_version"
		mkdir -p "$cache/kube/bin"
		ln -sf "$assets"/* "$cache/kube/bin/"
	}
}

# unpack PACKAGE FILE puts a Debian package into the cache, unless FILE of it is there. It is for
# packages whose installation would change how this machine runs.
unpack() {
	[[ ! -e $cache/$1/$2 ]] || return 0
	have apt-get || die "unpack Debian's package $1 into $cache/$1"
	say "unpacking $1"
	mkdir -p "$cache/$1"
	(
		cd "$cache/$1"
		apt-get download -qq "$1" || { apt-get update -qq && apt-get download -qq "$1"; }
		dpkg -x ./*.deb .
		rm ./*.deb
	)
}

want_demo() {
	debian iproute2:ip util-linux:nsenter nftables:nft frr:/usr/lib/frr/bgpd
	api_server
}

want_lab() {
	want_demo
	debian gcc:gcc bird2:bird openbgpd:bgpctl ignition:ignition-validate systemd:systemd-analyze podman:podman
	debian openvswitch-switch:ovs-vswitchd conntrack:conntrack ethtool:ethtool keepalived:keepalived xorriso:xorriso cpio:cpio
	debian python3-{configobj,jinja2,jsonpatch,jsonschema,netifaces,oauthlib,requests,serial,yaml}
	unpack cloud-init usr/bin/cloud-init
}

want_bench() {
	want_demo
	debian exabgp:exabgp keepalived:keepalived haproxy:haproxy curl:curl
}

want_cluster() {
	debian containerd:containerd runc:runc containernetworking-plugins:/usr/lib/cni/bridge \
		conntrack:conntrack iptables:iptables
	local programs=(etcd kubectl kubeadm kubelet kube-{apiserver,controller-manager,scheduler,proxy})
	have_kubernetes "${programs[@]}" || conda_kubernetes ||
		die "install micromamba, or set KUBEBUILDER_ASSETS to a folder with Kubernetes $kubernetes_version: ${programs[*]}"
}

want_ship() {
	unpack prometheus usr/bin/promtool
	# Debian's Prometheus cannot discover pods, and conda-forge's has no promtool.
	[[ -x $cache/ship/bin/helm && -x $cache/ship/bin/prometheus ]] || conda "$cache/ship" kubernetes-helm=4.2 prometheus ||
		die "install micromamba, or put helm and prometheus into $cache/ship/bin"
}

want_emulator() {
	unpack qemu-user-static usr/bin/qemu-ppc64le-static
}

want_lint() {
	# conda-forge's build does not know its own version.
	compgen -G "$cache/lint/conda-meta/golangci-lint-$lint_version-*" >/dev/null ||
		[[ $("$cache/lint/bin/golangci-lint" version 2>/dev/null) == *"version $lint_version "* ]] ||
		conda "$cache/lint" golangci-lint=$lint_version ||
		GOBIN=$cache/lint/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version
}

want_gen() {
	[[ $("$cache/gen/controller-gen" --version 2>/dev/null) == *"$controller_gen_version" ]] ||
		GOBIN=$cache/gen go install sigs.k8s.io/controller-tools/cmd/controller-gen@$controller_gen_version
}

usage="usage: hack/tools.sh lab|demo|bench|cluster|ship|emulator|lint|gen..."
(($#)) || die "$usage"
for what; do
	declare -F "want_$what" >/dev/null || die "$usage"
done
for what; do "want_$what"; done
