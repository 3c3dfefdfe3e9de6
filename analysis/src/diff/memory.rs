//! Compares the peaks of memory of two runs. Users' scripts read the names of the fields here.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use cutrace_model::{Filter, Trace};
use serde::Serialize;

use crate::memory::{Account, Clues, Kind, MIB, Moment, Part, Usage};

/// A smaller change does not fail the gate, however small the peak is.
pub(super) const GATED_FROM: i64 = MIB;
const HOLDERS_NAMED: usize = 3;

/// The peak of one kind of memory on one GPU or host.
#[derive(Serialize)]
pub struct PeakChange {
    pub kind: Kind,
    /// Whether this leaves out what PyTorch's pool holds unused.
    pub in_use: bool,
    /// Such as "rank 1" or "GPU 1". `None` if each run has only one such peak, or `only_highest`.
    pub place: Option<String>,
    /// Whether the runs have different GPUs, hosts or ranks, so that this is the highest peak of each.
    pub only_highest: bool,
    pub a_bytes: i64,
    pub b_bytes: i64,
    pub change_bytes: i64,
    /// `None` if A had none.
    pub change_percent: Option<f64>,
    /// The few whose shares of the peak have changed most.
    pub holders: Vec<HolderChange>,
    pub fails: bool,
}

#[derive(Serialize)]
pub struct HolderChange {
    pub name: String,
    pub change_bytes: i64,
}

impl PeakChange {
    pub(super) fn is_over(&self, limit: f64) -> bool {
        self.change_bytes as f64 > limit / 100.0 * self.a_bytes as f64
    }

    pub(super) fn judge(&mut self, limit: f64) {
        self.fails = self.change_bytes >= GATED_FROM && self.is_over(limit);
    }
}

/// Both traces must tell their peaks.
pub(super) fn compare(sides: [(&Trace, Option<&Filter>, &Clues); 2]) -> Vec<PeakChange> {
    let usages = sides.map(
        |(trace, filter, clues)| if clues.are_any() { Usage::read(trace, filter) } else { Usage::default() },
    );
    let kinds: BTreeSet<Kind> =
        usages.iter().flat_map(|usage| &usage.accounts).map(|account| account.place.kind).collect();
    let traces = sides.map(|side| side.0);
    let show_pools = usages.iter().all(|usage| usage.accounts.iter().any(Account::shows_pool));
    let mut changes = Vec::new();
    for kind in kinds {
        let held = of_kind(traces, &usages, kind, false);
        // A pool that is large already can hide a growth of what is in it.
        let mut in_use = if show_pools && kind == Kind::Device {
            of_kind(traces, &usages, kind, true)
        } else {
            Vec::new()
        };
        let figures = |peak: &PeakChange| (peak.a_bytes, peak.b_bytes);
        if in_use.iter().map(figures).eq(held.iter().map(figures)) {
            in_use.clear();
        }
        changes.extend(held.into_iter().chain(in_use));
    }
    changes
}

fn peak_of(account: &Account, in_use: bool) -> (Moment, i64) {
    if in_use {
        (account.peak_in_use, account.peak_in_use.in_use)
    } else {
        (account.peak, account.peak.bytes)
    }
}

/// An account, with the rank that holds most of its peak if it is a GPU's, or else the lowest rank on its host.
type Ranked<'a> = (Option<u32>, &'a Account);

/// In an order that does not depend on which GPUs or hosts a job was given.
fn ranked<'a>(trace: &Trace, usage: &'a Usage, kind: Kind) -> Vec<Ranked<'a>> {
    let rank_of = |account: &Account| {
        let ranks = account.tally(account.peak, |holder| trace.image(holder.image).rank);
        let mut ranks = ranks.into_iter().filter_map(|(rank, _)| rank);
        if account.place.gpu.is_some() { ranks.next() } else { ranks.min() }
    };
    let accounts = usage.accounts.iter().filter(|account| account.place.kind == kind);
    let mut all: Vec<Ranked> = accounts.map(|account| (rank_of(account), account)).collect();
    all.sort_by_key(|&(rank, _)| rank);
    all
}

/// One for each GPU or host if both runs have as many, with the same ranks. Otherwise one, for the highest.
fn of_kind(traces: [&Trace; 2], usages: &[Usage; 2], kind: Kind, in_use: bool) -> Vec<PeakChange> {
    let [a, b] = [0, 1].map(|side| ranked(traces[side], &usages[side], kind));
    let is_alike =
        |(one, other): (&Ranked, &Ranked)| one.0.zip(other.0).is_none_or(|(one, other)| one == other);
    if a.len() > 1 && a.len() == b.len() && a.iter().zip(&b).all(is_alike) {
        let of_pair = |(&(_, one), &(rank, other)): (&Ranked, &Ranked)| {
            let own_rank = rank.filter(|_| b.iter().filter(|(each, _)| *each == rank).count() == 1);
            let place = match (other.place.gpu, own_rank) {
                (Some(_), Some(rank)) => format!("rank {rank}"),
                (Some(gpu), None) => format!("GPU {}", gpu.0),
                (None, _) => other.place.host.clone(),
            };
            PeakChange { place: Some(place), ..of_peaks(traces, [Some(one), Some(other)], kind, in_use) }
        };
        return a.iter().zip(&b).map(of_pair).collect();
    }
    let highest = [&a, &b]
        .map(|all| all.iter().map(|&(_, account)| account).max_by_key(|account| peak_of(account, in_use).1));
    let only_highest = a.len().min(b.len()) > 0 && a.len().max(b.len()) > 1;
    vec![PeakChange { only_highest, ..of_peaks(traces, highest, kind, in_use) }]
}

fn of_peaks(traces: [&Trace; 2], accounts: [Option<&Account>; 2], kind: Kind, in_use: bool) -> PeakChange {
    let (mut bytes, mut holders) = ([0; 2], BTreeMap::<String, i64>::new());
    for (side, sign) in [(0, -1), (1, 1)] {
        let Some(account) = accounts[side] else { continue };
        let (moment, peak) = peak_of(account, in_use);
        bytes[side] = peak;
        for (label, figures) in account.tally(moment, |holder| holder.label.in_brief()) {
            if figures.held != 0 && !(in_use && label.part == Part::Unused) {
                let change = holders.entry(label.words(traces[side])).or_default();
                *change = change.saturating_add(figures.held.saturating_mul(sign));
            }
        }
    }
    let [a_bytes, b_bytes] = bytes;
    let change_bytes = b_bytes.saturating_sub(a_bytes);
    let changed = holders.into_iter().filter(|&(_, change)| change != 0);
    let mut holders: Vec<_> =
        changed.map(|(name, change_bytes)| HolderChange { name, change_bytes }).collect();
    holders.sort_by_key(|holder| Reverse(holder.change_bytes.unsigned_abs()));
    holders.truncate(HOLDERS_NAMED);
    let change_percent =
        (a_bytes > 0).then(|| (10_000.0 * change_bytes as f64 / a_bytes as f64).round() / 100.0);
    PeakChange {
        kind,
        in_use,
        place: None,
        only_highest: false,
        a_bytes,
        b_bytes,
        change_bytes,
        change_percent,
        holders,
        fails: false,
    }
}
