//! Hangs of distributed jobs, and the waits for a rank that are none.

use cutrace_model::{Nanos, ThreadState, Trace};

use crate::hangs::{launch_untimed, stay_at, stay_in_state, synchronise_for_ever};
use crate::scene::*;

/// Each rank takes ten steps of 10 ms, does as `then` says, and is killed `stall` after the steps.
fn job(ranks: u32, step: fn(&mut Scene), stall: i64, then: impl Fn(&mut Scene, u32)) -> Trace {
    let mut scene = Scene::new();
    for rank in 0..ranks {
        scene.become_rank(rank);
        (0..STEPS).for_each(|_| step(&mut scene));
        then(&mut scene, rank);
    }
    scene.now = STEPS * 10 * MS;
    scene.killed_after(stall)
}

fn mpi_step(scene: &mut Scene) {
    let time = scene.pass(10 * MS);
    scene.builder.library_call(scene.main, "MPI_Allreduce", 8, time);
}

fn enter(scene: &mut Scene, call: &str) {
    scene.builder.library_call(scene.main, call, 0, scene.now..scene.now);
    scene.leave_open();
}

/// Rank 1 does as `odd` says, while the others wait in an all-reduce.
fn mpi_job(ranks: u32, stall: i64, odd: fn(&mut Scene)) -> Trace {
    job(
        ranks,
        mpi_step,
        stall,
        |scene, rank| if rank == 1 { odd(scene) } else { enter(scene, "MPI_Allreduce") },
    )
}

fn call_nccl(scene: &mut Scene, name: &str, bytes: u64) {
    scene.builder.library_call(scene.main, name, bytes, scene.now..scene.now + LAUNCH).communicator = 7;
}

fn nccl_step(scene: &mut Scene) {
    call_nccl(scene, "ncclAllReduce", 64);
    scene.compute(ALL_REDUCE, 10 * MS - LAUNCH);
}

fn enter_nccl(scene: &mut Scene, bytes: u64) {
    call_nccl(scene, "ncclAllReduce", bytes);
    launch_untimed(scene, ALL_REDUCE);
    synchronise_for_ever(scene);
}

#[test]
fn the_rank_that_never_reached_a_collective_is_first_and_those_that_wait_alike_share_a_sentence() {
    let finding = hang(&mpi_job(64, 8 * SECOND, |scene| {
        stay_at(scene, &["wait_for_shard (/job/train.py:18)", "<module> (/job/train.py:30)"], 8 * SECOND);
        scene.block_in("sem_wait");
    }));
    assert_eq!((finding.start_ns, finding.time_ns as i64), (100 * MS, 8 * SECOND));
    insta::assert_snapshot!([finding.title, finding.evidence.join("\n")].join("\n"));
}

#[test]
fn a_collective_of_gloo_is_a_range_on_a_worker_and_the_line_is_that_of_the_thread_that_waits() {
    let step = |scene: &mut Scene| _ = scene.host_code("gloo:all_reduce", 10 * MS);
    let finding = hang(&job(2, step, 8 * SECOND, |scene, rank| {
        if rank == 0 {
            let worker = scene.thread("gloo");
            scene.on(worker, |scene| scene.open_range("gloo:all_reduce"));
            stay_at(scene, &["train (/job/train.py:31)"], 8 * SECOND);
        }
        scene.block_in("pthread_cond_wait");
    }));
    assert_eq!(
        finding.evidence[1],
        "For 8.000 s, rank 0 (process 100) was waiting in `gloo:all_reduce`. Your code: `train (/job/train.py:31)`."
    );
}

#[test]
fn a_rank_that_called_another_collective_is_named_with_it() {
    assert_eq!(
        hang(&mpi_job(4, 3 * SECOND, |scene| enter(scene, "MPI_Barrier"))).title,
        "A hang: the ranks began to wait in different collectives at 100.0 ms: rank 1 (process 101) in MPI_Barrier and \
         ranks 0, 2 and 3 in MPI_Allreduce"
    );
}

#[test]
fn a_rank_that_has_ended_is_named_as_the_one_that_the_others_wait_for() {
    let trace =
        mpi_job(2, 8 * SECOND, |scene| scene.builder.process_of(scene.main).end = Some(Nanos(scene.now)));
    let title =
        "A hang: rank 0 (process 100) waits in MPI_Allreduce for rank 1 (process 101), which had ended";
    assert_eq!(hang(&trace).title, title);
}

#[test]
fn a_stuck_rank_whose_recording_was_stopped_long_before_the_others_is_still_shown_where_it_is_stuck() {
    let trace = mpi_job(2, 600 * SECOND, |scene| {
        scene.block_in("sem_wait");
        scene.builder.process_of(scene.main).end = Some(Nanos(scene.now + 60 * SECOND));
    });
    assert_eq!(hang(&trace).evidence[0], "For 60.000 s, rank 1 (process 101) was waiting in sem_wait.");
}

#[test]
fn the_waits_for_a_rank_that_works_saves_or_awaits_clients_are_no_hang() {
    let reasons: [fn(&mut Scene); 4] = [
        |scene| (0..80).for_each(|_| _ = scene.host_code("evaluate", 100 * MS)),
        |scene| (0..8).for_each(|_| scene.os_call("write", "/job/model.pt", SECOND).result = 1 << 20),
        |scene| scene.block_in("epoll_wait"),
        |scene| {
            let saver = scene.thread("saver");
            scene.on(saver, |scene| (0..80).for_each(|_| _ = scene.host_code("shard", 100 * MS)));
            scene.block_in("pthread_join");
        },
    ];
    assert_eq!(reasons.map(|reason| verdict(&mpi_job(2, 8 * SECOND, reason))), ["none"; 4]);
}

#[test]
fn a_step_that_waits_for_another_ranks_checkpoint_is_no_hang_however_the_wait_shows() {
    let waits: [fn(&mut Scene); 3] = [
        |scene| {
            let worker = scene.thread("gloo");
            scene.on(worker, |scene| scene.open_range("gloo:all_reduce"));
            scene.block_in("pthread_cond_wait");
        },
        |scene| scene.block_in("pthread_cond_wait"),
        |scene| {
            scene.cuda_call("cuGraphLaunch", LAUNCH);
            synchronise_for_ever(scene);
        },
    ];
    let saves: [fn(&mut Scene); 2] = [
        |scene| (0..60).for_each(|_| scene.os_call("write", "/job/model.pt", SECOND).result = 1 << 20),
        |scene| scene.block_in("fsync"),
    ];
    let step = |scene: &mut Scene| _ = scene.host_code("step", 10 * MS);
    for wait in waits {
        let verdict_with = |save: fn(&mut Scene)| {
            verdict(&job(2, step, 60 * SECOND, |scene, rank| {
                scene.open_range("step");
                if rank == 0 { wait(scene) } else { save(scene) }
            }))
        };
        assert_eq!(saves.map(verdict_with), ["none", "unsure"]);
    }
}

#[test]
fn a_rank_that_spins_or_sleeps_while_the_others_wait_may_only_be_slow() {
    let ways: [fn(&mut Scene); 2] =
        [|scene| stay_in_state(scene, ThreadState::Running, 4 * SECOND), |scene| scene.block_in("nanosleep")];
    assert_eq!(ways.map(|way| verdict(&mpi_job(2, 4 * SECOND, way))), ["unsure"; 2]);
    let spin = |scene: &mut Scene| stay_in_state(scene, ThreadState::Running, 8 * SECOND);
    assert!(hang(&mpi_job(2, 8 * SECOND, spin)).title.starts_with("Probably a hang: rank 1 "));
}

#[test]
fn workers_that_wait_for_their_next_order_in_a_broadcast_may_be_idle() {
    let trace = job(4, mpi_step, 3600 * SECOND, |scene, rank| {
        if rank == 0 { scene.block_in("pthread_cond_wait") } else { enter(scene, "MPI_Bcast") }
    });
    assert_eq!(verdict(&trace), "unsure");
}

#[test]
fn a_ranks_workers_and_its_launcher_are_not_taken_for_missing_ranks() {
    let finding = hang(&job(2, mpi_step, 8 * SECOND, |scene, rank| {
        let (worker, launcher) =
            (scene.builder.process("worker", 300 + rank), scene.builder.process("run", 400 + rank));
        let image = scene.builder.process_of(worker);
        (image.rank, image.parent_pid) = (Some(rank), 100 + rank);
        scene.on(worker, |scene| scene.block_in("poll"));
        scene.on(launcher, |scene| scene.block_in("epoll_wait"));
        if rank == 0 { enter(scene, "MPI_Allreduce") } else { scene.block_in("sem_wait") }
    }));
    assert!(finding.title.starts_with("A hang: rank 1 (process 101) stopped"), "{}", finding.title);
}

#[test]
fn a_kernel_of_nccl_that_never_ends_waits_for_the_rank_that_made_no_call() {
    let finding = hang(&job(3, nccl_step, 8 * SECOND, |scene, rank| {
        if rank == 2 { scene.block_in("sem_wait") } else { enter_nccl(scene, 64) }
    }));
    insta::assert_snapshot!([finding.title, finding.evidence.join("\n")].join("\n"));
}

#[test]
fn ranks_that_gave_nccl_different_sizes_are_told_apart_by_the_order_of_their_calls() {
    let finding = hang(&job(3, nccl_step, 8 * SECOND, |scene, rank| {
        enter_nccl(scene, if rank == 2 { 32 } else { 64 })
    }));
    assert!(finding.title.starts_with("A hang: ranks 0-2 called different collectives"), "{}", finding.title);
    assert_eq!(
        finding.evidence[1],
        "As collective number 11 of a communicator, rank 2 (process 102) called ncclAllReduce of 32 bytes and ranks 0 and 1 \
         called ncclAllReduce of 64 bytes."
    );
}

#[test]
fn a_rank_whose_kernel_is_stuck_ahead_of_the_collective_is_named_with_that_kernel() {
    let finding = hang(&job(2, nccl_step, 8 * SECOND, |scene, rank| {
        if rank == 1 {
            launch_untimed(scene, "attention");
        }
        enter_nccl(scene, 64);
    }));
    assert!(
        finding.evidence[1].contains("The first is `attention`, which rank 1 "),
        "{:?}",
        finding.evidence
    );
}

#[test]
fn a_collective_that_a_watchdog_aborts_is_a_hang_though_its_kernel_has_a_record_and_the_rank_runs_on() {
    let trace = job(2, nccl_step, 603 * SECOND, |scene, rank| {
        if rank == 1 {
            return scene.block_in("sem_wait");
        }
        let call = scene.cuda_call("cuLaunchKernel", LAUNCH);
        let time = scene.now..scene.now + 600 * SECOND;
        scene.builder.kernel(call, ALL_REDUCE, time);
        scene.cuda_call("cuCtxSynchronize", 600 * SECOND);
        (0..5).for_each(|_| _ = scene.compute("gemm", MS));
    });
    let finding = hang(&trace);
    assert!(finding.title.contains("rank 1 (process 101) stopped"), "{}", finding.title);
    assert_eq!(finding.time_ns as i64, 600 * SECOND);
}

#[test]
fn a_job_that_is_killed_in_a_long_backward_pass_does_not_hang_in_the_collective_that_it_has_just_launched() {
    let trace = job(2, nccl_step, 8 * SECOND, |scene, _| {
        let autograd = scene.thread("autograd");
        scene.on(autograd, |scene| {
            (0..79).for_each(|_| _ = scene.compute("gemm", 100 * MS));
            launch_untimed(scene, ALL_REDUCE);
        });
        scene.block_in("pthread_cond_wait");
    });
    assert_eq!(verdict(&trace), "none");
}

#[test]
fn one_rank_alone_in_a_collective_asks_for_the_traces_of_the_others() {
    let finding = hang(&mpi_job(1, 8 * SECOND, |_| ()));
    assert!(
        finding.title.starts_with("Probably") && finding.remedy.contains("merge them all"),
        "{}",
        finding.title
    );
}

#[test]
fn without_collectives_every_rank_is_listed_with_what_to_record() {
    let step = |scene: &mut Scene| _ = scene.os_call("pthread_cond_wait", "", 10 * MS);
    let finding = hang(&job(2, step, 8 * SECOND, |scene, rank| {
        scene.builder.process_of(scene.main).name = "python3".into();
        let worker = scene.thread("idle worker");
        scene.on(worker, |scene| (0..2).for_each(|_| _ = scene.os_call("pthread_cond_wait", "", 3 * SECOND)));
        scene.block_in(["pthread_cond_wait", "sem_wait"][rank as usize]);
    }));
    insta::assert_snapshot!([finding.title, finding.evidence.join("\n")].join("\n"));
}
