//! What one thread keeps for itself: its ring, its names, and its open calls and ranges.
//!
//! Runs in any hook. Only the owner and its signal handlers touch it, so its fields are plain cells.

use core::cell::Cell;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};
use core::time::Duration;

use cutrace_ffi::Ptr;
use cutrace_ffi::wire::record::OsCall;
use cutrace_ffi::wire::ring::{Chunk, HOME_CHUNKS, MAX_OPEN_CALLS, RingWriter};
use cutrace_ffi::wire::session::{Settings, Source};
use cutrace_ffi::wire::ticks::TickSource;
use cutrace_ffi::wire::window::{Holder, gate};
use rustix::process::Resource;

use super::function_calls::FunctionCalls;
use super::image::Image;
use super::name_cache::{self, NameCache, SentName, slot_of};
use super::python_lines::KnownLines;
use super::scratch::Scratch;
use super::session::Session;
use crate::sys::{kernel, mappings};

pub const MAX_DOMAINS: usize = 4096;
const NAMED_FROM: Duration = Duration::from_micros(50);

/// How many NVTX domains exist, the default one included.
pub static DOMAIN_COUNT: AtomicU32 = AtomicU32::new(1);

/// A thread's push/pop ranges in one domain.
pub struct RangeStack {
    pub depth: Cell<u32>,
    /// One more than the lowest depth whose pop was dropped and is not yet reported, or 0.
    pub pops_lost_from: Cell<u32>,
}

/// The stack pointer of each call in progress, outermost first.
#[repr(C)]
pub(super) struct OpenCalls {
    pub depth: Cell<usize>,
    pub frames: [Cell<usize>; MAX_OPEN_CALLS],
}

/// Hands out ids from a counter of the whole process, touching it only once in a while.
pub struct IdBlock(Cell<u64>);

impl IdBlock {
    const SIZE: u64 = 256;

    /// The next id, which is never 0.
    #[inline]
    pub fn next(&self, blocks: &AtomicU64) -> u64 {
        let last = self.0.get();
        let id =
            if last.is_multiple_of(Self::SIZE) { blocks.fetch_add(Self::SIZE, Relaxed) } else { last } + 1;
        self.0.set(id);
        id
    }
}

/// What CUPTI's callbacks and our hooks tell each other about the calls in progress. An id of 0 is none.
pub struct CuptiIds {
    pub of_runtime_call: Cell<u64>,
    pub of_driver_call: Cell<u64>,
    /// The context that was current at the last callback for a driver call, until a hook takes it.
    pub context: Cell<usize>,
    /// The stream into which the thread last launched, and the context that this belongs to.
    pub last_stream: Cell<(u64, usize)>,
    pub is_timed_by_events: Cell<bool>,
    /// The launch in progress runs under hardware counters.
    pub is_measured: Cell<bool>,
}

/// What a kernel's handle stood for when the thread last launched it.
#[derive(Clone, Copy)]
pub struct RecentKernel {
    pub handle: Ptr,
    pub version: u64,
    pub name: Option<&'static CStr>,
    pub sent: SentName,
}

const RECENT_KERNEL_BITS: u32 = 10;

/// Zeros are a valid start for every field that `create` does not write. The hot ones come first.
#[repr(C)]
pub struct Thread {
    pub(super) image: &'static Image,
    /// The stack pointer of the hook that is writing, or 0.
    pub(super) writing: Cell<usize>,
    tick_source: TickSource,
    sources: u32,
    gate: &'static AtomicU32,
    pub(super) kept_count: Cell<u32>,
    pub(super) postponed_count: Cell<u32>,
    pub osrt_threshold: u64,
    /// From how many ticks on an OS call has the name of its file or socket.
    pub osrt_named_from: u64,
    pub(super) ring: RingWriter,
    pub(super) open_calls: OpenCalls,
    /// The ring's tail when we last gave up waiting for room, or 0.
    pub(super) gave_up_at: Cell<u64>,
    /// The start and the length of that wait, until there is room to record it, or zeros.
    pub(super) unrecorded_wait: Cell<[u64; 2]>,
    pub pid: u32,
    /// The tid, or 0 once the thread has let go of it.
    owner: AtomicU32,
    bytes: usize,
    pub range_ids: IdBlock,
    pub correlation_ids: IdBlock,
    pub cupti_ids: CuptiIds,
    /// The domain's index and one more than the depth of the range that holds a window open, or zeros.
    pub holding_range: Cell<[u32; 2]>,
    /// OS calls that a signal handler made inside a write, each with its start.
    pub(super) postponed: [Cell<(u64, OsCall)>; 16],
    pub scratch: Scratch,
    /// The path of the innermost `nn.Module` that the thread is calling.
    pub module: Cell<Option<&'static CStr>>,
    /// Null until the thread first has a Python stack.
    pub(super) python_lines: Cell<*mut KnownLines>,
    pub ranges: [RangeStack; MAX_DOMAINS],
    recent_kernels: [Cell<RecentKernel>; 1 << RECENT_KERNEL_BITS],
    pub function_calls: FunctionCalls,
    /// Last, because its pool follows it.
    pub(super) names: NameCache,
}

/// How much memory a new thread's state gets.
pub(super) struct Size {
    pub bytes: usize,
    /// The process has a limit on address space or on data.
    pub is_limited: bool,
    pool_words: usize,
}

impl Thread {
    /// Where address space is limited, threads keep fewer names, so that more of them can be recorded.
    pub(super) fn size() -> Size {
        let is_limited = mappings::limit_of(Resource::As).or(mappings::limit_of(Resource::Data)).is_some();
        let pool_words = if is_limited { name_cache::SMALL_POOL_WORDS } else { name_cache::POOL_WORDS };
        Size { bytes: size_of::<Self>() + pool_words * 8, is_limited, pool_words }
    }

    /// # Safety
    /// `memory` is zeroed, of this `size`, and this thread's for good.
    pub(super) unsafe fn create(
        image: &'static Image,
        memory: *mut u8,
        size: Size,
        home: [Chunk; HOME_CHUNKS],
        tid: u32,
    ) -> &'static Self {
        let (thread, session) = (memory.cast::<Self>(), image.session);
        let settings = &session.settings;
        let named_from = if settings.names_files == 0 { u64::MAX } else { ticks_in(settings, NAMED_FROM) };
        // SAFETY: the caller's promise, and the chunks are this ring's alone.
        unsafe {
            (&raw mut (*thread).image).write(image);
            (&raw mut (*thread).tick_source).write(session.tick_source());
            (&raw mut (*thread).sources).write(session.settings.sources);
            (&raw mut (*thread).gate).write(session.gate());
            (&raw mut (*thread).osrt_threshold).write(session.settings.osrt_threshold_ticks);
            (&raw mut (*thread).osrt_named_from).write(named_from);
            (&raw mut (*thread).ring).write(RingWriter::new(home));
            (&raw mut (*thread).pid).write(image.pid);
            (&raw mut (*thread).owner).write(AtomicU32::new(tid));
            (&raw mut (*thread).bytes).write(size.bytes);
            (*thread).names.set_pool_words(size.pool_words);
            &*thread
        }
    }

    /// Makes `tid` the owner, if the old one has ended.
    pub(super) fn take_over(&self, tid: u32) -> bool {
        let owner = self.owner.load(Relaxed);
        // The kernel's answer orders the old owner's last writes before ours.
        (owner == tid || kernel::thread_has_ended(self.pid, owner))
            && self.owner.compare_exchange(owner, tid, AcqRel, Relaxed).is_ok()
    }

    /// The owner has a new state, after a later late start. It keeps this one too if one of its hooks is still using it.
    pub(super) fn let_go(&self) {
        if self.writing.get() == 0 && self.open_calls.depth.get() == 0 {
            self.owner.store(0, Release);
        }
    }

    /// Returns whether it was freed.
    ///
    /// # Safety
    /// It is from a late start that has ended, and nothing refers to it but its owner and the caller.
    pub(super) unsafe fn free_if_unused(&self) -> bool {
        // Pairs with the Release in `let_go`.
        let owner = self.owner.load(Acquire);
        let is_unused = owner == 0 || kernel::thread_has_ended(self.pid, owner);
        if is_unused {
            // SAFETY: the caller's promise, and each has a mapping of its own.
            unsafe {
                if !self.python_lines.get().is_null() {
                    mappings::remove(self.python_lines.get().cast(), size_of::<KnownLines>());
                }
                mappings::remove(core::ptr::from_ref(self).cast_mut().cast(), self.bytes);
            }
        }
        is_unused
    }

    pub fn tid(&self) -> u32 {
        self.owner.load(Relaxed)
    }

    #[inline(always)]
    pub fn is_in_this_process(&self) -> bool {
        self.image.is_live()
    }

    #[inline(always)]
    pub fn records(&self, source: Source) -> bool {
        self.sources & source.bit() != 0
    }

    #[inline(always)]
    pub fn records_stacks(&self) -> bool {
        self.sources & (Source::Backtrace.bit() | Source::Python.bit()) != 0
    }

    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.tick_source.now()
    }

    #[inline(always)]
    pub fn is_capturing(&self) -> bool {
        self.gate.load(Relaxed) & gate::IDLE == 0
    }

    /// Whether an NVTX event has only to be written.
    #[inline(always)]
    pub fn is_fast_path(&self) -> bool {
        self.gate.load(Relaxed) | self.kept_count.get() == 0
    }

    /// Whether an NVTX event has only to be written, and can be stamped without a call.
    #[inline(always)]
    pub fn records_quickly(&self) -> bool {
        self.is_fast_path() && self.tick_source == TickSource::CpuCounter
    }

    /// Whether an NVTX range has only to be kept.
    #[inline(always)]
    pub fn is_only_idle(&self) -> bool {
        self.gate.load(Relaxed) == gate::IDLE
    }

    #[inline(always)]
    pub fn has_nvtx_filter(&self) -> bool {
        self.gate.load(Relaxed) & gate::NVTX_FILTER != 0
    }

    #[inline(always)]
    pub fn recent_kernel(&self, handle: Ptr) -> &Cell<RecentKernel> {
        &self.recent_kernels[slot_of(handle as usize, RECENT_KERNEL_BITS)]
    }

    /// How far the thread's ring has been written.
    #[inline(always)]
    pub fn ring_position(&self) -> u64 {
        self.ring.position()
    }

    /// The ticket for a window that one of this thread's push/pop ranges holds open.
    pub fn ticket(&self) -> i32 {
        Holder::NvtxRange.ticket(false, self.tid().into())
    }

    pub fn session(&self) -> &'static Session {
        self.image.session
    }

    pub fn settings(&self) -> &'static Settings {
        &self.image.session.settings
    }

    pub fn nanos_in(&self, ticks: u64) -> u64 {
        ticks.saturating_mul(1_000_000) / u64::from(self.settings().ticks_per_milli.max(1))
    }

    pub fn ticks_in(&self, time: Duration) -> u64 {
        ticks_in(self.settings(), time)
    }
}

fn ticks_in(settings: &Settings, time: Duration) -> u64 {
    time.as_nanos() as u64 * u64::from(settings.ticks_per_milli) / 1_000_000
}
