//! Whether this user may open perf events.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_DUMMY, PERF_FLAG_FD_CLOEXEC, PERF_TYPE_SOFTWARE, perf_event_attr,
};

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

pub fn check_access() -> io::Result<()> {
    let mut event = perf_event_attr {
        type_: PERF_TYPE_SOFTWARE,
        config: PERF_COUNT_SW_DUMMY.into(),
        size: size_of::<perf_event_attr>() as u32,
        ..Default::default()
    };
    event.set_exclude_kernel(1);
    // SAFETY: the attributes are whole, and a descriptor that comes back is new.
    unsafe {
        match perf_event_open_sys::perf_event_open(&mut event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC.into()) {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor)),
        }
    }
    .map(drop)
}

pub fn remedy() -> &'static str {
    match std::fs::read_to_string(PARANOID).ok().and_then(|level| level.trim().parse::<i32>().ok()) {
        None => "This kernel is built without it.",
        Some(3..) => {
            "To permit it, run `sudo sysctl kernel.perf_event_paranoid=2`; in Docker, add `--cap-add SYS_ADMIN`."
        }
        Some(_) => {
            "To permit it in Docker, add `--cap-add PERFMON`, or before Linux 5.8 `--cap-add SYS_ADMIN`."
        }
    }
}
