//! What is worth saying, in which order, and in which words.

use cutrace_model::{
    CompetingThread, Detail, Flat, MemoryKind, Metric, NameId, Overhead, Quantity, ThreadState, Trace, Usage,
};

use crate::scene::*;

const STALL: i64 = 15 * MS;
const STALLS: i64 = STEPS * STALL;

fn in_call(name: &str, subject: &str) -> Trace {
    Scene::stalled(|scene| {
        scene.os_call(name, subject, STALL);
    })
}

fn in_cuda_call(name: &str) -> Trace {
    Scene::stalled(|scene| {
        scene.cuda_call(name, STALL);
    })
}

fn during(detail: Detail) -> Trace {
    Scene::stalled(|scene| {
        let time = scene.pass(STALL);
        scene.builder.event(scene.main, time, detail);
    })
}

/// The words of a trace's first finding.
fn words(trace: &Trace) -> String {
    let finding = first_finding(trace);
    let evidence: String = finding.evidence.iter().map(|line| format!("  - {line}\n")).collect();
    format!("{} {}%: {}\n{evidence}  {}\n", finding.kind, finding.percent, finding.title, finding.remedy)
}

#[test]
fn each_cause_of_idleness_is_a_finding_with_its_exact_time_its_evidence_and_its_remedy() {
    let mut all = String::new();
    for (kind, trace) in [
        ("file", in_call("pread", "/data/shard")),
        ("socket", in_call("recv", "socket to 10.0.0.1:6379")),
        ("lock", in_call("pthread_mutex_lock", "")),
        ("sleep", in_call("usleep", "")),
        ("wait", in_call("sem_wait", "")),
        ("gil", in_call("pthread_cond_timedwait", "the GIL")),
        ("os_calls", in_call("mmap", "")),
        ("synchronisation", in_cuda_call("cuEventSynchronize")),
        ("allocation", in_cuda_call("cudaMalloc_v3020")),
        ("cuda_calls", in_cuda_call("cuStreamCreate")),
        (
            "host_code",
            Scene::stalled(|scene| {
                scene.host_code("augment", STALL);
            }),
        ),
        ("tracer", during(Detail::Overhead(Overhead::RingFull))),
        ("preempted", during(Detail::Scheduled { state: ThreadState::Preempted, cpu: 0 })),
        ("blocked", during(Detail::Scheduled { state: ThreadState::Blocked, cpu: 0 })),
    ] {
        assert_eq!(findings(&trace), [(kind, STALLS)]);
        all += &words(&trace);
    }
    insta::assert_snapshot!(all);
}

#[test]
fn the_whole_diagnosis_reads_as_reviewed_for_a_person_and_for_a_script() {
    let mut scene = Scene::new();
    scene.os_call("read", "/data/weights", 100 * MS);
    scene.steps(STEPS, |scene, number| {
        scene.range("load", |scene| {
            scene.os_call("read", &format!("/data/train/{number}.jpg"), 4 * MS);
        });
        scene.host_code("augment", 6 * MS);
        scene.compute("multiply", if number == 7 { 50 * MS } else { 10 * MS });
    });
    let trace = scene.build();
    insta::assert_snapshot!("diagnosis_text", diagnosis_text(&trace));
    insta::assert_snapshot!("diagnosis_json", serde_json::to_string_pretty(&diagnose(&trace)).unwrap());
}

#[test]
fn a_cause_needs_a_twentieth_of_the_steady_time_and_a_millisecond() {
    let sleep_in = |sleep, whole| {
        let mut scene = Scene::new();
        scene.compute("first", whole / 2);
        scene.os_call("usleep", "", sleep);
        scene.compute("second", whole / 2 - sleep - LAUNCH);
        findings(&scene.build())
    };
    assert_eq!(
        [sleep_in(5 * MS, 100 * MS), sleep_in(5 * MS - 1, 100 * MS)],
        [vec![("sleep", 5 * MS)], vec![]]
    );
    assert_eq!([sleep_in(MS, 4 * MS), sleep_in(MS - 1, 4 * MS)], [vec![("sleep", MS)], vec![]]);
}

#[test]
fn ten_allocations_matter_from_a_hundredth_of_the_time() {
    let allocating = |count| {
        let mut scene = Scene::new();
        scene.compute("first", 200 * MS);
        for _ in 0..count {
            scene.cuda_call("cuMemAlloc_v2", MS);
        }
        scene.compute("second", 200 * MS);
        findings(&scene.build())
    };
    assert_eq!([allocating(10), allocating(9)], [vec![("allocation", 10 * MS)], vec![]]);
}

#[test]
fn host_code_that_is_scattered_over_small_ranges_is_one_finding() {
    let trace = Scene::stalled(|scene| {
        for letter in 'a'..='z' {
            scene.host_code(&letter.to_string(), 100 * US);
        }
    });
    assert_eq!(findings(&trace)[0], ("host_code", STEPS * 2600 * US));
    assert!(first_finding(&trace).title.ends_with("ran host code in many ranges"));
}

#[test]
fn unnamed_code_asks_for_ranges_unless_samples_name_it() {
    let unnamed = |samples| {
        let mut scene = Scene::new();
        let stack = scene.builder.stack("/bin/train", &["tokenise", "main"]);
        scene.compute("first", MS);
        for time in scene.pass(STALL).step_by(MS as usize).take(samples) {
            scene.builder.instant(scene.main, time, Detail::Sample { stack, cpu: 0 });
        }
        scene.compute("second", MS);
        scene.build()
    };
    assert_eq!(findings(&unnamed(0)), [("unknown", STALL)]);
    insta::assert_snapshot!(words(&unnamed(0)) + &words(&unnamed(5)));
}

#[test]
fn a_long_call_is_shown_with_its_callers() {
    let finding = first_finding(&Scene::stalled(|scene| {
        let (stack, call) =
            (scene.builder.stack("/bin/train", &["flush_log", "main"]), scene.builder.name("fsync"));
        scene.builder.event(scene.main, scene.now..scene.now + STALL, Detail::Backtrace { stack, call });
        scene.os_call("fsync", "/data/log", STALL);
    }));
    assert!(
        finding.evidence.contains(&"Called from `flush_log < main` (100.0%).".into()),
        "{:?}",
        finding.evidence
    );
}

#[test]
fn slow_launches_are_told_from_a_storm_of_tiny_kernels() {
    let launches = |count, nanos, graph| {
        let mut scene = Scene::new();
        for _ in 0..count {
            scene.pass(nanos);
            let call = scene.cuda_call("cuLaunchKernel", LAUNCH);
            scene.builder.kernel(call, "add", scene.now..scene.now + nanos).graph = graph;
        }
        findings(&scene.build())
    };
    assert_eq!(launches(200, 19 * US, None), [("tiny_kernels", 199 * LAUNCH)]);
    assert_eq!(launches(199, 19 * US, None), [("launching", 198 * LAUNCH)]);
    assert_eq!(launches(200, 20 * US, None), [("launching", 199 * LAUNCH)]);
    assert_eq!(launches(200, 19 * US, Some(1)), [("launching", 199 * LAUNCH)]);
}

#[test]
fn work_that_is_queued_and_does_not_start_is_not_the_hosts_fault() {
    let mut scene = Scene::new();
    let call = scene.cuda_call("cuGraphLaunch", LAUNCH);
    scene.builder.kernel(call, "first", MS..2 * MS);
    scene.builder.kernel(call, "second", 12 * MS..13 * MS);
    assert_eq!(findings(&scene.build()), [("queued", 10 * MS)]);
}

#[test]
fn copies_that_keep_the_gpu_from_computing_are_flagged_by_their_kind() {
    let copying = |call, from, nanos| Scene::stalled(|scene| scene.upload(call, from, nanos));
    let mut all = String::new();
    for (kind, trace) in [
        ("pageable_copies", copying("cudaMemcpyAsync", MemoryKind::Pageable, MS)),
        ("synchronous_copies", copying("cuMemcpyHtoD_v2", MemoryKind::Pinned, MS)),
        ("copies", copying("cudaMemcpyAsync", MemoryKind::Pinned, MS)),
    ] {
        assert_eq!(findings(&trace), [(kind, STEPS * MS)]);
        all += &words(&trace);
    }
    insta::assert_snapshot!(all);
    // Sound copies must take a fifth of the time.
    assert_eq!(findings(&copying("cudaMemcpyAsync", MemoryKind::Pinned, 400 * US)), []);
}

#[test]
fn communication_counts_only_where_no_kernel_computes_beside_it() {
    let overlapped_by = |nanos| {
        findings(&Scene::stalled(|scene| {
            let call = scene.cuda_call("cuLaunchKernel", LAUNCH);
            scene.builder.kernel(call, "multiply", scene.now + LAUNCH..scene.now + LAUNCH + nanos).stream = 8;
            scene.compute(ALL_REDUCE, 5 * MS);
        }))
    };
    assert_eq!(
        [overlapped_by(2 * MS), overlapped_by(4 * MS)],
        [vec![("communication", STEPS * 3 * MS)], vec![]]
    );
}

/// Three ranks whose steps all take as long, since the others wait for rank 1 in `wait`.
fn ranks(wait: impl Fn(&mut Scene, i64)) -> Trace {
    let mut scene = Scene::new();
    for rank in 0..3 {
        scene.become_rank(rank);
        let late = if rank == 1 { 10 * MS } else { 0 };
        scene.steps(STEPS, |scene, _| {
            scene.compute("multiply", 20 * MS + late);
            wait(scene, 11 * MS - late);
        });
    }
    scene.build()
}

#[test]
fn the_slowest_rank_is_the_one_that_waits_least() {
    let trace = ranks(|scene, nanos| scene.compute(ALL_REDUCE, nanos).stream = 8);
    assert_eq!(findings(&trace), [("slowest_process", STEPS * 10 * MS)]);
    let own: Vec<_> =
        diagnose(&trace).ranks.iter().map(|rank| (rank.rank.unwrap(), rank.own_ns as i64)).collect();
    assert_eq!(own, [(1, 30 * MS + 2 * LAUNCH), (0, 20 * MS + 2 * LAUNCH), (2, 20 * MS + 2 * LAUNCH)]);
    insta::assert_snapshot!(diagnosis_text(&trace));
}

#[test]
fn the_rank_that_comes_last_to_a_collective_is_named_and_a_message_is_no_collective() {
    let awaited = |call: &'static str| {
        let trace = ranks(|scene, nanos| {
            let time = scene.pass(nanos);
            scene.builder.library_call(scene.main, call, 4096, time);
        });
        let found = diagnose(&trace).findings.into_iter().find(|finding| finding.kind == "awaited_rank");
        found.map(|finding| (finding.time_ns as i64, finding.title))
    };
    let title = "The other ranks waited for rank 1 (process 101)".into();
    assert_eq!([awaited("MPI_Allreduce"), awaited("MPI_Recv")], [Some((STEPS * 10 * MS, title)), None]);
}

#[test]
fn a_lock_that_is_contended_in_the_background_counts_the_time_in_which_anybody_waited() {
    let mut scene = Scene::new();
    scene.compute("multiply", 100 * MS);
    for (name, start) in [("metrics", 10 * MS), ("logger", 20 * MS)] {
        let thread = scene.thread(name);
        scene.builder.os_call(thread, "pthread_mutex_lock", "", start..start + 30 * MS).object = 8;
    }
    let trace = scene.build();
    assert_eq!(findings(&trace), [("contended_lock", 40 * MS)]);
    insta::assert_snapshot!(words(&trace));
}

#[test]
fn coarse_scheduling_gives_at_most_the_time_that_was_waited_and_names_who_took_the_cpu() {
    let trace = Scene::stalled(|scene| {
        let time = scene.host_code("augment", STALL);
        let usage = Usage { running: 11 * MS as u64, waiting: 4 * MS as u64 };
        scene.builder.event(scene.main, time, Detail::Flat(Flat::Usage(usage)));
        let hog = CompetingThread { pid: 7, tid: 9, cpu: 0, name: scene.builder.name("compiler") };
        scene.builder.instant(scene.main, scene.now, Detail::Flat(Flat::CompetingThread(hog)));
    });
    assert_eq!(findings(&trace), [("host_code", STALLS), ("preempted", STEPS * 4 * MS)]);
    let named = "Most often seen wanting a CPU beside it: `compiler` (thread 9 of process 7).";
    assert_eq!(diagnose(&trace).findings[1].evidence[0], named);
}

#[test]
fn the_threads_most_often_seen_on_the_cpu_that_was_lost_are_named_in_order() {
    let finding = first_finding(&Scene::stalled(|scene| {
        let time = scene.pass(STALL);
        scene.builder.event(scene.main, time, Detail::Scheduled { state: ThreadState::Preempted, cpu: 1 });
        for (name, pid, cpu, sightings) in
            [("rare", 5, 1, 2), ("next", 6, 1, 3), ("hog", 7, 1, 4), ("apart", 8, 0, 9)]
        {
            let seen = CompetingThread { pid, tid: pid, cpu, name: scene.builder.name(name) };
            for _ in 0..sightings {
                scene.builder.instant(scene.main, scene.now, Detail::Flat(Flat::CompetingThread(seen)));
            }
        }
    }));
    assert_eq!(
        finding.evidence[1],
        "Most often seen wanting a CPU beside it: `hog` (process 7), `next` (process 6)."
    );
}

#[test]
fn a_gpu_is_throttled_by_heat_or_power_and_not_by_being_idle() {
    let with_reason = |bits| {
        let mut scene = Scene::new();
        scene.compute("multiply", 100 * MS);
        for (time, reasons, clock) in [(20 * MS, bits, 900), (50 * MS, 0, 1980), (90 * MS, 0, 1980)] {
            for (quantity, value) in [(Quantity::Throttle, reasons), (Quantity::Clock, clock)] {
                let metric = Metric { device: 0, uuid: NameId::EMPTY, quantity, value };
                scene.builder.instant(scene.main, time, Detail::Flat(Flat::Metric(metric)));
            }
        }
        scene.build()
    };
    assert_eq!([0x20, 0x1].map(|bits| findings(&with_reason(bits))), [vec![("throttled", 30 * MS)], vec![]]);
    insta::assert_snapshot!(words(&with_reason(0x4)));
}

#[test]
fn with_no_gpu_the_stepping_threads_named_code_counts_as_well_as_what_blocks_it() {
    let mut scene = Scene::new();
    scene.steps(STEPS, |scene, _| {
        scene.host_code("multiply", 2 * STALL);
        scene.os_call("read", "/data/shard", STALL);
    });
    let trace = scene.build();
    assert_eq!(findings(&trace), [("host_code", 2 * STALLS), ("file", STALLS)]);
    assert!(diagnose(&trace).notes[0].starts_with("There is no GPU work here"));
}

#[test]
fn with_no_gpu_and_no_steps_a_shell_that_only_waits_is_not_the_program() {
    let mut scene = Scene::new();
    scene.os_call("wait4", "", 100 * MS).result = 300;
    let program = scene.builder.process("convert", 300);
    scene.builder.os_call(program, "usleep", "", 0..40 * MS);
    assert_eq!(findings(&scene.build()), [("sleep", 40 * MS)]);
}

#[test]
fn a_healthy_program_gets_no_finding() {
    let mut scene = Scene::new();
    scene.os_call("read", "/data/weights", 900 * MS);
    scene.steps(STEPS, |scene, number| {
        scene.compute("multiply", (15 + number) * MS);
    });
    assert!(diagnosis_text(&scene.build()).starts_with("No finding"));
}

#[test]
fn one_brief_preemption_is_no_finding_and_several_are() {
    let preempted = |count| {
        let mut scene = Scene::new();
        scene.steps(STEPS, |scene, number| {
            scene.compute("forward", MS);
            if (1..=count).contains(&number) {
                let (time, state) = (scene.pass(4 * MS), cutrace_model::ThreadState::Preempted);
                scene.builder.event(scene.main, time, cutrace_model::Detail::Scheduled { state, cpu: 0 });
            }
            scene.compute("backward", MS);
        });
        findings(&scene.build())
    };
    assert_eq!([preempted(1), preempted(3)], [vec![], vec![("preempted", 12 * MS)]]);
}

/// A server whose main thread accepts for 100 ms, while four workers wait in turn on one semaphore. `poster` chooses who
/// ends each wait but the first, from the worker before it and a thread that never waits.
fn workers_in_turn(
    poster: fn(cutrace_model::ThreadId, cutrace_model::ThreadId) -> cutrace_model::ThreadId,
) -> Vec<(&'static str, i64)> {
    let mut scene = Scene::new();
    scene.os_call("accept", "", 100 * MS);
    let producer = scene.thread("producer");
    for turn in 1..=4 {
        let (worker, got) = (scene.thread("worker"), turn * 20 * MS);
        scene.builder.os_call(worker, "sem_wait", "", 0..got).object = 8;
        let post = got + 19 * MS;
        scene.builder.os_call(poster(worker, producer), "sem_post", "", post..post + 1000).object = 8;
    }
    findings(&scene.build())
}

#[test]
fn a_semaphore_that_its_waiters_post_is_a_lock_even_while_a_server_waits_for_requests() {
    assert_eq!(workers_in_turn(|worker, _| worker), [("contended_lock", 80 * MS)]);
    assert_eq!(workers_in_turn(|_, producer| producer), []);
}

#[test]
fn an_event_loop_that_is_never_woken_waits_for_requests() {
    let mut scene = Scene::new();
    scene.block_in("epoll_wait");
    assert_eq!(findings(&scene.killed_after(1000 * MS)), []);
}
