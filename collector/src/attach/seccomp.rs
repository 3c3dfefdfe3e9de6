//! Whether a seccomp filter could kill a process for a system call that the library makes.

use libc::c_long;

macro_rules! calls {
    ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
}

/// What loading the library, joining a session and the hooks themselves may call.
const CALLS: &[(c_long, &str)] = calls! {
    SYS_rt_sigreturn SYS_getpid SYS_restart_syscall SYS_sched_yield SYS_memfd_create SYS_openat SYS_read SYS_pread64
    SYS_lseek SYS_fstat SYS_newfstatat SYS_statx SYS_close SYS_mmap SYS_mprotect SYS_munmap SYS_mremap SYS_madvise
    SYS_munlock SYS_brk SYS_socket SYS_connect SYS_setsockopt SYS_sendmsg SYS_recvmsg SYS_ftruncate SYS_fcntl SYS_futex
    SYS_rt_sigprocmask SYS_sigaltstack SYS_gettid SYS_getppid SYS_tgkill SYS_prctl SYS_prlimit64 SYS_readlinkat
    SYS_getsockname SYS_getpeername SYS_sched_getscheduler SYS_nanosleep SYS_clock_gettime SYS_process_vm_readv
};
/// What our thread for the GPU adds to those of the driver.
const GPU_CALLS: &[(c_long, &str)] = calls! { SYS_sched_setscheduler SYS_getdents64 SYS_faccessat SYS_exit };
/// A detour cannot do without these, so an error for one is as bad.
const ESSENTIAL: usize = 3;

const ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// The name of a call for which one of the filters may kill the process, or send it a signal.
pub fn fatal_call(filters: &[Vec<u64>], uses_gpu: bool) -> Option<&'static str> {
    let calls = CALLS.iter().chain(GPU_CALLS.iter().filter(|_| uses_gpu));
    let (_, (_, name)) = calls.enumerate().find(|&(at, &(number, _))| {
        let is_harmless = |verdict: u32| match verdict & libc::SECCOMP_RET_ACTION_FULL {
            libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG => true,
            libc::SECCOMP_RET_ERRNO | libc::SECCOMP_RET_TRACE | libc::SECCOMP_RET_USER_NOTIF => {
                at >= ESSENTIAL
            }
            _ => false,
        };
        filters.iter().any(|filter| {
            !verdicts(filter, number as u32).into_iter().all(|verdict| verdict.is_some_and(is_harmless))
        })
    })?;
    name.strip_prefix("SYS_")
}

/// What a filter may answer for a call, whatever its arguments. `None` stands for an answer that it computes.
fn verdicts(filter: &[u64], number: u32) -> Vec<Option<u32>> {
    const CLASS: u32 = 0x07;
    const OPERATION: u32 = 0xf0;
    const LOAD_FIELD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
    // Jumps lead only forwards. For each instruction that is reached: what the accumulator holds there, if that is known.
    let mut reached: Vec<Option<Option<u32>>> = vec![None; filter.len()];
    let (mut verdicts, mut next) = (Vec::new(), vec![(0, None)]);
    for (at, &word) in filter.iter().enumerate() {
        for (target, value) in next.drain(..) {
            if let Some(known) = reached.get_mut(target) {
                *known = Some(value.filter(|_| known.is_none_or(|other| other == value)));
            }
        }
        let Some(value) = reached[at] else { continue };
        let (code, operand) = (u32::from(word as u16), (word >> 32) as u32);
        let [if_true, if_false] = [16, 24].map(|shift| at + 1 + usize::from((word >> shift) as u8));
        match code & CLASS {
            libc::BPF_RET => verdicts.push((code == libc::BPF_RET).then_some(operand)),
            libc::BPF_JMP if code & OPERATION == libc::BPF_JA => {
                next.push((at + 1 + operand as usize, value))
            }
            libc::BPF_JMP => {
                let holds = value.filter(|_| code & libc::BPF_X == 0).map(|value| match code & OPERATION {
                    libc::BPF_JEQ => value == operand,
                    libc::BPF_JGT => value > operand,
                    libc::BPF_JGE => value >= operand,
                    _ => value & operand != 0,
                });
                let ways = [(true, if_true), (false, if_false)].into_iter();
                next.extend(
                    ways.filter(|way| holds.is_none_or(|holds| holds == way.0)).map(|way| (way.1, value)),
                );
            }
            _ if code == LOAD_FIELD => next.push((
                at + 1,
                [(0, number), (4, ARCHITECTURE)].iter().find(|field| field.0 == operand).map(|field| field.1),
            )),
            _ => next.push((at + 1, None)),
        }
    }
    verdicts
}

#[cfg(test)]
mod tests {
    use libc::{
        BPF_ABS, BPF_JEQ, BPF_JMP, BPF_RET, SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS,
    };

    use super::*;

    fn instruction(code: u32, skipped_if_false: u64, operand: u32) -> u64 {
        u64::from(code) | skipped_if_false << 24 | u64::from(operand) << 32
    }

    /// Gives `verdict` if the field at each offset has its value, and otherwise allows.
    fn filter(conditions: &[(u32, u32)], verdict: u32) -> Vec<Vec<u64>> {
        let tests = conditions.iter().enumerate().flat_map(|(at, &(offset, value))| {
            [
                instruction(BPF_ABS, 0, offset),
                instruction(BPF_JMP | BPF_JEQ, 2 * (conditions.len() - at) as u64 - 1, value),
            ]
        });
        vec![
            tests
                .chain([verdict, SECCOMP_RET_ALLOW].map(|verdict| instruction(BPF_RET, 0, verdict)))
                .collect(),
        ]
    }

    #[test]
    fn a_filter_is_fatal_if_it_kills_for_one_of_our_calls_with_any_arguments() {
        let of = |call: c_long| (0, call as u32);
        let fatal = |conditions: &[_], verdict| fatal_call(&filter(conditions, verdict), false);
        assert_eq!(
            fatal(&[(4, ARCHITECTURE), of(libc::SYS_memfd_create)], SECCOMP_RET_KILL_PROCESS),
            Some("memfd_create")
        );
        assert_eq!(fatal(&[of(libc::SYS_socket), (16, 40)], libc::SECCOMP_RET_TRAP), Some("socket"));
        assert_eq!(fatal(&[of(libc::SYS_reboot)], SECCOMP_RET_KILL_PROCESS), None);
        assert_eq!(fatal(&[(4, 3), of(libc::SYS_socket)], SECCOMP_RET_KILL_PROCESS), None);
        assert_eq!(fatal(&[of(libc::SYS_memfd_create)], SECCOMP_RET_ERRNO | 1), None);
        assert_eq!(fatal(&[of(libc::SYS_rt_sigreturn)], SECCOMP_RET_ERRNO | 1), Some("rt_sigreturn"));
    }
}
