"""The disk of a Debian 13 guest, made once and kept in the cache. No engine has ever run on it."""

import shutil

from .host_images import changed_tree, digest
from .images import trixie_archive
from .machine import cached, sh

# The guest has no network, so all that the roles install is there already.
_RECIPE = r"""
set -e
export DEBIAN_FRONTEND=noninteractive
echo force-unsafe-io > /etc/dpkg/dpkg.cfg.d/quick
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
mkdir -p /etc/initramfs-tools/conf.d
printf 'MODULES=list\nRESUME=none\n' > /etc/initramfs-tools/conf.d/lean
printf 'virtio_pci\nvirtio_blk\next4\n' > /etc/initramfs-tools/modules
apt-get update -o Acquire::Languages=none
apt-get install --yes --no-install-recommends systemd systemd-sysv udev kmod libpam-systemd dbus dbus-user-session \
    openssh-server sudo procps iproute2 iptables nftables apparmor python3-docker python3-apt docker.io docker-cli \
    podman crun runc netavark aardvark-dns catatonit fuse-overlayfs rootlesskit uidmap slirp4netns passt xfsprogs \
    dnsmasq-base initramfs-tools busybox-static linux-image-cloud-amd64

# Its one package source has only Docker, for a test that removes that and has the role install it.
mkdir /srv/packages
(cd /srv/packages; apt-get download docker.io; mv *.deb docker.deb)
apt-cache show docker.io | sed 's#^Filename: .*#Filename: ./docker.deb#' > /srv/packages/Packages
echo 'deb [trusted=yes] file:/srv/packages ./' > /etc/apt/sources.list
rm -r /usr/sbin/policy-rc.d /var/lib/apt/lists/* /var/cache/apt

useradd --create-home --password '*' deploy
echo 'deploy ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/deploy
printf 'AuthorizedKeysFile /etc/ssh/key.pub\nMaxSessions 50\n' > /etc/ssh/sshd_config.d/tests.conf
echo guest > /etc/hostname
echo '127.0.0.1 localhost guest' > /etc/hosts
echo '/dev/vda / ext4 defaults 0 0' > /etc/fstab
echo 'nameserver 203.0.113.53' > /etc/resolv.conf

# The outside world is a network namespace in the guest. It knows one name, and serves one file.
mkdir /srv/site
echo -n hello > /srv/site/hello
cat > /usr/local/sbin/network <<'END'
#!/bin/sh -e
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
ip route add default via 10.0.2.2
ip netns add outside
ip link add outside type veth peer name eth0 netns outside
ip address add 203.0.113.1/24 dev outside
ip link set outside up
exec ip netns exec outside sh -ec '
    for last in 10 53; do ip address add 203.0.113.$last/24 dev eth0; done
    ip link set eth0 up
    ip route add default via 203.0.113.1
    busybox httpd -h /srv/site
    dnsmasq --no-resolv --no-hosts --local=/#/ --host-record=files.test,unlisted.test,203.0.113.10'
END
chmod 755 /usr/local/sbin/network
cat > /etc/systemd/system/network.service <<'END'
[Unit]
Requires=sys-subsystem-net-devices-eth0.device
After=sys-subsystem-net-devices-eth0.device
Before=ssh.service docker.service systemd-logind.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/local/sbin/network
[Install]
WantedBy=multi-user.target
END
systemctl enable network.service
systemctl disable docker.service docker.socket containerd.service
cd /usr/lib/systemd/system
systemctl disable podman*.service podman.socket netavark*.service netavark*.socket
systemctl mask getty.target serial-getty@.service *.timer e2scrub_reap.service
"""

# The policy is Debian's, unchanged. It is installed first, while the tree still has its package sources.
_SELINUX_RECIPE = f"""
set -e
apt-get update -o Acquire::Languages=none
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends selinux-policy-default socat
{_RECIPE}
# What `ip netns exec` starts would be confined like ip itself, and could not serve.
sed -i 's#ip netns exec outside#nsenter --net=/run/netns/outside#' /usr/local/sbin/network
touch /etc/ssh/key.pub  # It is filled later, and keeps its label.
setfiles -m -F /etc/selinux/default/contexts/files/file_contexts /
"""


def guest_files(*, selinux=False):
    """A directory with root.img, vmlinuz, initrd.img, and the ssh key that the guest lets in."""
    recipe = _SELINUX_RECIPE if selinux else _RECIPE
    with cached(f"guest-{digest(recipe)}") as place:
        if not place.exists():
            print("Making a Debian 13 guest. This takes a few minutes, once.", flush=True)
            part = place.with_suffix(".part")
            shutil.rmtree(part, ignore_errors=True)
            part.mkdir()
            sh("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", part / "key")
            with changed_tree(trixie_archive(), recipe) as root:
                root.chmod(0o755)
                shutil.copy(part / "key.pub", root / "etc/ssh/key.pub")
                (part / "known_hosts").write_text("guest " + (root / "etc/ssh/ssh_host_ed25519_key.pub").read_text())
                for name in ("vmlinuz", "initrd.img"):
                    shutil.copy(next(root.glob(f"boot/{name}-*")), part / name)
                sh("mkfs.ext4", "-q", "-d", root, part / "root.img", "8G")
            part.rename(place)
    return place
