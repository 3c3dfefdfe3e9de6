//! A process that is to be entered: what stands in the way, and the search for a thread at a safe moment.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::detour::{Anchors, Detour};
use super::failure::{Failure, refuse};
use super::safe_point::{self, Allocator, Hazard, is_libc, is_loader};
use super::{patience, seccomp};
use crate::executable;
use crate::inspect::{BlockedCall, Inspected, NativeStack, Paused, SIGRETURN, Stop, why_refused};
use crate::observe::exports::Exports;
use crate::observe::proc::{self, Mapping, StatusFile};
use crate::observe::stacks::Tools;

const BETWEEN_ROUNDS: Duration = Duration::from_millis(2);
/// A thread whose timeout a pause would restart is used once the others have had this long, and only so often.
const OTHERS_FIRST_FOR: Duration = Duration::from_millis(200);
const MOST_COSTLY_TRIES: u32 = 3;
/// The loader and the library's start need far less stack than this.
const STACK_ROOM: u64 = 48 << 10;
/// The first kernel that tells a thread's own signal mask while a call has another in its place.
const KERNEL_WITH_SAVED_MASK: [u32; 2] = [5, 1];

/// The functions of the process's libc with which a library is loaded.
#[derive(Clone, Copy)]
pub struct Functions {
    pub syscall: u64,
    pub dlopen: u64,
    /// Before glibc 2.34, only libc's own inner `dlopen` is sure to be there.
    pub is_inner_dlopen: bool,
}

pub struct Target {
    pub process: Inspected,
    pub functions: Functions,
    anchors: Anchors,
    allocator: Option<Allocator>,
    /// The entries of libc's that those two are from, with their values. A program that is starting has yet to fill them.
    entries: Vec<(u64, u64)>,
}

impl Target {
    pub fn open(pid: u32) -> Result<Self, Failure> {
        let process = Inspected::open(pid).map_err(|error| explain(pid, error))?;
        let via = process.via;
        if let Some(obstacle) = executable::obstacle_in_running(via) {
            return refuse(obstacle);
        }
        let status = StatusFile::read(via).ok_or(Failure::Gone)?;
        if status.field("x86_Thread_features").is_some_and(|features| features.contains("shstk")) {
            return refuse(
                "it has a shadow stack, which would take our call for an attack; start it with `cutrace launch`",
            );
        }
        let Some(libc) = code_named(&process, is_libc) else {
            return refuse(
                "it has not loaded glibc, which libtrace.so needs; if it has only just started, try again",
            );
        };
        let mut entries = Vec::new();
        let mut read_entry = |address| {
            let value = read_word(&process, address)?;
            entries.push((address, value));
            Some(value)
        };
        let found = Exports::with(via, libc, |libc| {
            let public = libc.address("dlopen");
            let dlopen = public.or_else(|| libc.address("__libc_dlopen_mode"))?;
            let functions =
                Functions { syscall: libc.address("syscall")?, dlopen, is_inner_dlopen: public.is_none() };
            let mut offset_of = |variable| read_entry(libc.thread_local_entry(variable)?);
            let offsets = (offset_of("errno")?, offset_of("__libc_dlerror_result"));
            Some((functions, offsets, libc.entry("malloc").and_then(&mut read_entry)))
        });
        let Some(((functions, (errno_offset, dlerror_offset), malloc), sigreturn)) =
            found.zip(find_sigreturn(&process, libc))
        else {
            return refuse(
                "its libc cannot be read, perhaps because an upgrade has replaced the file; use sudo",
            );
        };
        let allocator = malloc.and_then(|malloc| other_allocator(&process, malloc));
        Ok(Self {
            process,
            functions,
            anchors: Anchors { sigreturn, errno_offset, dlerror_offset },
            allocator,
            entries,
        })
    }

    /// Refuses if a seccomp filter of any thread could kill the process.
    pub fn check_filters(&self) -> Result<(), Failure> {
        let filtering = |tid| {
            StatusFile::read(tid).map(|status| (status.number("Seccomp"), status.number("Seccomp_filters")))
        };
        let (pid, ours) = (self.process.pid, filtering(std::process::id()));
        let uses_gpu = code_named(&self.process, |name| name.starts_with("libcuda.so")).is_some();
        let mut seen = BTreeSet::new();
        for tid in proc::threads(pid).into_iter().filter(|&tid| !has_ended(pid, tid)) {
            let Some(theirs @ (Some(1..), _)) = filtering(tid).filter(|&theirs| seen.insert(theirs)) else {
                continue;
            };
            let why = match Paused::new(pid, tid).map(|paused| paused.tracee.seccomp_filters()) {
                Err(_) if has_ended(pid, tid) => {
                    seen.remove(&theirs);
                    continue;
                }
                Err(error) => return Err(explain(pid, error)),
                Ok(Ok(filters)) => match seccomp::fatal_call(&filters, uses_gpu) {
                    Some(call) => format!("its seccomp filter could kill it for a call of {call}; allow that call"),
                    None => continue,
                },
                // As many filters as we have ourselves are those of a container that we share.
                Ok(Err(_)) if ours == Some(theirs) => continue,
                Ok(Err(_)) => "it has a seccomp filter, which could kill it, and which only root outside a container can read; use sudo".into(),
            };
            return refuse(format!("{why}, or give --ignore-seccomp to take the risk"));
        }
        Ok(())
    }

    /// Finds a thread at a safe moment, and lends it to `work`, which must take all addresses from the target that it is
    /// given: the process may have begun another program meanwhile. Call on a thread of its own.
    pub fn enter<T>(
        &mut self,
        tools: &mut Tools,
        is_cancelled: &AtomicBool,
        work: impl FnOnce(&Detour, &mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (pid, began) = (self.process.pid, Instant::now());
        let (mut hazards, mut tries) = (BTreeSet::new(), HashMap::<u32, u32>::new());
        for elapsed in patience::tries() {
            // After an exec, the memory that we have opened reads as empty.
            self.process.memory.read_exact_at(&mut [0], self.anchors.sigreturn).map_err(|_| Failure::Gone)?;
            self.process.read_mappings();
            let candidates = self.candidates(&mut hazards)?;
            let has_cheap = candidates.iter().any(|candidate| !candidate.1);
            for (tid, is_costly) in candidates {
                if is_cancelled.load(Relaxed) {
                    return Err(Failure::Cancelled);
                }
                let tries = tries.entry(tid).or_default();
                if is_costly && (*tries >= MOST_COSTLY_TRIES || has_cheap && elapsed < OTHERS_FIRST_FOR) {
                    continue;
                }
                *tries += u32::from(is_costly);
                match self.pause_if_safe(tid, tools) {
                    Ok(Ok(paused)) if self.is_outdated() => {
                        drop(paused);
                        *self = Self::open(pid)?;
                    }
                    Ok(Ok(paused)) => {
                        let memory = self.process.memory.clone();
                        return Detour::take(&paused, &memory, self.anchors, |detour| work(detour, self))?;
                    }
                    Ok(Err(hazard)) => _ = hazards.insert(hazard),
                    // A thread that is ending refuses too.
                    Err(_) if has_ended(pid, tid) => {}
                    Err(error)
                        if error.kind() == io::ErrorKind::TimedOut
                            || error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(error) => return Err(explain(pid, error)),
                }
            }
            std::thread::sleep(BETWEEN_ROUNDS);
        }
        let places = hazards.iter().map(|hazard| hazard.text()).collect::<Vec<_>>().join(", or ");
        refuse(format!(
            "no safe moment came in {} s, since its threads were always {places}; try again later",
            began.elapsed().as_secs()
        ))
    }

    fn is_outdated(&self) -> bool {
        self.entries.iter().any(|&(address, value)| read_word(&self.process, address) != Some(value))
    }

    /// The threads that may be safe, those that wait first, each with whether a pause would restart its timeout.
    fn candidates(&self, hazards: &mut BTreeSet<Hazard>) -> Result<Vec<(u32, bool)>, Failure> {
        let (pid, mut found, mut is_alive) = (self.process.pid, Vec::new(), false);
        for tid in proc::threads(pid) {
            let Some(status) = proc::status(pid, Some(tid)).filter(|status| !status.has_ended()) else {
                continue;
            };
            is_alive = true;
            let call = BlockedCall::of(pid, tid);
            if status.state == 'T' {
                return refuse(format!(
                    "it is stopped, and none of its code may run; `kill -CONT {pid}` resumes it"
                ));
            } else if status.state == 'D' || call.is_some_and(|call| !can_interrupt(call)) {
                hazards.insert(Hazard::OtherCall);
            } else if !status.is_our_thread() {
                found.push((call.is_some_and(|call| call.loses_time_waited()), call.is_none(), tid));
            }
        }
        found.sort_unstable();
        if is_alive {
            Ok(found.into_iter().map(|(is_costly, _, tid)| (tid, is_costly)).collect())
        } else {
            Err(Failure::Gone)
        }
    }

    fn pause_if_safe(&mut self, tid: u32, tools: &mut Tools) -> io::Result<Result<Paused, Hazard>> {
        // A first look reads the files that the stack leads into, while the thread runs on.
        let (call, first_look) = (BlockedCall::of(self.process.pid, tid), self.process.stack(tid, tools)?);
        if let (Some(_), Err(hazard)) = (call, self.check_stack(&first_look, call))
            && first_look.is_whole()
        {
            return Ok(Err(hazard));
        }
        let paused = Paused::new(self.process.pid, tid)?;
        if paused.stop != Stop::Interrupted {
            return Ok(Err(Hazard::SignalHandler));
        }
        if paused.interrupted.is_some_and(|call| !can_interrupt(call)) {
            return Ok(Err(Hazard::OtherCall));
        }
        let stack = self.process.stack_of_paused(&paused, tools);
        let has_room =
            self.has_room(paused.registers.stack(), paused.registers.thread_pointer(&paused.tracee)?);
        Ok(match self.check_stack(&stack, paused.interrupted) {
            Err(hazard) => Err(hazard),
            Ok(()) if !has_room => Err(Hazard::ForeignStack),
            Ok(()) if self.is_loader_waiting() => Err(Hazard::Loader),
            Ok(()) => Ok(paused),
        })
    }

    fn check_stack(&self, stack: &NativeStack, call: Option<BlockedCall>) -> Result<(), Hazard> {
        let is_sigreturn = |&address: &u64| {
            let mut code = [0; SIGRETURN.len()];
            self.process.memory.read_exact_at(&mut code, address).is_ok() && code == SIGRETURN
        };
        if stack.addresses.iter().any(is_sigreturn) {
            return Err(Hazard::SignalHandler);
        }
        safe_point::check(&stack.frames, call, self.allocator.as_ref())
    }

    /// Below the stack of a coroutine lies other data. A thread's own has glibc's record of the thread at its top.
    fn has_room(&self, stack: u64, thread_pointer: u64) -> bool {
        self.process.mapping_at(stack).is_some_and(|Mapping { addresses, path, .. }| {
            let is_own =
                (stack..addresses.end).contains(&thread_pointer) && stack - addresses.start >= STACK_ROOM;
            // The main thread's grows, but not for what we write to it.
            is_own || path.as_os_str() == "[stack]" && stack - addresses.start >= STACK_ROOM / 3
        })
    }

    /// Whether a thread sleeps while it holds a lock of the loader's, perhaps waiting for the thread that we would use.
    /// Those locks are the only recursive mutexes in the loader's data.
    fn is_loader_waiting(&self) -> bool {
        let (pid, mappings) = (self.process.pid, &self.process.mappings);
        let Some(data) = mappings.iter().rfind(|mapping| is_loader(mapping.file_name())) else {
            return false;
        };
        let mut words = vec![0u32; (data.addresses.end - data.addresses.start) as usize / 4];
        let _ = self.process.memory.read_at(bytemuck::cast_slice_mut(&mut words), data.addresses.start);
        let mut holders = words.array_windows().step_by(2).filter_map(|mutex| match *mutex {
            [1..=2, 1..100, holder, _, kind]
                if holder != 0 && kind == libc::PTHREAD_MUTEX_RECURSIVE as u32 =>
            {
                Some(holder)
            }
            _ => None,
        });
        holders.any(|holder| {
            let tid = proc::tids_by_own_number(pid).get(&holder).copied();
            tid.and_then(|tid| proc::status(pid, Some(tid))).is_some_and(|status| !status.can_run)
        })
    }
}

fn read_word(process: &Inspected, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    process.memory.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_ne_bytes(bytes))
}

fn has_ended(pid: u32, tid: u32) -> bool {
    proc::status(pid, Some(tid)).is_none_or(|status| status.has_ended())
}

fn can_interrupt(call: BlockedCall) -> bool {
    (call.is_plain_wait() || call.number == libc::SYS_futex)
        && !call.may_end_short()
        && (!call.has_own_mask() || proc::kernel_is_at_least(KERNEL_WITH_SAVED_MASK))
}

fn explain(pid: u32, error: io::Error) -> Failure {
    match error.kind() {
        _ if proc::live_thread(pid).is_none() => Failure::Gone,
        io::ErrorKind::PermissionDenied => Failure::Refused(why_refused(pid)),
        _ => error.into(),
    }
}

pub fn code_named(process: &Inspected, is_wanted: impl Fn(&str) -> bool) -> Option<&Mapping> {
    process.mappings.iter().find(|mapping| mapping.is_code && is_wanted(mapping.file_name()))
}

fn find_sigreturn(process: &Inspected, libc: &Mapping) -> Option<u64> {
    code_named(process, |name| name == "[vdso]").into_iter().chain([libc]).find_map(
        |Mapping { addresses, .. }| {
            let mut code = vec![0; (addresses.end - addresses.start) as usize];
            process.memory.read_exact_at(&mut code, addresses.start).ok()?;
            Some(addresses.start + memchr::memmem::find(&code, SIGRETURN)? as u64)
        },
    )
}

/// `malloc` is where libc's own calls of that go. A program that only takes its address has a stub there.
fn other_allocator(process: &Inspected, malloc: u64) -> Option<Allocator> {
    let code = process.mapping_at(malloc).filter(|code| !is_libc(code.file_name()))?;
    Exports::with(process.via, code, |exports| exports.address("malloc"))?;
    let is_in_program =
        std::fs::read_link(format!("/proc/{}/exe", process.via)).is_ok_and(|program| program == code.path);
    Some(Allocator { module: code.path.to_string_lossy().into(), is_in_program })
}
