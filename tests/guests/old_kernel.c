// Runs a command as on Linux 4.9: without any later system call, such as pidfd_open and close_range, or any later
// advice, such as MADV_WIPEONFORK. As under qemu, mremap cannot copy a mapping either.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "guest.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define REFUSE(test, value, error) BPF_JUMP(BPF_JMP | test, value, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | error)

int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        LOAD(nr),
        REFUSE(BPF_JGT, SYS_pkey_free, ENOSYS),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mremap, 0, 4),
        LOAD(args[1]),
        REFUSE(BPF_JEQ, 0, ENOMEM),
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_madvise, 0, 3),
        LOAD(args[2]),
        REFUSE(BPF_JGE, MADV_WIPEONFORK, EINVAL),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    REQUIRE(argc > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    REQUIRE(execvp(argv[1], argv + 1) == 0);
}
