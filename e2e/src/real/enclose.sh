#!/bin/sh
# enclose.sh CGROUP COMMAND...
# Runs COMMAND in network, mount, PID and cgroup namespaces of its own, in a new cgroup of that name. When this script
# is killed the kernel ends every process inside, and the mounts and interfaces go with them.
set -eu

name=$1
shift

if [ "$$" != 1 ]; then
  exec unshare --net --mount --pid --fork --kill-child --mount-proc "$0" "$name" "$@"
fi

# Each hierarchy is replaced by a new cgroup in it, so that whatever the kubelets make lies below that one.
for root in $(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET); do
  if [ "$root" = /sys/fs/cgroup ]; then
    # Under cgroup v2 a group that holds processes hands no controller down, so ours move into a leaf.
    group=$root/$name
    mkdir "$group" "$group/lab"
  else
    case $root in
      */unified) controller='' ;;
      *) controller="[^:]*\\b${root##*/}" ;;
    esac
    parent=$root$(sed -n "s/^[0-9]*:$controller://p" /proc/1/cgroup)
    group=$parent/$name
    mkdir "$group"
    if [ "$root" = /sys/fs/cgroup/cpuset ]; then
      cat "$parent/cpuset.cpus" > "$group/cpuset.cpus"
      cat "$parent/cpuset.mems" > "$group/cpuset.mems"
    fi
  fi
  echo 1 > "$group/cgroup.procs"
  mount --bind "$group" "$root"
done
mount -t tmpfs tmpfs /run
ip link set lo up

# The first process stays a shell, which collects the orphans.
# shellcheck disable=SC2016
exec unshare --cgroup sh -c '
  if [ -d /sys/fs/cgroup/lab ]; then echo 1 > /sys/fs/cgroup/lab/cgroup.procs; fi
  "$@" || exit' sh "$@"
