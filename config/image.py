#!/usr/bin/env python3
"""Lay out drydock's container image: the binary, the libraries it loads and the CA certificates.

image.py target/release/drydock --archive target/image.tar    a whole image, with no container engine
image.py target/release/drydock --root /image                 its files alone, for the Dockerfile
"""

from __future__ import annotations

import argparse
import hashlib
import io
import json
import platform
import re
import ssl
import subprocess
import sys
import tarfile
from pathlib import Path, PurePosixPath

ENTRYPOINT = "/usr/bin/drydock"
USER = "65532:65532"
MEDIA = "application/vnd.oci.image"
LICENSE = Path(__file__).resolve().parent.parent / "LICENSE"

# By path: the content and the mode.
Files = dict[str, tuple[bytes, int]]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def contents(binary: Path) -> Files:
    certificates = ssl.get_default_verify_paths().cafile
    if certificates is None:
        sys.exit("found no CA certificates: install the ca-certificates package, or set SSL_CERT_FILE")
    libraries = re.findall(r"(/\S+) \(0x", output("ldd", binary))
    return {
        ENTRYPOINT: (binary.read_bytes(), 0o755),
        "/etc/ssl/certs/ca-certificates.crt": (Path(certificates).read_bytes(), 0o644),
        "/usr/share/doc/drydock/LICENSE": (LICENSE.read_bytes(), 0o644),
        **{library: (Path(library).read_bytes(), 0o755) for library in libraries},
    }


def tar(files: Files) -> bytes:
    """With no times or owners, so that the same files give the same digest."""
    paths = {PurePosixPath(path.lstrip("/")): file for path, file in files.items()}
    directories = {parent for path in paths for parent in path.parents if parent.name}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in sorted({*directories, *paths}):
            entry = tarfile.TarInfo(str(path))
            data, entry.mode = paths.get(path, (b"", 0o755))
            entry.type, entry.size = tarfile.DIRTYPE if path in directories else tarfile.REGTYPE, len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def image(layer: bytes, name: str) -> bytes:
    """An OCI layout that also has the manifest of `docker save`."""
    files: Files = {}

    def write(path: str, value: object) -> None:
        files[path] = (value if isinstance(value, bytes) else json.dumps(value).encode(), 0o644)

    def blob(kind: str, value: object) -> tuple[str, dict[str, object]]:
        data = value if isinstance(value, bytes) else json.dumps(value).encode()
        digest = hashlib.sha256(data).hexdigest()
        write(f"blobs/sha256/{digest}", data)
        return f"blobs/sha256/{digest}", {
            "mediaType": f"{MEDIA}.{kind}",
            "digest": f"sha256:{digest}",
            "size": len(data),
        }

    layer_path, layer_blob = blob("layer.v1.tar", layer)
    settings = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine()),
        "config": {"User": USER, "Entrypoint": [ENTRYPOINT], "Cmd": ["run"]},
        "rootfs": {"type": "layers", "diff_ids": [layer_blob["digest"]]},
    }
    config_path, config = blob("config.v1+json", settings)
    parts = {"schemaVersion": 2, "mediaType": f"{MEDIA}.manifest.v1+json", "config": config, "layers": [layer_blob]}
    _, manifest = blob("manifest.v1+json", parts)
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name.rpartition(":")[2]}
    write("index.json", {"schemaVersion": 2, "manifests": [{**manifest, "annotations": names}]})
    write("oci-layout", {"imageLayoutVersion": "1.0.0"})
    write("manifest.json", [{"Config": config_path, "RepoTags": [name], "Layers": [layer_path]}])
    return tar(files)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--archive", type=Path, metavar="FILE")
    target.add_argument("--root", type=Path, metavar="DIRECTORY")
    parser.add_argument("--repository", default="localhost/drydock", help="the tag is the binary's version")
    args = parser.parse_args()
    if not args.binary.is_file():
        parser.error(f"{args.binary} is not a file: run `cargo build --release` first")
    layer = tar(contents(args.binary))
    if args.root:
        args.root.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", args.root], input=layer, check=True)
        return
    name = f"{args.repository}:{output(args.binary.resolve(), '--version').split()[-1]}"
    args.archive.write_bytes(image(layer, name))
    print(f"{args.archive} holds {name} ({len(layer) / 2**20:.0f} MiB unpacked)")


if __name__ == "__main__":
    main()
