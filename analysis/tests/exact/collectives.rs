//! Which collectives belong together, who came last to each, and what they cost.

use cutrace_model::Trace;

use crate::scene::*;

/// A call of NCCL with its kernel, which ends at this time. In a group, `ncclGroupEnd` launches that.
fn all_reduce(scene: &mut Scene, communicator: u64, end: i64, is_grouped: bool) {
    let start = scene.pass(US).start;
    if is_grouped {
        scene.builder.library_call(scene.main, "ncclAllReduce", 8_000_000, start..scene.now).communicator =
            communicator;
    }
    let launched = scene.now;
    scene.queue(20, ALL_REDUCE, end - scene.now - LAUNCH);
    if is_grouped {
        scene.builder.library_call(scene.main, "ncclGroupEnd", 0, launched..scene.now);
    } else {
        scene.builder.library_call(scene.main, "ncclAllReduce", 8_000_000, start..scene.now).communicator =
            communicator;
    }
    scene.synchronise();
}

/// Two pairs of ranks, each with its communicator. Rank 1 holds up rank 0. Ranks 2 and 3 come together, and spend the
/// least time in their collective.
fn two_pairs(is_grouped: bool) -> Trace {
    let mut scene = Scene::new();
    for (rank, augmenting) in [0, 6 * MS, 0, 0].into_iter().enumerate() {
        scene.become_rank(rank as u32);
        scene.steps(STEPS, |scene, number| {
            scene.compute("forward", if rank < 2 { 2 * MS } else { 9 * MS });
            if augmenting > 0 {
                scene.host_code("augment", augmenting);
            }
            all_reduce(scene, 1 + rank as u64 / 2, (number + 1) * 10 * MS, is_grouped);
        });
    }
    scene.build()
}

#[test]
fn the_last_rank_of_its_own_communicator_is_blamed_with_what_it_was_doing_inside_a_group_too() {
    for is_grouped in [false, true] {
        let diagnosis = diagnose(&two_pairs(is_grouped));
        let finding = diagnosis.findings.iter().find(|finding| finding.kind == "awaited_rank").unwrap();
        assert_eq!(
            (&finding.title[..], finding.time_ns as i64),
            ("The other ranks waited for rank 1 (process 101)", STEPS * 6 * MS)
        );
        assert!(
            finding.evidence.concat().contains("running host code inside `augment`"),
            "{:?}",
            finding.evidence
        );
        let late = diagnosis.collectives.last_arrivals.iter().filter(|late| late.wait_ns > 0);
        assert_eq!(
            late.map(|late| (late.rank, late.wait_ns as i64)).collect::<Vec<_>>(),
            [(Some(1), 6 * MS); 10]
        );
    }
}

#[test]
fn the_path_of_a_rank_that_waits_leads_through_the_one_that_it_waits_for() {
    let path = diagnose(&two_pairs(false)).critical_path.unwrap();
    let augmenting = path.chain.iter().find(|link| link.name.as_deref() == Some("augment")).unwrap();
    assert_eq!((path.rank, augmenting.pid, augmenting.end_ns - augmenting.start_ns), (Some(0), 101, 6 * MS));
}

#[test]
fn a_kind_of_collective_has_its_exposed_and_hidden_time_and_the_bandwidth_of_the_last_rank() {
    let mut scene = Scene::new();
    for (rank, late) in [(0, 0), (1, 2 * MS)] {
        scene.become_rank(rank);
        scene.pass(late);
        let start = scene.now;
        scene.queue(20, ALL_REDUCE, 6 * MS - late);
        scene.builder.library_call(scene.main, "ncclAllReduce", 8_000_000, start..scene.now).communicator = 1;
        scene.queue(7, "backward", MS);
        scene.synchronise();
    }
    let kind = diagnose(&scene.build()).collectives.kinds.remove(0);
    let times =
        [kind.time_ns, kind.exposed_ns, kind.hidden_ns, kind.waiting_ns.unwrap()].map(|nanos| nanos as i64);
    assert_eq!((&kind.name[..], times, kind.gb_per_s), ("AllReduce", [5 * MS, 4 * MS, MS, MS], Some(2.0)));
}

#[test]
fn steps_are_counted_for_one_rank_and_no_ranks_own_time_exceeds_its_step() {
    let diagnosis = diagnose(&two_pairs(false));
    assert_eq!(diagnosis.steps.unwrap().count, 10);
    assert!(diagnosis.ranks.iter().all(|rank| rank.steps == 10 && rank.own_ns <= rank.p50_ns));
}

#[test]
fn a_main_thread_that_is_silent_beside_a_range_of_gloo_waits_for_the_last_rank() {
    let mut scene = Scene::new();
    for (rank, augmenting) in [(0, MS), (1, 7 * MS)] {
        scene.become_rank(rank);
        let worker = scene.thread("gloo");
        scene.steps(STEPS, |scene, _| {
            scene.host_code("augment", augmenting);
            let reducing = scene.pass(8 * MS - augmenting);
            scene.builder.range(worker, "gloo:all_reduce", reducing);
            scene.host_code("update", 2 * MS);
        });
    }
    let diagnosis = diagnose(&scene.build());
    let finding = diagnosis.findings.iter().find(|finding| finding.kind == "awaited_rank").unwrap();
    assert_eq!(
        (&finding.title[..], finding.step_p50_ns),
        ("The other ranks waited for rank 1 (process 101)", Some(4 * MS as u64))
    );
    assert_eq!(diagnosis.ranks.iter().map(|rank| rank.own_ns as i64 / MS).collect::<Vec<_>>(), [9, 3]);
}

#[test]
fn with_no_steps_and_no_gpu_every_rank_is_explained() {
    let mut scene = Scene::new();
    for (rank, call, nanos) in [(0, "read", 50 * MS), (1, "usleep", 40 * MS)] {
        scene.become_rank(rank);
        scene.os_call(call, "/data/shard", nanos);
    }
    assert_eq!(findings(&scene.build()), [("file", 50 * MS), ("sleep", 40 * MS)]);
}
