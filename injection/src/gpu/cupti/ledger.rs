//! The launches whose records have yet to come, by which timing checks itself.
//!
//! The program's threads post what they launch and what they have waited for. Our thread matches that with CUPTI's
//! records. A record is *missing* once its work is known to have ended, flushes have followed for a while, and every
//! buffer that could hold it has been read.

use core::ffi::CStr;
use core::ops::Range;
use core::time::Duration;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::buffers::{MAX_RECORDS, STILL_OPEN, UnreadBuffers};
use super::by_id::ById;
use super::correlation::is_from_cupti;
use crate::gpu::driver::Queue;
use crate::runtime::failure::lock;
use crate::runtime::thread::Thread;

/// Other clients of CUPTI have found that one flush does not always bring the record of work that has ended.
const RECORD_DELAY: Duration = Duration::from_millis(50);
/// How long a launch is remembered that may never get a record, if nothing shows its end.
const UNCERTAIN_LAUNCH_LIFETIME: Duration = Duration::from_secs(10);
/// Only while our thread is stuck can this many entries be posted. Further launches go unchecked.
const MAX_POSTED: usize = 1 << 20;
/// No driver queues this many launches, so those before the last so many have ended.
const MAX_QUEUED: usize = 1 << 17;
const MAX_REMEMBERED: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
pub enum LaunchKind {
    /// Holds the kernel's name, if the hook knew it.
    Kernel(Option<&'static CStr>),
    /// A kernel under hardware counters, with its name. Its call waits for it, and CUPTI may give no record of it.
    Measured(Option<&'static CStr>),
    /// Holds the executable graph's handle.
    Graph(usize),
    /// A copy, a memset, or a call that no hook saw. CUPTI promises no record of each.
    Other,
    /// A launch outside a capture. It matters only because it can keep back a buffer.
    Unwanted,
}

#[derive(Clone, Copy)]
pub enum Scope {
    Context(usize),
    Queue(Queue),
    Event(usize),
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub launch_kind: LaunchKind,
    pub context: usize,
    pub queue: Queue,
    /// The ticks at which its call began, and returned.
    pub began: u64,
    pub returned: u64,
}

/// What a hook tells the ledger. `at` is in ticks from before the call.
#[derive(Clone, Copy)]
pub enum Entry {
    Launch {
        id: u64,
        launch: Launch,
    },
    EventRecorded {
        event: usize,
        queue: Queue,
        at: u64,
    },
    Finished {
        scope: Scope,
        at: u64,
    },
    /// Whether the launches of this executable graph are sure to run a kernel from now on.
    Graph {
        handle: usize,
        has_kernel: bool,
    },
}

static POSTED: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

/// Queues an entry for our thread. Runs hidden.
#[inline]
pub fn post(entry: Entry) {
    let mut posted = lock(&POSTED);
    if posted.len() < MAX_POSTED {
        posted.push(entry);
    }
}

struct Pending {
    launch: Launch,
    /// One call of the runtime can make several launches, which share its id.
    count: usize,
    /// The launch is sure to have a record.
    must_have_record: bool,
    /// A graph stays after its first record, while more may come.
    has_record: bool,
    has_ended: bool,
    /// A little after the first flush since it was posted or, later, since it ended. No later buffer has its record.
    due_at: Option<u64>,
}

impl Pending {
    fn end(&mut self) {
        if !self.has_ended {
            (self.has_ended, self.due_at) = (true, None);
        }
    }

    fn lacks_record(&self) -> bool {
        !self.has_record && self.launch.launch_kind != LaunchKind::Unwanted
    }

    fn is_measured(&self) -> bool {
        matches!(self.launch.launch_kind, LaunchKind::Measured(_))
    }
}

/// What is known of the launch behind a record.
#[derive(Clone, Copy)]
pub struct MatchedLaunch {
    pub launch_kind: LaunchKind,
    pub has_ended: bool,
}

/// How far the program's waits show work to have finished.
#[derive(Default)]
struct Finished {
    contexts: BTreeMap<usize, u64>,
    queues: BTreeMap<Queue, u64>,
}

impl Finished {
    fn includes(&self, launch: &Launch) -> bool {
        self.contexts
            .get(&launch.context)
            .max(self.queues.get(&launch.queue))
            .is_some_and(|&at| launch.returned <= at)
    }
}

pub struct Ledger {
    /// The launches that have no record yet, by correlation id.
    pending: ById<Pending>,
    /// Empty. It takes turns with [`POSTED`], so that the program's threads seldom write to new pages.
    spare: Vec<Entry>,
    /// Where and when each event was last recorded, as long as a pending launch came before that.
    events: BTreeMap<usize, (Queue, u64)>,
    /// The ids of records that came before their launches were posted, or that have none.
    early: BTreeSet<u64>,
    graphs_with_kernels: BTreeSet<usize>,
    /// Events and waits that were taken together with some launches, and must wait for the next flush.
    postponed: Vec<Entry>,
    /// Records that were dropped and counted. As many launches may lack theirs.
    allowed_missing: usize,
    /// Records that were dropped, and need not have been of work. They count once a launch lacks its record.
    doubtful_drops: usize,
    /// How many of those have proved to be of work, and have yet to be reported.
    pub proven_drops: usize,
    /// The measured kernels that have got no record, and have yet to be reported. That is no failure of CUPTI's.
    pub hidden_by_counters: usize,
    pub newest_id: u64,
    pub last_launch_at: u64,
}

impl Ledger {
    pub const fn new() -> Self {
        Self {
            pending: ById::new(),
            spare: Vec::new(),
            events: BTreeMap::new(),
            early: BTreeSet::new(),
            graphs_with_kernels: BTreeSet::new(),
            postponed: Vec::new(),
            allowed_missing: 0,
            doubtful_drops: 0,
            proven_drops: 0,
            hidden_by_counters: 0,
            newest_id: 0,
            last_launch_at: 0,
        }
    }

    /// Call before a flush, so that all work that is known to have ended did so before it.
    pub fn take_posted(&mut self) {
        self.take_launches();
        let mut finished = Finished::default();
        for entry in core::mem::take(&mut self.postponed) {
            match entry {
                Entry::EventRecorded { event, queue, at } => {
                    self.events.insert(event, (queue, at));
                }
                Entry::Finished { scope, at } => self.note_finished(scope, at, &mut finished),
                Entry::Launch { .. } | Entry::Graph { .. } => {}
            }
        }
        for pending in self.pending.values_mut().filter(|pending| finished.includes(&pending.launch)) {
            pending.end();
        }
    }

    /// Call before records are matched. However long their flush took, their launches are then known.
    pub fn take_launches(&mut self) {
        let mut posted = core::mem::replace(&mut *lock(&POSTED), core::mem::take(&mut self.spare));
        for entry in posted.drain(..) {
            match entry {
                Entry::Launch { id, launch } => self.add(id, launch),
                Entry::Graph { handle, has_kernel: true } => {
                    self.graphs_with_kernels.insert(handle);
                }
                Entry::Graph { handle, has_kernel: false } => {
                    self.graphs_with_kernels.remove(&handle);
                }
                Entry::EventRecorded { .. } | Entry::Finished { .. } => self.postponed.push(entry),
            }
        }
        self.pending.settle(|first, later| first.count += later.count);
        posted.shrink_to(MAX_REMEMBERED);
        self.spare = posted;
    }

    fn add(&mut self, id: u64, launch: Launch) {
        self.last_launch_at = self.last_launch_at.max(launch.returned);
        if is_from_cupti(id) {
            self.newest_id = self.newest_id.max(id);
        }
        let (has_record, is_graph) =
            (self.early.remove(&id), matches!(launch.launch_kind, LaunchKind::Graph(_)));
        let must_have_record = match launch.launch_kind {
            LaunchKind::Kernel(_) => true,
            LaunchKind::Graph(handle) => self.graphs_with_kernels.contains(&handle),
            LaunchKind::Measured(_) | LaunchKind::Other | LaunchKind::Unwanted => false,
        };
        if !has_record || is_graph {
            let has_ended = matches!(launch.launch_kind, LaunchKind::Measured(_));
            let new = Pending { launch, count: 1, must_have_record, has_record, has_ended, due_at: None };
            self.pending.add(id, new);
        }
    }

    fn note_finished(&self, scope: Scope, at: u64, finished: &mut Finished) {
        let (latest, at) = match scope {
            Scope::Context(context) => (finished.contexts.entry(context).or_default(), at),
            Scope::Queue(queue) => (finished.queues.entry(queue).or_default(), at),
            Scope::Event(event) => match self.events.get(&event) {
                // Another thread may have recorded it again during the wait.
                Some(&(queue, recorded_at)) if recorded_at < at => {
                    (finished.queues.entry(queue).or_default(), recorded_at)
                }
                _ => return,
            },
        };
        *latest = at.max(*latest);
    }

    /// Matches a record that has come with the launch of the same id.
    pub fn match_record(&mut self, id: u64) -> Option<MatchedLaunch> {
        let Some(slot @ Some(_)) = self.pending.slot(id) else {
            if self.early.insert(id) && self.early.len() > MAX_REMEMBERED {
                self.early.pop_first();
            }
            return None;
        };
        let pending = slot.as_mut()?;
        let launch_kind = if pending.count == 1 { pending.launch.launch_kind } else { LaunchKind::Other };
        let matched = MatchedLaunch { launch_kind, has_ended: pending.has_ended };
        pending.has_record = true;
        if !matches!(launch_kind, LaunchKind::Graph(_)) {
            *slot = None;
        }
        Some(matched)
    }

    /// Call after the records of a flush have been matched.
    pub fn forget_matched(&mut self) {
        self.pending.retain(|_, _| true);
    }

    pub fn allow_missing(&mut self, dropped: usize) {
        self.allowed_missing += dropped;
    }

    /// Takes on the counting of dropped records that need not have been of work. It refuses while a graph is pending,
    /// since nothing shows how many records that lacks.
    pub fn count_drops_later(&mut self, dropped: usize) -> bool {
        self.take_launches();
        let is_graph = |pending: &Pending| matches!(pending.launch.launch_kind, LaunchKind::Graph(_));
        let can_count = !self.pending.values().any(is_graph);
        self.doubtful_drops += if can_count { dropped } else { 0 };
        can_count
    }

    /// Stops expecting a record of each graph launch that is pending, since theirs may name other launches.
    pub fn allow_missing_graphs(&mut self) {
        for pending in self.pending.values_mut() {
            pending.has_record |= matches!(pending.launch.launch_kind, LaunchKind::Graph(_));
        }
    }

    /// Call after the records of a flush that ended `now` have been matched. Returns how many are missing.
    ///
    /// A launch that may never get a record counts only beside one that must, or if CUPTI `is_failing` already.
    pub fn count_missing(
        &mut self,
        thread: &Thread,
        now: u64,
        unread: &UnreadBuffers,
        is_failing: bool,
    ) -> usize {
        let stale_before = now.saturating_sub(thread.ticks_in(UNCERTAIN_LAUNCH_LIFETIME));
        let overtaken = self.pending.values().count().saturating_sub(MAX_QUEUED);
        for pending in self.pending.values_mut().take(overtaken) {
            pending.end();
        }
        let (mut missing, mut maybe_missing) = (0, 0);
        self.pending.retain(|id, pending| {
            let due_at = *pending.due_at.get_or_insert(now + thread.ticks_in(RECORD_DELAY));
            // A launch that CUPTI gave no id has no record in any buffer.
            if now < due_at || is_from_cupti(id) && unread.overlap(pending.launch.began..due_at) {
                return true;
            } else if !pending.lacks_record() {
                return false;
            }
            if pending.is_measured() {
                self.hidden_by_counters += pending.count;
            } else if self.allowed_missing > 0 {
                self.allowed_missing -= 1;
            } else if self.doubtful_drops > 0 {
                self.doubtful_drops = self.doubtful_drops.saturating_sub(pending.count);
                self.proven_drops += pending.count;
            } else if !pending.has_ended {
                return pending.must_have_record || pending.launch.returned >= stale_before;
            } else if pending.must_have_record {
                missing += pending.count;
            } else if is_from_cupti(id) || is_failing {
                maybe_missing += pending.count;
            }
            false
        });
        let oldest = self.pending.values().map(|pending| pending.launch.returned).min().unwrap_or(u64::MAX);
        self.events.retain(|_, recorded| recorded.1 >= oldest);
        missing + if is_failing || missing > 0 { maybe_missing } else { 0 }
    }

    /// Whether CUPTI keeps back the buffer that was `open` then, although all the work that can be in it has ended.
    pub fn is_overdue(&self, open: Range<u64>) -> bool {
        // A buffer that seems open must have filled by the time that this many later launches were made.
        let filled_at = self.pending.values().nth(MAX_RECORDS).map(|pending| pending.launch.returned);
        let closed_at = filled_at.filter(|_| open.end == STILL_OPEN).unwrap_or(open.end);
        let in_buffer = || self.pending.values().filter(|pending| pending.launch.began <= closed_at);
        in_buffer().all(|pending| pending.has_ended)
            && in_buffer().any(|pending| pending.lacks_record() && !pending.is_measured())
    }

    /// Forgets every launch, and returns how many had no record: of those that have ended, and of the others.
    /// Unless CUPTI `is_failing`, only those count whose record is sure to exist.
    pub fn clear(&mut self, is_failing: bool) -> [usize; 2] {
        let mut counts = [0, 0];
        for pending in self.pending.take_all().filter(Pending::lacks_record) {
            if pending.is_measured() {
                self.hidden_by_counters += pending.count;
            } else if self.allowed_missing > 0 {
                self.allowed_missing -= 1;
            } else if self.doubtful_drops > 0 {
                self.doubtful_drops = self.doubtful_drops.saturating_sub(pending.count);
                self.proven_drops += pending.count;
            } else if is_failing || pending.must_have_record {
                counts[usize::from(!pending.has_ended)] += pending.count;
            }
        }
        (self.allowed_missing, self.doubtful_drops) = (0, 0);
        counts
    }

    /// When the oldest launch began that has no record yet, and will be counted as lost without one.
    pub fn oldest_awaited(&self) -> Option<u64> {
        let is_awaited = |pending: &&Pending| pending.must_have_record || pending.is_measured();
        let awaited = self.pending.values().filter(is_awaited).filter(|pending| pending.lacks_record());
        awaited.map(|pending| pending.launch.began).min()
    }

    pub fn awaits(&self, id: u64) -> bool {
        self.pending.contains(id)
    }

    pub fn has_launch_from_before(&self, ticks: u64) -> bool {
        self.pending.values().any(|pending| pending.launch.began < ticks)
    }

    /// Whether any record of a capture's work may still come.
    pub fn has_wanted_work(&self) -> bool {
        self.pending.values().any(|pending| pending.launch.launch_kind != LaunchKind::Unwanted)
    }

    pub fn may_have_running_work(&self) -> bool {
        self.pending.values().any(|pending| !pending.has_ended)
    }
}
