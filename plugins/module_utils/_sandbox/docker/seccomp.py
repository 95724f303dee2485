# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
"""The system calls that the engine inside, and so each of its containers, may make.

They are those of an ordinary container, and those that make namespaces and mounts. Only the machine's own
architecture is listed, so a 32-bit program is killed.
"""

from __future__ import annotations

import json

_FILES = """
    access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2 fadvise64
    fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync flock fstat fstatfs fsync ftruncate
    futimesat getcwd getdents getdents64 ioctl lchown link linkat lseek lstat mkdir mkdirat mknod mknodat
    name_to_handle_at newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read
    readahead readlink readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink
    symlinkat sync sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes vmsplice write
    writev
    fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr lsetxattr
    removexattr setxattr
"""
_WAITING = """
    alarm clock_getres clock_gettime clock_nanosleep epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2
    epoll_wait eventfd eventfd2 futex futex_waitv getitimer gettimeofday inotify_add_watch inotify_init inotify_init1
    inotify_rm_watch io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit nanosleep pause poll ppoll
    pselect6 select setitimer time timer_create timer_delete timer_getoverrun timer_gettime timer_settime
    timerfd_create timerfd_gettime timerfd_settime times
"""
_MEMORY = """
    brk madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect mremap msync munlock munlockall
    munmap pkey_alloc pkey_free pkey_mprotect
    mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl semget
    semop semtimedop shmat shmctl shmdt shmget
"""
_PROCESSES = """
    arch_prctl execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp getpid getppid getpriority
    getrandom getrlimit getrusage getsid gettid ioprio_get ioprio_set pidfd_open prctl prlimit64 process_vm_readv
    process_vm_writev ptrace restart_syscall rseq sched_get_priority_max sched_get_priority_min sched_getaffinity
    sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr
    sched_setparam sched_setscheduler sched_yield set_robust_list set_tid_address setpgid setpriority setrlimit setsid
    sysinfo uname vfork wait4 waitid
    kill pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend
    rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 tgkill tkill
"""
_PRIVILEGES = """
    capget capset getegid geteuid getgid getgroups getresgid getresuid getuid landlock_add_rule
    landlock_create_ruleset landlock_restrict_self seccomp setfsgid setfsuid setgid setgroups setregid setresgid
    setresuid setreuid setuid
"""
_SOCKETS = """
    accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg sendmmsg sendmsg
    sendto setsockopt shutdown socketpair
"""
_CONTAINERS = "chroot clone mount pivot_root setdomainname sethostname setns umount2 unshare"
# Programs do without these only if the kernel seems to lack them. Docker 20.10 would answer EPERM by default.
_SEEM_MISSING = "clone3 fsconfig fsmount fsopen fspick keyctl mount_setattr move_mount open_tree"

_ENOSYS = 38
_FAMILIES = (1, 2, 10, 16, 17)  # Unix, IPv4, IPv6, netlink and packet sockets.
_PERSONALITIES = (0, 0xFFFFFFFF)  # The usual one, and the question for the present one.


def seccomp_profile() -> str:
    allowed = " ".join([_FILES, _WAITING, _MEMORY, _PROCESSES, _PRIVILEGES, _SOCKETS, _CONTAINERS]).split()
    by_first_argument = [
        {"names": [name], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": value, "op": "SCMP_CMP_EQ"}]}
        for name, values in (("socket", _FAMILIES), ("personality", _PERSONALITIES))
        for value in values
    ]
    rules = [
        {"names": allowed, "action": "SCMP_ACT_ALLOW"},
        {"names": _SEEM_MISSING.split(), "action": "SCMP_ACT_ERRNO", "errnoRet": _ENOSYS},
        *by_first_argument,
    ]
    return json.dumps({"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": _ENOSYS, "syscalls": rules})
