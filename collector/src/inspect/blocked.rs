//! The system call in which a thread is blocked, and what a pause would do to it.

use libc::c_long;

#[cfg(target_arch = "x86_64")]
const OLDER_WAITS: &[c_long] = &[libc::SYS_poll, libc::SYS_select, libc::SYS_pause, libc::SYS_epoll_wait];
#[cfg(target_arch = "aarch64")]
const OLDER_WAITS: &[c_long] = &[];

/// The calls that wait for something outside the process, or for time.
const WAITS: &[c_long] = &[
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_rt_sigsuspend,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_wait4,
    libc::SYS_waitid,
    libc::SYS_flock,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_msgrcv,
];

const FUTEX_COMMAND: u64 = 0x7f;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BlockedCall {
    pub number: i64,
    pub arguments: [u64; 6],
    pub stack: u64,
    /// The address after the call's instruction.
    pub instruction: u64,
}

impl BlockedCall {
    /// `None` if the thread is running, is in no call, or may not be read.
    pub fn of(pid: u32, tid: u32) -> Option<Self> {
        Self::parse(&std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?)
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split_whitespace();
        let number = fields.next()?.parse().ok()?;
        let words: Option<Vec<u64>> =
            fields.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
        let [arguments @ .., stack, instruction] = <[u64; 8]>::try_from(words?).ok()?;
        Some(Self { number, arguments, stack, instruction })
    }

    /// The recorded OS call that stands for it, if it is a wait.
    pub fn name(&self) -> Option<&'static str> {
        Some(match self.number {
            libc::SYS_read => "read",
            libc::SYS_readv => "readv",
            libc::SYS_write => "write",
            libc::SYS_writev => "writev",
            libc::SYS_recvfrom => "recvfrom",
            libc::SYS_recvmsg => "recvmsg",
            libc::SYS_sendto => "sendto",
            libc::SYS_sendmsg => "sendmsg",
            libc::SYS_connect => "connect",
            libc::SYS_accept | libc::SYS_accept4 => "accept",
            libc::SYS_ppoll => "ppoll",
            libc::SYS_pselect6 => "pselect",
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => "epoll_pwait",
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => "clock_nanosleep",
            libc::SYS_rt_sigsuspend => "sigsuspend",
            libc::SYS_rt_sigtimedwait => "sigtimedwait",
            libc::SYS_wait4 | libc::SYS_waitid => "waitpid",
            libc::SYS_flock => "flock",
            libc::SYS_fsync | libc::SYS_fdatasync => "fsync",
            libc::SYS_ioctl => "ioctl",
            libc::SYS_futex => "futex",
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => "poll",
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => "select",
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => "epoll_wait",
            #[cfg(target_arch = "x86_64")]
            libc::SYS_pause => "pause",
            _ => return None,
        })
    }

    /// Whether it waits for something that no lock of libc's stands for. Those locks use the plain futex wait, and
    /// conditions and semaphores mostly the other.
    pub fn is_plain_wait(&self) -> bool {
        let is_bitset = self.arguments[1] & FUTEX_COMMAND == libc::FUTEX_WAIT_BITSET as u64;
        WAITS.contains(&self.number)
            || OLDER_WAITS.contains(&self.number)
            || self.number == libc::SYS_restart_syscall
            || self.number == libc::SYS_futex && is_bitset
    }

    /// Whether a pause could make it return with only a part of its bytes.
    pub fn may_end_short(&self) -> bool {
        let waits_for_all = |flags: usize| self.arguments[flags] & libc::MSG_WAITALL as u64 != 0;
        match self.number {
            libc::SYS_recvfrom => waits_for_all(3),
            libc::SYS_recvmsg => waits_for_all(2),
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_sendto
            | libc::SYS_sendmsg
            | libc::SYS_sendmmsg => true,
            libc::SYS_splice | libc::SYS_vmsplice | libc::SYS_recvmmsg => true,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_sendfile => true,
            _ => false,
        }
    }

    /// Whether its timeout would begin anew after a pause.
    pub fn loses_time_waited(&self) -> bool {
        match self.number {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => self.arguments[3] as i32 > 0,
            libc::SYS_epoll_pwait => self.arguments[3] as i32 > 0,
            libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => self.arguments[3] != 0,
            libc::SYS_rt_sigtimedwait => self.arguments[2] != 0,
            _ => false,
        }
    }

    /// Whether it has swapped the thread's signal mask for one of its own.
    pub fn has_own_mask(&self) -> bool {
        match self.number {
            libc::SYS_rt_sigsuspend => true,
            libc::SYS_ppoll => self.arguments[3] != 0,
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => self.arguments[4] != 0,
            libc::SYS_pselect6 => self.arguments[5] != 0,
            _ => false,
        }
    }

    /// Whether the kernel, having interrupted it, continues it with `restart_syscall`.
    #[cfg(target_arch = "aarch64")]
    pub fn keeps_deadline_in_kernel(&self) -> bool {
        let is_wait = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET]
            .contains(&((self.arguments[1] & FUTEX_COMMAND) as i32));
        match self.number {
            libc::SYS_nanosleep | libc::SYS_restart_syscall => true,
            libc::SYS_clock_nanosleep => self.arguments[1] & libc::TIMER_ABSTIME as u64 == 0,
            libc::SYS_futex => is_wait && self.arguments[3] != 0,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_is_that_of_a_recorded_call() {
        let recorded: Vec<_> =
            (1..).map_while(cutrace_ffi::calls::by_wire_name).map(|(_, name)| name).collect();
        let call = |number| BlockedCall { number, arguments: [0; 6], stack: 0, instruction: 0 };
        let names: Vec<_> = (0..500).filter_map(|number| call(number).name()).collect();
        assert!(names.len() > 20 && names.iter().all(|name| recorded.contains(name)), "{names:?}");
    }

    #[test]
    fn only_a_thread_that_is_blocked_in_a_call_has_one() {
        let call = BlockedCall::parse("7 0x1 0x2 0x3 0x4 0x5 0x6 0x7ffc10 0x7f0020\n").unwrap();
        assert_eq!(
            call,
            BlockedCall { number: 7, arguments: [1, 2, 3, 4, 5, 6], stack: 0x7ffc10, instruction: 0x7f0020 }
        );
        assert_eq!(
            [BlockedCall::parse("running\n"), BlockedCall::parse("-1 0x7ffc10 0x7f0020\n")],
            [None; 2]
        );
    }
}
