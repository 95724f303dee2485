"""One contained build with a verified clean-up, as it has to be written with community.docker."""

from pathlib import Path
from typing import Any

from .rig import Tasks


def docker(module: str, **params: Any) -> dict[str, Any]:
    return {f"community.docker.docker_{module}": params}


def peer_job(image: str, name: str, work: Path) -> Tasks:
    """`work` holds src/build.sh, and gets peer-out."""
    labels, ours = {name: "1"}, {"label": [f"{name}=1"]}
    common = {"image": image, "pull": "never", "network_mode": "none", "mounts": [{"source": name, "target": "/work"}]}
    hardening = {"user": "1000:1000", "init": True, "read_only": True, "cap_drop": ["ALL"], "tmpfs": ["/tmp"]}
    limits = {"security_opts": ["no-new-privileges"], "pids_limit": 512, "memory": "512m"}
    own_it = ["sh", "-c", "touch /work/.keep && chown -R 1000:1000 /work"]
    archive = {"path": f"{work}/src.tar", "container_path": "/work/src.tar", "owner_id": 1000, "group_id": 1000}
    listing = {"containers": True, "containers_all": True, "containers_filters": ours, "volumes": True}
    return [
        docker("volume", name=name, labels=labels),
        docker("container", name=f"{name}-chown", command=own_it, detach=False, cleanup=True, **common),
        docker(
            "container",
            name=name,
            command="sleep 3600",
            labels=labels,
            working_dir="/work",
            **common,
            **hardening,
            **limits,
        ),
        {"ansible.builtin.command": f"tar -C {work}/src -cf {work}/src.tar ."},
        docker("container_copy_into", container=name, **archive),
        docker("container_exec", container=name, argv=["sh", "-c", "tar xf src.tar && sh build.sh"]),
        {"ansible.builtin.command": f"docker cp {name}:/work/out {work}/peer-out"},
        docker("container", name=name, state="absent", force_kill=True, keep_volumes=False),
        docker("volume", name=name, state="absent"),
        {
            **docker("host_info", volumes_filters=ours, **listing),
            "register": "seen",
            "failed_when": "(seen.containers + seen.volumes) | length > 0",
        },
    ]
