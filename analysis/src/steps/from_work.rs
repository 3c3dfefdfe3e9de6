//! Steps with no annotations: the same kernels and copies, again and again, in a process's busiest stream.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use hashbrown::HashMap;

use super::clues::{FEWEST, rank_by_count, serves_requests};
use super::{Marker, Step};
use crate::cause::Cause;
use crate::timeline::{Timeline, Work, WorkName};

/// How many candidates are tried. Each costs a pass over the stream.
const MOST_TRIED: usize = 64;

/// What ran, and whether the host had waited for the GPU or launched a graph just before.
type Token = (WorkName, bool);

fn tokens(timeline: &Timeline, works: &[&Work]) -> Vec<Token> {
    let is_a_new_start = |before: &Work, work: &Work| {
        let Some((before, launch)) =
            before.launch.zip(work.launch).filter(|(before, launch)| before.start < launch.start)
        else {
            return false;
        };
        work.is_in_graph
            || timeline
                .thread_track(launch.thread)
                .calls_in(before.start, launch.start)
                .iter()
                .any(|call| call.cause == Cause::Synchronisation)
    };
    let later = works.windows(2).map(|pair| (pair[1].name, is_a_new_start(pair[0], pair[1])));
    let mut tokens: Vec<Token> = later.collect();
    // The first has nothing before it, and is taken to be like the next of its name.
    let first = works[0].name;
    tokens.insert(0, tokens.iter().copied().find(|token| token.0 == first).unwrap_or((first, false)));
    tokens
}

/// The places at which the steps start.
fn boundaries(tokens: &[Token]) -> Option<Vec<usize>> {
    // A kernel that comes several times in a step may still follow another only once.
    let mut places: HashMap<&[Token], Vec<usize>> = HashMap::new();
    for len in [1, 2] {
        for (at, run) in tokens.windows(len).enumerate() {
            places.entry(run).or_default().push(at + len - 1);
        }
    }
    let mut candidates: Vec<Vec<usize>> =
        places.into_values().filter(|places| places.len() > FEWEST).collect();
    candidates.sort_by_key(|places| (rank_by_count(places.len()), !tokens[places[0]].1, places[0]));
    let repeats = |places: &Vec<usize>| {
        let mut lengths: HashMap<u64, usize> = HashMap::new();
        for step in
            places.windows(2).map(|pair| &tokens[pair[0]..pair[1]]).filter(|step| step.len() > 1 || step[0].1)
        {
            *lengths.entry(BuildHasherDefault::<DefaultHasher>::default().hash_one(step)).or_default() +=
                step.len();
        }
        lengths.values().any(|&same| 2 * same >= tokens.len())
    };
    let mut found = candidates.iter().take(MOST_TRIED).filter(|places| repeats(places));
    let first = found.next()?;
    // One that comes a little less often than another misses some steps, such as those after a validation.
    let alike =
        found.take_while(|places| places.len() <= first.len() + first.len().div_ceil(4)).chain([first]);
    alike.max_by_key(|places| (places.len(), tokens[places[0]].1, std::cmp::Reverse(places[0]))).cloned()
}

pub fn find(timeline: &Timeline) -> Option<(Marker, Vec<Step>)> {
    let mut streams: BTreeMap<_, Vec<&Work>> = BTreeMap::new();
    for (gpu, gpu_track) in &timeline.gpu_tracks {
        for work in gpu_track
            .works
            .iter()
            .filter(|work| work.migration.is_none() && timeline.has_process(work.process))
        {
            streams.entry((work.process, gpu, work.stream)).or_default().push(work);
        }
    }
    let mut busiest: BTreeMap<u32, Vec<&Work>> = BTreeMap::new();
    for ((process, ..), works) in streams {
        let known = busiest.entry(process).or_default();
        if works.len() > known.len() {
            *known = works;
        }
    }
    let (mut marker, mut steps) = (None, Vec::new());
    for (process, works) in busiest {
        for pair in boundaries(&tokens(timeline, &works)).unwrap_or_default().windows(2) {
            let (first, last, next) = (works[pair[0]], works[pair[1] - 1], works[pair[1]]);
            let thread = first.launch.map(|launch| launch.thread);
            let (_, serves) = marker.get_or_insert_with(|| {
                let name = crate::table::shorten(&first.name.text(timeline.trace), 60);
                (
                    Marker::WorkCycle(name.to_string()),
                    thread.is_some_and(|thread| serves_requests(timeline, thread)),
                )
            });
            let issued = [first, next].map(|work| work.launch.map_or(work.start, |launch| launch.start));
            steps.push(Step {
                process,
                thread,
                start: first.start,
                end: if *serves { last.end } else { next.start },
                issued: (issued[0], issued[1]),
                is_on_gpu: true,
            });
        }
    }
    Some((marker?.0, steps))
}
