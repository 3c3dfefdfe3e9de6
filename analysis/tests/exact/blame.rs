//! Which cause each moment of a GPU's idle time gets.

use cutrace_analysis::Cause::{self, *};
use cutrace_analysis::diagnosis::Diagnosis;
use cutrace_model::{Detail, Filter, FilterSpec, Nanos, Overhead, RangeSpec, ThreadState, Trace};

use crate::scene::*;

/// The causes of a gap between two kernels, but for the launch that ends it.
fn causes_of(gap: impl FnOnce(&mut Scene)) -> Vec<(Cause, i64)> {
    let mut scene = Scene::new();
    scene.compute("first", MS);
    gap(&mut scene);
    scene.compute("second", MS);
    let mut gpu = diagnose(&scene.build()).gpus.remove(0);
    assert_eq!(gpu.idle_causes.iter().map(|idle| idle.time_ns).sum::<u64>(), gpu.idle_ns);
    gpu.idle_causes.retain(|idle| idle.time_ns as i64 != LAUNCH);
    let own = |cause, nanos| if cause == Launching { nanos - LAUNCH } else { nanos };
    gpu.idle_causes.iter().map(|idle| (idle.cause, own(idle.cause, idle.time_ns as i64))).collect()
}

#[test]
fn an_os_call_is_blamed_by_its_class_and_by_what_it_was_about() {
    for (call, subject, cause) in [
        ("read", "/data/shard", File),
        ("read", "", File),
        ("fsync", "/data/log", File),
        ("fcntl", "/data/log", File),
        ("read", "/dev/ttyUSB0", File),
        ("write", "/dev/pts/0", File),
        ("read", "/dev/pts/0", Requests),
        ("accept", "", Requests),
        ("recv", "socket for clients of 0.0.0.0:80", Requests),
        ("send", "socket for clients of 0.0.0.0:80", Socket),
        ("read", "socket to 10.0.0.1:80", Socket),
        ("getaddrinfo", "example.org", Socket),
        ("read", "pipe:[7]", Wait),
        ("recv", "socket:[7]", Wait),
        ("read", "anon_inode:[eventfd]", Wait),
        ("read", "/dev/ptmx", Wait),
        ("pthread_cond_wait", "", Wait),
        ("waitpid", "", Wait),
        ("futex", "", Wait),
        ("pthread_cond_timedwait", "the GIL", Gil),
        ("pthread_mutex_lock", "", Lock),
        ("flock", "/data/lock", Lock),
        ("nanosleep", "", Sleep),
        ("read", "anon_inode:[timerfd]", Sleep),
        ("mmap", "/data/shard", OtherOsCall),
        ("ioctl", "/dev/nvidia0", OtherOsCall),
        ("sem_post", "", OtherOsCall),
        ("epoll_ctl", "", OtherOsCall),
    ] {
        let causes = causes_of(|scene| {
            scene.os_call(call, subject, 5 * MS);
        });
        assert_eq!(causes, [(cause, 5 * MS)], "{call} on {subject}");
    }
}

#[test]
fn a_cuda_or_library_call_is_blamed_by_its_class() {
    for (call, cause) in [
        ("cuEventSynchronize", Synchronisation),
        ("cudaMemcpy_v3020", Synchronisation),
        ("cuStreamQuery", Synchronisation),
        ("cudaMemcpyAsync_ptsz_v7000", Launching),
        ("cuEventRecord", Launching),
        ("cudaMalloc_v3020", Allocation),
        ("cuMemUnmap", Allocation),
        ("cuModuleLoadData", OtherCudaCall),
        ("cuGraphAddMemcpyNode", OtherCudaCall),
        ("cuGraphExecMemcpyNodeSetParams", OtherCudaCall),
        ("cuGraphAddMemFreeNode", OtherCudaCall),
    ] {
        let causes = causes_of(|scene| {
            scene.cuda_call(call, 5 * MS);
        });
        assert_eq!(causes, [(cause, 5 * MS)], "{call}");
    }
    for (call, cause) in [("cublasGemmEx", Launching), ("ncclAllReduce", Launching), ("MPI_Wait", Library)] {
        let causes = causes_of(|scene| {
            let time = scene.pass(5 * MS);
            scene.builder.library_call(scene.main, call, 0, time);
        });
        assert_eq!(causes, [(cause, 5 * MS)], "{call}");
    }
}

#[test]
fn a_gap_is_split_among_calls_the_innermost_range_and_unnamed_code() {
    let causes = causes_of(|scene| {
        scene.range("load", |scene| {
            scene.host_code("decode", 8 * MS);
            scene.os_call("usleep", "", 4 * MS);
            scene.pass(2 * MS);
        });
        scene.pass(MS);
    });
    assert_eq!(causes, [(HostCode, 8 * MS), (Sleep, 4 * MS), (HostCode, 2 * MS), (Unknown, MS)]);
}

#[test]
fn an_os_call_inside_a_cuda_call_is_part_of_that() {
    let causes = causes_of(|scene| {
        scene.builder.os_call(scene.main, "ioctl", "", scene.now..scene.now + 5 * MS);
        scene.cuda_call("cuMemAlloc_v2", 5 * MS);
    });
    assert_eq!(causes, [(Allocation, 5 * MS)]);
}

#[test]
fn the_tracers_overhead_is_taken_out_of_whatever_it_interrupts() {
    let causes = causes_of(|scene| {
        scene.builder.event(
            scene.main,
            scene.now + MS..scene.now + 3 * MS,
            Detail::Overhead(Overhead::RingFull),
        );
        scene.os_call("read", "/data/shard", 5 * MS);
    });
    assert_eq!(causes, [(File, 3 * MS), (Tracer, 2 * MS)]);
}

#[test]
fn host_code_in_a_gap_of_up_to_100_us_is_the_cost_of_launching() {
    let gap = |nanos| {
        causes_of(|scene| {
            scene.host_code("prepare", nanos);
        })
    };
    assert_eq!([gap(90 * US), gap(90 * US + 1)], [[(Launching, 90 * US)], [(HostCode, 90 * US + 1)]]);
}

#[test]
fn time_off_the_cpu_has_its_own_cause_unless_a_call_explains_it() {
    let paused = |state, nanos, call: Option<&str>| {
        causes_of(|scene| {
            scene.builder.event(
                scene.main,
                scene.now..scene.now + nanos,
                Detail::Scheduled { state, cpu: 0 },
            );
            scene.range("load", |scene| match call {
                Some(call) => {
                    scene.os_call(call, "", 5 * MS);
                }
                None => scene.now += 5 * MS,
            });
        })
    };
    assert_eq!(paused(ThreadState::Preempted, 2 * MS, None), [(HostCode, 3 * MS), (Preempted, 2 * MS)]);
    assert_eq!(paused(ThreadState::Blocked, 2 * MS, None), [(HostCode, 3 * MS), (Blocked, 2 * MS)]);
    assert_eq!(paused(ThreadState::Preempted, 2 * MS, Some("read")), [(File, 3 * MS), (Preempted, 2 * MS)]);
    assert_eq!(paused(ThreadState::Blocked, 2 * MS, Some("read")), [(File, 5 * MS)]);
    assert_eq!(paused(ThreadState::Preempted, 2 * MS, Some("usleep")), [(Sleep, 5 * MS)]);
    assert_eq!(paused(ThreadState::Preempted, 99 * US, None), [(HostCode, 5 * MS)]);
}

#[test]
fn a_poll_that_times_out_is_a_sleep_unless_the_thread_polls_on_until_it_is_answered() {
    let polls = |pause| {
        causes_of(|scene| {
            scene.os_call("poll", "", 5 * MS).result = 0;
            scene.host_code("check", pause);
            scene.os_call("poll", "", 3 * MS).result = 1;
        })
    };
    assert_eq!(polls(MS), [(Wait, 8 * MS), (HostCode, MS)]);
    assert_eq!(polls(2 * MS), [(Sleep, 5 * MS), (Wait, 3 * MS), (HostCode, 2 * MS)]);
    // Nsight Systems stores 0 as the result of every call.
    assert_eq!(causes_of(|scene| scene.os_call("poll", "", 5 * MS).result = 0), [(Wait, 5 * MS)]);
}

#[test]
fn a_futex_call_that_wakes_others_is_no_wait() {
    assert_eq!(causes_of(|scene| scene.os_call("futex", "", 5 * MS).result = 2), [(OtherOsCall, 5 * MS)]);
}

#[test]
fn a_rank_that_accepts_a_peer_is_not_waiting_for_requests() {
    let causes = causes_of(|scene| {
        scene.builder.process_of(scene.main).rank = Some(0);
        scene.os_call("accept", "", 5 * MS);
    });
    assert_eq!(causes, [(Socket, 5 * MS)]);
}

#[test]
fn an_event_loop_that_is_answered_from_outside_was_waiting_for_requests() {
    assert_eq!(causes_of(|scene| scene.os_call("epoll_wait", "", 5 * MS).result = 1), [(Requests, 5 * MS)]);
}

#[test]
fn time_before_a_thread_started_is_charged_to_the_thread_that_created_it() {
    let causes = causes_of(|scene| {
        scene.os_call("accept", "", 5 * MS);
        scene.os_call("pthread_create", "", 0);
        scene.main = scene.thread("handler");
        scene.now += 1;
        scene.host_code("parse", 2 * MS);
    });
    assert_eq!(causes, [(Requests, 5 * MS), (HostCode, 2 * MS), (Unknown, 1)]);
}

fn two_kernels(change: impl FnOnce(&mut cutrace_model::GpuWork)) -> Diagnosis {
    let mut scene = Scene::new();
    scene.compute("first", MS).error_bound = Some(MS as u64);
    scene.os_call("usleep", "", 3 * MS - LAUNCH);
    change(scene.compute("second", MS));
    diagnose(&scene.build())
}

#[test]
fn a_gap_within_the_error_of_its_two_ends_gets_a_note_and_no_finding() {
    let within = two_kernels(|work| work.error_bound = Some(2 * MS as u64));
    assert_eq!((idle(&within, WithinError), within.findings.len()), (3 * MS, 0));
    assert!(within.notes[0].starts_with("3.0 ms (60.0%) is in gaps that are no longer than the error"));
    assert_eq!(idle(&two_kernels(|work| work.error_bound = Some(2 * MS as u64 - 1)), Sleep), 3 * MS - LAUNCH);
}

#[test]
fn nothing_is_blamed_for_a_gap_before_work_whose_launch_is_missing() {
    let diagnosis = two_kernels(|work| work.launch = None);
    assert_eq!((idle(&diagnosis, Unknown), diagnosis.findings.len()), (3 * MS, 0));
    assert!(diagnosis.notes[0].starts_with("3.0 ms (60.0%) of idle time has no known cause"));
}

fn with_slow_ends() -> Scene {
    let mut scene = Scene::new();
    scene.os_call("read", "/data/weights", 500 * MS);
    scene.steps(STEPS, |scene, _| {
        scene.compute("multiply", 10 * MS);
    });
    scene.os_call("write", "/data/checkpoint", 300 * MS);
    scene
}

#[test]
fn start_up_and_shutdown_are_set_apart_unless_the_capture_cut_them_off() {
    let whole = diagnose(&with_slow_ends().build());
    assert_eq!([StartUp, Shutdown, File].map(|cause| idle(&whole, cause)), [500 * MS + LAUNCH, 300 * MS, 0]);
    assert!(whole.findings.is_empty());

    let mut scene = with_slow_ends();
    scene.builder.metadata.window.opened_by = Some("a signal".into());
    scene.builder.metadata.window.closed = Some((Nanos(scene.now), "a signal".into()));
    let window = diagnose(&scene.build());
    assert_eq!([StartUp, Shutdown, File].map(|cause| idle(&window, cause)), [0, 0, 800 * MS]);
}

#[test]
fn overlapping_work_counts_as_computing_before_communication_before_copying() {
    let mut scene = Scene::new();
    let call = scene.cuda_call("cuLaunchKernel", LAUNCH);
    scene.builder.kernel(call, "multiply", MS..4 * MS);
    scene.builder.kernel(call, ALL_REDUCE, 2 * MS..9 * MS).stream = 8;
    let kinds = [cutrace_model::MemoryKind::Device; 2];
    scene.builder.copy(call, kinds, 1, 3 * MS..16 * MS).stream = 9;
    let gpu = &diagnose(&scene.build()).gpus[0];
    let parts = [gpu.compute_ns, gpu.communication_ns, gpu.copies_ns, gpu.idle_ns, gpu.wall_ns];
    assert_eq!(parts.map(|nanos| nanos as i64), [3 * MS, 5 * MS, 7 * MS, MS, 16 * MS]);
}

fn in_step(trace: &Trace, index: usize) -> Diagnosis {
    let spec = FilterSpec {
        range: Some(RangeSpec { text: "step".into(), index: Some(index) }),
        ..Default::default()
    };
    Diagnosis::of_trace(trace, Some(&Filter::new(trace, &spec).unwrap()), u64::MAX, &Default::default())
}

#[test]
fn a_filtered_range_is_analysed_alone_to_the_end_of_the_work_that_it_launched() {
    let one = in_step(
        &Scene::stalled(|scene| {
            scene.os_call("usleep", "", 15 * MS);
        }),
        5,
    );
    assert_eq!([Sleep, StartUp].map(|cause| idle(&one, cause)), [15 * MS, 0]);

    let mut scene = Scene::new();
    scene.steps(3, |scene, number| {
        scene.pass(LAUNCH);
        let call = scene.cuda_call("cuLaunchKernel", LAUNCH);
        scene.builder.kernel(call, "multiply", (number + 1) * MS..(number + 2) * MS);
    });
    let queued = in_step(&scene.build(), 1);
    assert_eq!((queued.start_ns, queued.end_ns), (2 * LAUNCH, 3 * MS));
}
