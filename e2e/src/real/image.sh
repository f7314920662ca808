#!/bin/sh
# image.sh NAME ARCHIVE
# Writes an image that holds only busybox. By default it waits, and exits at once on SIGTERM.
set -eu
cd "$(mktemp -d)"

mkdir -p root/bin root/tmp
cp /bin/busybox root/bin/
for applet in $(/bin/busybox --list); do
  [ "$applet" = busybox ] || ln -s busybox "root/bin/$applet"
done
tar -C root -cf layer.tar .

cat > config.json <<END
{
  "architecture": "$(dpkg --print-architecture)",
  "os": "linux",
  "config": {"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]},
  "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -d ' ' -f 1)"]}
}
END
printf '[{"Config": "config.json", "RepoTags": ["%s"], "Layers": ["layer.tar"]}]' "$1" > manifest.json
tar -cf "$2" manifest.json config.json layer.tar
