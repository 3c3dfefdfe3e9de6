//! What /proc says about processes and threads.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cutrace_ffi::wire::session::RANK_VARIABLES;
use hashbrown::HashMap;

const DELETED: &str = " (deleted)";

/// The name under which a late start maps our library, and a path at which we can read the same.
pub static LATE_LIBRARY: OnceLock<(String, PathBuf)> = OnceLock::new();

/// A stretch of a process's memory.
#[derive(Clone, PartialEq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    /// A file, or a word of the kernel's such as `[vdso]`.
    pub path: PathBuf,
    pub is_code: bool,
}

impl Mapping {
    pub fn of_code(addresses: Range<u64>, offset: u64, path: &[u8]) -> Self {
        Self { addresses, offset, path: OsStr::from_bytes(path).into(), is_code: true }
    }

    /// The path without the kernel's mark of a file that has been deleted.
    pub fn undeleted_path(&self) -> &Path {
        let bytes = self.path.as_os_str().as_bytes();
        OsStr::from_bytes(bytes.strip_suffix(DELETED.as_bytes()).unwrap_or(bytes)).as_ref()
    }

    pub fn file_name(&self) -> &str {
        self.undeleted_path().file_name().and_then(OsStr::to_str).unwrap_or_default()
    }

    /// A path by which we can read the file that the process has mapped.
    pub fn file(&self, pid: u32) -> Option<PathBuf> {
        // The process may have a root of its own, or may have ended.
        let in_its_root = Path::new(&format!("/proc/{pid}/root")).join(self.path.strip_prefix("/").ok()?);
        let mut paths = vec![in_its_root, self.path.clone()];
        if self.undeleted_path() != self.path {
            // Only root may follow the first. Any user may read the program itself, and our own library.
            let Range { start, end } = self.addresses;
            paths = vec![format!("/proc/{pid}/map_files/{start:x}-{end:x}").into()];
            let program = PathBuf::from(format!("/proc/{pid}/exe"));
            paths.extend(fs::read_link(&program).is_ok_and(|path| path == self.path).then_some(program));
            paths.extend(LATE_LIBRARY.get().filter(|own| own.0 == self.file_name()).map(|own| own.1.clone()));
        }
        paths.into_iter().find(|path| path.is_file())
    }
}

fn numbered_entries(directory: &str) -> Vec<u32> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn processes() -> Vec<u32> {
    numbered_entries("/proc")
}

/// A process's tids, or without /proc only that of its main thread.
pub fn threads(pid: u32) -> Vec<u32> {
    let tids = numbered_entries(&format!("/proc/{pid}/task"));
    if tids.is_empty() { vec![pid] } else { tids }
}

fn listed_cpus(list: &str) -> Vec<u32> {
    let text = fs::read_to_string(format!("/sys/devices/system/cpu/{list}")).unwrap_or_default();
    let spans = text.trim().split(',').filter_map(|span| {
        let (first, last) = span.split_once('-').unwrap_or((span, span));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    spans.flatten().collect()
}

/// Without /sys, those on which this process may run.
pub fn online_cpus() -> Vec<u32> {
    let allowed = || {
        rustix::thread::sched_getaffinity(None)
            .into_iter()
            .flat_map(|set| (0..1024).filter(move |&cpu| set.is_set(cpu as usize)))
    };
    let online = listed_cpus("online");
    if online.is_empty() { allowed().collect() } else { online }
}

/// The CPUs that are online or can be switched on, as by a Jetson's power mode. Those that could be plugged in are left
/// out, since a virtual machine may list hundreds.
pub fn cpus() -> BTreeSet<u32> {
    listed_cpus("present").into_iter().chain(online_cpus()).collect()
}

pub fn kernel_is_at_least(version: [u32; 2]) -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    release
        .split(|letter: char| !letter.is_ascii_digit())
        .take(2)
        .map(|number| number.parse().unwrap_or(0))
        .ge(version)
}

/// Whether this process has CAP_IPC_LOCK, outside any user namespace.
pub fn may_lock_any_memory() -> bool {
    const CAP_IPC_LOCK: u32 = 14;
    let read = |file| fs::read_to_string(format!("/proc/self/{file}"));
    let is_in_namespace =
        read("uid_map").is_ok_and(|map| map.split_whitespace().ne(["0", "0", "4294967295"]));
    let capabilities = read("status").ok().and_then(|status| {
        u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("CapEff:"))?.trim(), 16).ok()
    });
    !is_in_namespace && capabilities.is_some_and(|all| all >> CAP_IPC_LOCK & 1 != 0)
}

pub fn code_mappings(pid: u32) -> Vec<Mapping> {
    mappings(pid).into_iter().filter(|mapping| mapping.is_code).collect()
}

pub fn mappings(pid: u32) -> Vec<Mapping> {
    let parse = |line: &[u8]| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let ((start, end), rights, offset) = (next()?.split_once('-')?, next()?, next()?);
        let [start, end, offset] = [start, end, offset].map(|number| u64::from_str_radix(number, 16).ok());
        let (is_code, path) = (rights.contains('x'), fields.nth(2).unwrap_or_default().trim_ascii_start());
        Some(Mapping { is_code, ..Mapping::of_code(start?..end?, offset?, path) })
    };
    fs::read(format!("/proc/{pid}/maps"))
        .unwrap_or_default()
        .split(|&byte| byte == b'\n')
        .filter_map(parse)
        .collect()
}

pub struct Status {
    pub name: String,
    /// The kernel's letter for it.
    pub state: char,
    pub can_run: bool,
    pub parent: u32,
    /// It tells the process from a later one with the same pid.
    pub start_time: u64,
    /// In hundredths of a second.
    pub cpu_time: u64,
    pub cpu: u64,
}

/// The status of a whole process, or with a `tid`, of that thread.
pub fn status(pid: u32, tid: Option<u32>) -> Option<Status> {
    let bytes =
        fs::read(tid.map_or(format!("/proc/{pid}/stat"), |tid| format!("/proc/{pid}/task/{tid}/stat")))
            .ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let (name, fields) = text.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<&str> = fields.split(' ').collect();
    let [parent, user, system, start_time, cpu] =
        [1, 11, 12, 19, 36].map(|at| fields.get(at)?.parse::<u64>().ok());
    let state = fields[0].chars().next()?;
    Some(Status {
        name: name.into(),
        state,
        can_run: state == 'R',
        parent: parent? as u32,
        start_time: start_time?,
        cpu_time: user? + system?,
        cpu: cpu?,
    })
}

impl Status {
    /// Whether it is the library's thread for the GPU, or one that CUPTI has started from that.
    pub fn is_our_thread(&self) -> bool {
        self.name == "cutrace-gpu"
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, 'Z' | 'X')
    }

    pub fn state_name(&self) -> &'static str {
        match self.state {
            'R' => "running",
            'D' => "uninterruptible",
            'T' | 't' => "stopped",
            _ => "sleeping",
        }
    }
}

/// A process's time on a CPU. Asking its clock takes a fraction of the time that reading its status would.
pub fn cpu_nanos(pid: u32) -> Option<u64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call stores one value.
    let has_clock = unsafe {
        libc::clock_getcpuclockid(pid as i32, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0
    };
    if has_clock {
        Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    } else {
        Some(status(pid, None)?.cpu_time * 10_000_000)
    }
}

/// The pid of a thread's process.
pub fn process_of(tid: u32) -> u32 {
    StatusFile::read(tid).and_then(|status| status.number("Tgid")).map_or(tid, |pid| pid as u32)
}

/// The main thread, or another if that has ended. `None` if all have.
pub fn live_thread(pid: u32) -> Option<u32> {
    let is_live = |&tid: &u32| status(pid, Some(tid)).is_some_and(|status| !status.has_ended());
    Some(pid).filter(is_live).or_else(|| threads(pid).into_iter().find(is_live))
}

pub fn is_uninterruptible(pid: u32, tid: u32) -> bool {
    status(pid, Some(tid)).is_some_and(|status| status.state == 'D')
}

/// The processes and their descendants, but for those in `left_out` and theirs. One may come twice.
pub fn trees(roots: impl IntoIterator<Item = u32>, left_out: &[u32]) -> Vec<u32> {
    let mut children = HashMap::<u32, Vec<u32>>::new();
    for pid in processes().into_iter().filter(|pid| !left_out.contains(pid)) {
        children.entry(status(pid, None).map_or(0, |status| status.parent)).or_default().push(pid);
    }
    let (mut all, mut next) = (Vec::from_iter(roots), 0);
    while let Some(parent) = all.get(next) {
        all.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
    all
}

/// The lines of a thread's /proc/TID/status.
pub struct StatusFile(String);

impl StatusFile {
    pub fn read(tid: u32) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&fs::read(format!("/proc/{tid}/status")).ok()?).into()))
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
    }

    /// The first number of a field.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.field(name)?.split_whitespace().next()?.parse().ok()
    }
}

/// Each thread's tid, by the one that it has in its own PID namespace.
pub fn tids_by_own_number(pid: u32) -> HashMap<u32, u32> {
    let own_number = |tid| StatusFile::read(tid)?.field("NSpid")?.split_whitespace().last()?.parse().ok();
    threads(pid).into_iter().map(|tid| (own_number(tid).unwrap_or(tid), tid)).collect()
}

/// The rank that the process was started with.
pub fn rank(pid: u32) -> Option<u32> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let value = |name: &[u8]| {
        environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(name)?.strip_prefix(b"="))
    };
    RANK_VARIABLES.iter().find_map(|name| str::from_utf8(value(name)?).ok()?.parse().ok())
}

/// 0 without Yama.
pub fn yama_scope() -> u32 {
    fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope")
        .ok()
        .and_then(|scope| scope.trim().parse().ok())
        .unwrap_or(0)
}

#[derive(Clone, Copy, PartialEq)]
pub struct SchedulerTotals {
    /// The nanoseconds that a thread has run, and has waited for a CPU.
    pub running: u64,
    pub waiting: u64,
    /// How often it has come onto a CPU.
    pub switches: u64,
}

impl SchedulerTotals {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            running: self.running.saturating_sub(earlier.running),
            waiting: self.waiting.saturating_sub(earlier.waiting),
            switches: self.switches.saturating_sub(earlier.switches),
        }
    }
}

pub fn scheduler_totals(pid: u32, tid: u32) -> Option<SchedulerTotals> {
    let text = fs::read_to_string(format!("/proc/{pid}/task/{tid}/schedstat")).ok()?;
    let mut numbers = text.split_whitespace().map(|number| number.parse().ok());
    Some(SchedulerTotals { running: numbers.next()??, waiting: numbers.next()??, switches: numbers.next()?? })
}
