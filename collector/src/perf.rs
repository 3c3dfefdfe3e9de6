//! A perf event on one CPU, and the buffer into which the kernel writes its records.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::ioctls;

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

/// Switched off, and for user space alone, which is what an ordinary user may have.
pub(crate) fn attributes(software_event: u32) -> perf_event_attr {
    let size = size_of::<perf_event_attr>() as u32;
    let mut event = perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        config: software_event.into(),
        size,
        ..Default::default()
    };
    event.set_disabled(1);
    event.set_exclude_kernel(1);
    event.set_exclude_hv(1);
    event
}

fn open(mut attributes: perf_event_attr, tid: u32, cpu: i32) -> io::Result<OwnedFd> {
    // SAFETY: the attributes are whole, and a descriptor that comes back is new.
    unsafe {
        match perf_event_open_sys::perf_event_open(
            &mut attributes,
            tid as i32,
            cpu,
            -1,
            sys::PERF_FLAG_FD_CLOEXEC.into(),
        ) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
}

/// Whether this user may open perf events.
pub fn check_access() -> io::Result<()> {
    open(attributes(sys::PERF_COUNT_SW_DUMMY), 0, -1).map(drop)
}

/// A service's filter of system calls may kill whoever asks, so under one a child asks first.
pub(crate) fn check_survival() -> io::Result<()> {
    let mut status = 0;
    // SAFETY: the child makes only system calls.
    unsafe {
        if libc::prctl(libc::PR_GET_SECCOMP) == 0 {
            return Ok(());
        }
        // With no exit signal, it can be waited for even if SIGCHLD is ignored.
        match libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) {
            ..0 => return Err(io::Error::last_os_error()),
            0 => {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                perf_event_open_sys::perf_event_open(std::ptr::null_mut(), 0, -1, -1, 0);
                libc::_exit(0)
            }
            child => libc::waitpid(child as i32, &mut status, libc::__WALL),
        };
    }
    if status == 0 { Ok(()) } else { Err(io::Error::other("a filter of system calls forbids it")) }
}

/// What the user can do if perf events are refused.
pub fn remedy() -> &'static str {
    match std::fs::read_to_string(PARANOID).ok().and_then(|level| level.trim().parse::<i32>().ok()) {
        None => "This kernel is built without it.",
        Some(3..) => {
            "To permit it, run `sudo sysctl kernel.perf_event_paranoid=2`; in Docker, add `--cap-add SYS_ADMIN`."
        }
        Some(_) => {
            "To permit it in Docker, add `--cap-add PERFMON`, or before Linux 5.8 `--cap-add SYS_ADMIN`; under systemd, allow it in SystemCallFilter."
        }
    }
}

pub(crate) struct Buffer {
    /// The event that is polled.
    pub event: OwnedFd,
    /// Those of the process's other threads, which write to the same pages.
    others: Vec<OwnedFd>,
    pub cpu: u32,
    pages: MmapRaw,
}

impl Buffer {
    /// `bytes` is a power of two. Unless the attributes say when, the reader is woken when a quarter is full.
    /// `None` if all the threads have ended meanwhile.
    pub fn open(
        mut attributes: perf_event_attr,
        tids: &[u32],
        cpu: u32,
        bytes: usize,
    ) -> io::Result<Option<Self>> {
        let page = rustix::param::page_size();
        // SAFETY: both members of the union are numbers.
        if unsafe { attributes.__bindgen_anon_2.wakeup_events } == 0 {
            attributes.set_watermark(1);
            attributes.__bindgen_anon_2.wakeup_watermark = (bytes / 4) as u32;
        }
        let is_alive = |opened: &io::Result<_>| {
            opened.as_ref().err().and_then(io::Error::raw_os_error) != Some(libc::ESRCH)
        };
        let mut events = tids.iter().map(|&tid| open(attributes, tid, cpu as i32)).filter(is_alive);
        let Some(event) = events.next().transpose()? else { return Ok(None) };
        let pages = MmapOptions::new()
            .len(page + bytes.max(page))
            .map_raw(&event)
            .map_err(|error| io::Error::new(io::ErrorKind::OutOfMemory, error))?;
        let others: Vec<OwnedFd> = events.collect::<io::Result<_>>()?;
        for other in &others {
            // SAFETY: the request takes a descriptor.
            if unsafe { ioctls::SET_OUTPUT(other.as_raw_fd(), event.as_raw_fd()) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        Ok(Some(Self { event, others, cpu, pages }))
    }

    /// Call when the polled event's thread has ended. Returns false if no other is left.
    pub fn follow_another(&mut self) -> bool {
        self.others.pop().map(|other| self.event = other).is_some()
    }

    pub fn locked_bytes(&self) -> usize {
        self.pages.len()
    }

    /// This holds for the events that children have inherited too.
    pub fn set_enabled(&self, is_on: bool) {
        for event in self.others.iter().chain([&self.event]) {
            // SAFETY: neither request takes a pointer.
            unsafe { (if is_on { ioctls::ENABLE } else { ioctls::DISABLE })(event.as_raw_fd(), 0) };
        }
    }

    /// Visits each new record's type, flags and words. Most of a sample is padding, so only one that wraps is copied.
    pub fn read(&mut self, copy: &mut Vec<u64>, mut visit: impl FnMut(u32, u16, &[u64])) {
        let page = rustix::param::page_size();
        // SAFETY: the first page is the kernel's header. It does not touch the words between the tail and the head,
        // which it publishes with a barrier that pairs with this Acquire.
        unsafe {
            let header = self.pages.as_mut_ptr().cast::<perf_event_mmap_page>();
            let [head, tail] = [&raw mut (*header).data_head, &raw mut (*header).data_tail]
                .map(|word| AtomicU64::from_ptr(word));
            let (words, count) = (self.pages.as_ptr().add(page).cast::<u64>(), (self.pages.len() - page) / 8);
            let (mut at, end) = (tail.load(Acquire) as usize / 8, head.load(Acquire) as usize / 8);
            while at < end {
                let first = words.add(at % count).read();
                let len = ((first >> 48) as usize / 8).clamp(1, end - at);
                let mut record =
                    std::slice::from_raw_parts(words.add(at % count), len.min(count - at % count));
                if record.len() < len {
                    record.clone_into(copy);
                    copy.extend_from_slice(std::slice::from_raw_parts(words, len - record.len()));
                    record = copy;
                }
                visit(first as u32, (first >> 32) as u16, &record[1..]);
                at += len;
            }
            tail.store(8 * end as u64, Release);
        }
    }
}
