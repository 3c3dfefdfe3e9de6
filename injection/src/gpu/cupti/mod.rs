//! Timing with CUPTI, which also names the runtime's calls. It is loaded when the driver starts.

mod activity;
mod api;
pub mod callbacks;
mod clock;
mod search;

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use cutrace_ffi::Ptr;
use cutrace_ffi::cupti::{self, ActivityKind, CuptiResult};
use cutrace_ffi::wire::gpu::Timing;
use cutrace_ffi::wire::notice::NoticeKind;

pub use self::api::next_definition;
use self::api::{Api, check};
use super::{Occasion, Timer, lock, say, wait_until};
use crate::runtime::current;
use crate::runtime::thread::Thread;

const WORK_KINDS: [ActivityKind; 4] =
    [ActivityKind::Kernel, ActivityKind::Copy, ActivityKind::Memset, ActivityKind::PeerCopy];
/// The first API version that can trace each compute capability. An older one may record nothing, and not say so.
const FIRST_VERSIONS: [(u32, u32); 4] = [(100, 26), (89, 18), (86, 14), (80, 13)];

static API: OnceLock<Api> = OnceLock::new();
/// Our subscriber's handle, or 0.
static SUBSCRIBER: AtomicUsize = AtomicUsize::new(0);

static SUBMISSIONS: AtomicUsize = AtomicUsize::new(0);
/// Outside a capture CUPTI times nothing. It changes under the lock.
static IS_PAUSED: AtomicBool = AtomicBool::new(false);
static PAUSING: Mutex<()> = Mutex::new(());

/// A call in progress that relies on CUPTI to time its work. A hand-over waits for it.
#[derive(Clone, Copy)]
pub struct Submission(());

impl Submission {
    /// `None` if CUPTI is not, or no longer, the source.
    pub fn begin(thread: &Thread) -> Option<Self> {
        let is_source = || super::timing() == Some(Timing::Cupti);
        is_source().then(|| SUBMISSIONS.fetch_add(1, SeqCst))?;
        if is_source() {
            if IS_PAUSED.load(SeqCst) {
                current::hidden(|| resume(thread));
            }
            return Some(Self(()));
        }
        Self(()).end();
        None
    }

    pub fn end(self) {
        SUBMISSIONS.fetch_sub(1, SeqCst);
    }
}

/// Why CUPTI cannot be used, as a notice.
pub(super) struct Refusal {
    pub kind: NoticeKind,
    pub value: u64,
    pub text: String,
}

impl Refusal {
    fn about(kind: NoticeKind, path: &Path) -> Self {
        Self { kind, value: 0, text: path.to_string_lossy().into() }
    }

    pub fn in_use() -> Self {
        Self { kind: NoticeKind::CuptiInUse, value: 0, text: String::new() }
    }

    fn from_result(api: &Api, error: CuptiResult) -> Self {
        let kind = match error {
            cupti::ERROR_MULTIPLE_SUBSCRIBERS | cupti::ERROR_MAX_LIMIT_REACHED => NoticeKind::CuptiInUse,
            cupti::ERROR_INSUFFICIENT_PRIVILEGES | cupti::ERROR_VIRTUALIZED_INSUFFICIENT_PRIVILEGES => {
                NoticeKind::CuptiNotPermitted
            }
            cupti::ERROR_INVALID_DEVICE | cupti::ERROR_NOT_COMPATIBLE | cupti::ERROR_NOT_INITIALIZED => {
                NoticeKind::CuptiUnsuited
            }
            _ => NoticeKind::CuptiFailed,
        };
        Self {
            kind,
            value: error.into(),
            text: format!("{} answered {}", api.path.display(), api.describe(error)),
        }
    }
}

#[inline]
pub fn is_subscribed() -> bool {
    SUBSCRIBER.load(SeqCst) != 0
}

pub(super) fn start(thread: &Thread, newest_architecture: u32) -> Result<(), Refusal> {
    search::check_access()?;
    let loaded = Api::load(search::find()?)?;
    let api = API.get_or_init(|| loaded);
    let needed = FIRST_VERSIONS.into_iter().find(|row| newest_architecture >= row.0).map_or(0, |row| row.1);
    if api.version < needed {
        let (major, minor) = (newest_architecture / 10, newest_architecture % 10);
        let text =
            format!("{} is too old for a GPU of compute capability {major}.{minor}", api.path.display());
        return Err(Refusal { kind: NoticeKind::CuptiUnsuited, value: 0, text });
    }
    subscribe(thread, api).map_err(|error| {
        if is_subscribed() {
            disable_activities(api);
            unsubscribe(api);
        }
        Refusal::from_result(api, error)
    })?;
    say(thread, NoticeKind::CuptiStarted, api.version.into(), api.path.as_os_str().as_encoded_bytes());
    Ok(())
}

fn subscribe(thread: &Thread, api: &Api) -> Result<(), CuptiResult> {
    let mut subscriber = core::ptr::null_mut();
    // SAFETY: the callbacks are functions of this library, which is never unloaded.
    unsafe {
        check((api.subscribe)(&mut subscriber, callbacks::on_call, core::ptr::null_mut()))?;
        SUBSCRIBER.store(subscriber as usize, SeqCst);
        clock::start(thread, api);
        check((api.register_buffers)(activity::on_buffer_requested, activity::on_buffer_completed))?;
    }
    enable_activities(thread, api)?;
    if !thread.is_capturing() {
        pause(api);
    }
    callbacks::enable(api, subscriber)
}

fn enable_activities(thread: &Thread, api: &Api) -> Result<(), CuptiResult> {
    // SAFETY: the calls take a number.
    unsafe {
        for kind in WORK_KINDS {
            // A board with one GPU may refuse peer copies.
            check((api.enable)(kind as u32))
                .or_else(|error| if kind == ActivityKind::PeerCopy { Ok(()) } else { Err(error) })?;
        }
        if thread.settings().whole_graphs != 0 && check((api.enable)(ActivityKind::Graph as u32)).is_err() {
            say(thread, NoticeKind::GraphsByNode, 0, b"");
        }
    }
    Ok(())
}

fn pause(api: &Api) {
    let _pausing = lock(&PAUSING);
    // A submission counts itself and then reads the flag, so either it resumes or we see it.
    if !IS_PAUSED.swap(true, SeqCst) {
        match SUBMISSIONS.load(SeqCst) {
            0 => disable_activities(api),
            _ => IS_PAUSED.store(false, SeqCst),
        }
    }
}

fn resume(thread: &Thread) {
    let _pausing = lock(&PAUSING);
    if let Some(api) = subscribed_api().filter(|_| IS_PAUSED.load(SeqCst)) {
        if let Err(error) = enable_activities(thread, api) {
            let refusal = Refusal::from_result(api, error);
            say(thread, refusal.kind, refusal.value, refusal.text.as_bytes());
            disable_activities(api);
            super::fall_back_on_events(thread);
        }
        IS_PAUSED.store(false, SeqCst);
    }
}

/// A hook resumes by itself. This also serves the launches that pass our hooks by.
pub(super) fn follow_gate(thread: &Thread) {
    match subscribed_api().filter(|_| super::timing() == Some(Timing::Cupti)) {
        Some(_) if thread.is_capturing() => resume(thread),
        Some(api) => pause(api),
        None => {}
    }
}

fn disable_activities(api: &Api) {
    // SAFETY: a kind that is not on is only refused.
    ActivityKind::ALL.iter().for_each(|&kind| _ = unsafe { (api.disable)(kind as u32) });
}

fn unsubscribe(api: &Api) {
    // SAFETY: the handle is ours, and is used once. cuptiFinalize would free more, but has crashed with graphs.
    unsafe { (api.unsubscribe)(SUBSCRIBER.swap(0, SeqCst) as Ptr) };
    clock::release();
}

fn subscribed_api() -> Option<&'static Api> {
    API.get().filter(|_| is_subscribed())
}

/// One long kernel must not keep the finished work in its buffer out of a capture's file.
pub(super) fn force_out_overdue(thread: &Thread) {
    const OVERDUE: core::time::Duration = core::time::Duration::from_secs(2);
    CuptiTimer.harvest(thread);
    CuptiTimer.conclude(
        thread,
        Occasion::ProfilerStop,
        thread.now().saturating_sub(thread.ticks_in(OVERDUE)),
    );
}

/// The first half of a hand-over. What is running is harvested next, and `conclude` lets go.
pub(super) fn stop_timing(thread: &Thread) {
    if let Some(api) = subscribed_api() {
        if super::timing().is_some() {
            say(thread, NoticeKind::CuptiHandedOver, 0, b"");
            super::fall_back_on_events(thread);
        }
        wait_until(Occasion::HandOver.grace(), || SUBMISSIONS.load(SeqCst) == 0);
        disable_activities(api);
    }
}

pub(super) struct CuptiTimer;

impl Timer for CuptiTimer {
    fn harvest(&self, thread: &Thread) -> Option<u64> {
        activity::flush(thread, subscribed_api()?, 0);
        activity::oldest_loan()
    }

    /// CUPTI keeps back a whole buffer while any of its work is running. It completes the records of a context
    /// that ends by itself.
    fn must_wait(&self, occasion: Occasion, arose_at: u64) -> bool {
        occasion != Occasion::ContextEnd && activity::oldest_loan().is_some_and(|ticks| ticks < arose_at)
    }

    /// Force brings out the finished work in those buffers, and leaves all running work without times.
    fn conclude(&self, thread: &Thread, occasion: Occasion, arose_at: u64) {
        let Some(api) = subscribed_api() else { return };
        let is_last_chance = matches!(occasion, Occasion::HandOver | Occasion::Exit);
        if is_last_chance || occasion == Occasion::ProfilerStop && self.must_wait(occasion, arose_at) {
            activity::flush(thread, api, cupti::FLUSH_FORCED);
        }
        if occasion == Occasion::HandOver {
            unsubscribe(api);
        }
    }
}
