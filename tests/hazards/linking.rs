use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;

fn link(digit: u32) -> String {
    Guest::new("hazards/link.c")
        .flags(&[&format!("-DDIGIT={digit}")])
        .library(&format!("liblink{digit}.so"))
        .build()
}

fn chain() -> String {
    Guest::new("hazards/chain.c").linked_to(&link(1)).linked_to(&link(2)).linked_to(&link(3)).build()
}

#[test]
fn libraries_that_chain_a_symbol_still_reach_each_other() {
    let run = Sandbox::new().record_unchanged(Way::Profile, "--osrt-threshold=0", &[chain()]);
    assert_eq!(run.counts("osrt_sum")["fdatasync"], 4000);
}

#[test]
fn nvtx_in_two_local_plugins_is_recorded() {
    Sandbox::new()
        .record_unchanged(Way::Profile, "", &[chain(), link(4), link(5)])
        .assert_counts("nvtx_sum", &[(":plugin", 9)]);
}

/// Each program, with the reason that it cannot be traced.
fn untraceable_programs(sandbox: &Sandbox) -> Vec<(String, &'static str)> {
    let source = repository("tests/guests/static.c");
    run(sandbox.command(&["musl-gcc", "-o", "musl", source.to_str().unwrap()])).succeeded();
    sandbox.write_program("script", format!("#!{} -x\n", sandbox.path("musl").display()));
    sandbox.write_program("outer", format!("#!{}\n", sandbox.path("script").display()));
    let mut foreign = fs::read("/bin/true").unwrap();
    foreign[18] = 21;
    sandbox.write_program("foreign", foreign);
    let mut programs = vec![
        (Guest::new("static.c").flags(&["-static"]).build(), "it is statically linked"),
        (Guest::new("static.c").flags(&["-static-pie"]).build(), "it is statically linked"),
        ("./musl".into(), "it uses musl"),
        ("./script".into(), "/musl uses musl"),
        ("./outer".into(), "/musl uses musl"),
        ("./foreign".into(), "it is built for PowerPc64"),
    ];
    if cfg!(target_arch = "x86_64") {
        programs.push((
            Guest::new("hazards/tiny.c")
                .flags(&["-m32", "-nostdlib", "-static", "-Wl,--unresolved-symbols=ignore-all"])
                .build(),
            "it is a 32-bit program",
        ));
    }
    programs
}

#[test]
fn a_program_that_cannot_be_traced_runs_as_it_would_and_the_trace_says_exactly_why() {
    skip_without!(Musl);
    let sandbox = Sandbox::new();
    for (program, reason) in untraceable_programs(&sandbox) {
        // The shell's own exec and a search of PATH by libc are different ways in.
        for command in
            [vec![program.as_str()], vec!["sh", "-c", "$0; echo $?", &program], vec!["env", &program]]
        {
            let Ok(untraced) = sandbox.command(&command).output() else { continue };
            let traced = run(sandbox.traced(Way::Profile, "-t nvtx -o run -f true", &command));
            assert_eq!(
                (traced.status.code(), traced.stdout.as_bytes()),
                (untraced.status.code(), &untraced.stdout[..]),
                "{command:?} {traced:?}"
            );
            if program != "./foreign" || command.len() == 1 {
                assert_contains(&traced.stderr, reason);
            }
        }
    }
}

#[test]
fn a_setuid_program_is_named_as_such() {
    skip_without!(Setuid);
    let sandbox = Sandbox::new();
    sandbox.copy_program("/bin/true", "su");
    // Root makes one that belongs to nobody, and anyone else uses the system's.
    let is_root = std::os::unix::fs::chown(sandbox.path("su"), Some(65534), None).is_ok();
    fs::set_permissions(sandbox.path("su"), fs::Permissions::from_mode(0o4755)).unwrap();
    let run = sandbox.record(Way::Profile, "", &[if is_root { "./su" } else { "su" }, "--version"]);
    assert_contains(&run.diagnostic("untraced-process"), "it is setuid");
}
