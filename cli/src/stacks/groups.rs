//! Puts the threads with the same stack together, and the odd ones first.

use std::collections::{BTreeMap, BTreeSet};

use cutrace_collector::inspect::report::{FrameReport, ProcessReport, ThreadReport};

/// A thread that spins is somewhere else in these at each look.
const SYSTEM_MODULES: [&str; 5] = ["libc.so", "libc-2.", "libpthread", "[vdso]", "libcuda.so"];
/// A thread in these is waiting for other ranks.
const COLLECTIVE_MODULES: [&str; 3] = ["libnccl", "libmpi", "librccl"];
const COLLECTIVE_FUNCTIONS: [&str; 2] = ["c10d::", "gloo::"];

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub process: &'a ProcessReport,
    pub thread: &'a ThreadReport,
}

pub struct Group<'a> {
    pub members: Vec<Member<'a>>,
    /// It has the main threads of some ranks, and another group has those of more.
    pub is_odd: bool,
}

pub fn file_name(frame: &FrameReport) -> &str {
    frame.module.rsplit('/').next().unwrap_or_default()
}

/// The frames that tell where a thread is: Python's if it has any, since those inside them move while it waits.
fn place(thread: &ThreadReport) -> Vec<&FrameReport> {
    let python: Vec<_> = thread.frames.iter().filter(|frame| frame.is_python()).collect();
    let moves = |frame: &&FrameReport| {
        thread.state == "running" && SYSTEM_MODULES.iter().any(|name| file_name(frame).starts_with(name))
    };
    if python.is_empty() { thread.frames.iter().skip_while(moves).collect() } else { python }
}

fn is_in_collective(thread: &ThreadReport) -> bool {
    thread.frames.iter().any(|frame| {
        COLLECTIVE_MODULES.iter().any(|name| file_name(frame).starts_with(name))
            || COLLECTIVE_FUNCTIONS.iter().any(|name| frame.function.starts_with(name))
    })
}

pub fn of(reports: &[ProcessReport]) -> Vec<Group<'_>> {
    let mut by_place = BTreeMap::<_, Vec<Member>>::new();
    // A rank's workers inherit its number, and are listed after it.
    let mut first_of_rank = BTreeMap::new();
    for process in reports {
        if let Some(rank) = process.rank {
            first_of_rank.entry(rank).or_insert(process.pid);
        }
        for thread in &process.threads {
            by_place.entry(place(thread)).or_default().push(Member { process, thread });
        }
    }
    let leaders: BTreeSet<u32> = first_of_rank.into_values().collect();
    let leaders_in =
        |members: &[Member]| members.iter().filter(|member| leaders.contains(&member.thread.tid)).count();
    let most_leaders = by_place.values().map(|members| leaders_in(members)).max().unwrap_or(0);
    let is_odd = |members: &[Member]| (1..most_leaders).contains(&leaders_in(members));
    let mut groups: Vec<_> =
        by_place.into_values().map(|members| Group { is_odd: is_odd(&members), members }).collect();
    groups.sort_by_cached_key(|Group { members, .. }| {
        let Member { process, thread } = members[0];
        let ranks = (leaders_in(members) == 0, is_in_collective(thread), leaders_in(members));
        // The rest are mostly idle workers of some library.
        let is_notable = |Member { process, thread }: &Member| {
            thread.tid == process.pid
                || !thread.ranges.is_empty()
                || thread.calls.iter().any(|call| call.holder_tid.is_some())
        };
        let has_python = thread.frames.iter().any(FrameReport::is_python);
        (
            ranks.0,
            !ranks.0 && ranks.1,
            ranks.2,
            !members.iter().any(is_notable),
            !has_python,
            members.len(),
            process.rank,
            thread.tid,
        )
    });
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A process whose threads have tids from its pid up, and these stacks of `module:function`.
    fn process(pid: u32, rank: Option<u32>, stacks: &[&str]) -> ProcessReport {
        let frame = |frame: &str| {
            let (module, function) = frame.split_once(':').unwrap();
            FrameReport { function: function.into(), module: module.into() }
        };
        let thread = |(tid, stack): (u32, &&str)| ThreadReport {
            tid,
            state: "running".into(),
            frames: stack.split(' ').map(frame).collect(),
            ..ThreadReport::default()
        };
        ProcessReport {
            pid,
            rank,
            threads: (pid..).zip(stacks).map(thread).collect(),
            ..ProcessReport::default()
        }
    }

    fn grouped(reports: &[ProcessReport]) -> Vec<(bool, Vec<u32>)> {
        of(reports)
            .iter()
            .map(|group| (group.is_odd, group.members.iter().map(|member| member.thread.tid).collect()))
            .collect()
    }

    #[test]
    fn the_rank_that_is_elsewhere_comes_first_and_a_launcher_after_all_ranks() {
        let reports = [
            process(1, None, &["[python]:monitor"]),
            process(10, Some(0), &["libcuda.so:a [python]:backward", "libc.so:poll x:proxy"]),
            process(20, Some(1), &["libcuda.so:b [python]:backward", "libc.so:read x:proxy"]),
            process(30, Some(2), &["[python]:load", "libc.so:poll x:proxy"]),
            process(40, Some(2), &["[python]:worker"]),
        ];
        let expected = [
            (true, vec![30]),
            (false, vec![10, 20]),
            (false, vec![1]),
            (false, vec![40]),
            (false, vec![11, 21, 31]),
        ];
        assert_eq!(grouped(&reports), expected);
    }

    #[test]
    fn of_two_ranks_the_one_outside_the_collective_comes_first() {
        let reports = [
            process(10, Some(0), &["libtorch.so:c10d::wait [python]:backward"]),
            process(20, Some(1), &["[python]:load"]),
        ];
        assert_eq!(grouped(&reports), [(false, vec![20]), (false, vec![10])]);
    }
}
