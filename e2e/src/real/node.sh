#!/bin/sh
# node.sh DIRECTORY KUBELET ARGUMENT...
# Becomes a node, in namespaces that the caller has made: containerd, and a kubelet once the image is there.
set -eu
directory=$1
shift

for path in /run /var/lib /var/log; do
  mount -t tmpfs tmpfs "$path"
done
mount --make-rshared /

# A kubelet sets these, and no namespace holds them. It gets plain files to set instead.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
  kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
  cat "/proc/sys/$setting" > "/run/${setting##*/}"
  mount --bind "/run/${setting##*/}" "/proc/sys/$setting"
done

containerd --config "$directory/containerd.toml" &
ctr --address "$directory/containerd.sock" --connect-timeout 60s --namespace k8s.io images import "$directory/image.tar"
exec "$@"
