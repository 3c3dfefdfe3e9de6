//! Bad input gets one line that names the cause and the remedy, and destroys nothing.

use std::fs;

use crate::support::*;

#[track_caller]
fn assert_one_line(ran: &Ran, status: i32, parts: &[&str]) {
    assert_eq!((ran.status.code(), ran.stderr.lines().count()), (Some(status), 1), "{ran:#?}");
    assert!(ran.stderr.starts_with("cutrace: "));
    parts.iter().for_each(|part| assert_contains(&ran.stderr, part));
}

#[test]
fn a_program_that_cannot_run_leaves_the_old_trace_and_no_new_one() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("old.cutrace"), "precious").unwrap();
    fs::write(sandbox.path("plain"), "").unwrap();
    sandbox.write_program("windows", "#!/bin/sh\r\n");
    let cases = [
        ("nothing-by-this-name", 127, "not on PATH; check the name"),
        ("./nothing", 127, "no such file; check the path"),
        ("windows", 127, "type ./windows"),
        ("./windows", 126, "line endings"),
        ("./plain", 126, "chmod +x"),
        ("/", 126, "it is a directory"),
    ];
    for (program, status, remedy) in cases {
        assert_one_line(
            &sandbox.cutrace(&["profile", "-o", "old", "-f", "true", program]),
            status,
            &[program, remedy],
        );
        assert_one_line(&sandbox.cutrace(&["profile", program]), status, &[program, remedy]);
    }
    assert_eq!(sandbox.files(), ["old.cutrace", "plain", "windows"]);
    assert_eq!(fs::read(sandbox.path("old.cutrace")).unwrap(), b"precious");
}

#[test]
fn an_output_that_cannot_be_written_stops_profile_before_the_launch() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("folder.cutrace")).unwrap();
    for (output, cause) in [
        ("missing/run", "create its directory"),
        ("/dev/null/run", "Not a directory"),
        ("folder", "not a regular file"),
    ] {
        let ran = sandbox.cutrace(&["profile", "-f", "true", "-o", output, "echo", "launched"]);
        assert_one_line(&ran, 1, &[&format!("cannot write {output}.cutrace"), cause, "-o"]);
        assert_eq!(ran.stdout, "");
    }
    let no_room = run(sandbox.command(&["sh", "-c", "ulimit -f 0; exec $0 profile echo launched", CUTRACE]));
    assert_one_line(&no_room, 1, &["cannot write report1.cutrace: File too large"]);
    assert_eq!(sandbox.files(), ["folder.cutrace"]);
}

#[test]
fn a_preload_that_cannot_record_says_so_once_and_the_program_still_runs() {
    let alone = Sandbox::new();
    fs::copy(&*LIBRARY, alone.path("libtrace.so")).unwrap();
    let cases = [
        ("LD_PRELOAD", alone.path("libtrace.so").to_str().unwrap().to_owned(), "found no collector"),
        (
            "CUTRACE_COLLECTOR",
            "/no/cutrace".into(),
            "CUTRACE_COLLECTOR is /no/cutrace, which is not a program",
        ),
        ("CUTRACE_COLLECTOR", "/bin/true".into(), "/bin/true did not start as a collector"),
        ("CUTRACE_OPTIONS", "-o missing/run".into(), "cannot write missing/run.cutrace"),
        ("CUTRACE_OPTIONS", "--nonsense".into(), "CUTRACE_OPTIONS: there is no option --nonsense"),
        (
            "CUTRACE_OPTIONS",
            "-t cuda,nvxt".into(),
            "there is no source `nvxt` for --trace; did you mean nvtx?",
        ),
        ("CUTRACE_OPTIONS", "-o 'open".into(), "missing closing quote"),
    ];
    for (variable, value, cause) in cases {
        let sandbox = Sandbox::new().with("PATH", "/nowhere");
        let mut command = sandbox.traced(Way::Preload, "", &["/bin/sh", "-c", "/bin/echo ran; exit 3"]);
        command.env(variable, value);
        let ran = run(command);
        assert_one_line(&ran, 3, &[cause, "The program runs untraced."]);
        assert_eq!((ran.stdout.as_str(), sandbox.files()), ("ran\n", vec![]));
    }
}

#[test]
fn a_library_from_another_build_is_refused_by_name() {
    assert_contains(&Sandbox::new().cutrace(&["collect", "--handshake=1:1"]).stdout, "different builds");
}

#[test]
fn a_file_that_is_no_trace_is_refused_by_every_reader() {
    let sandbox = Sandbox::new();
    let files: [(&str, &[u8], &str); 4] = [
        ("empty", b"", "is empty"),
        (
            "text",
            b"some notes that are long enough to have a header\n",
            "is not a cutrace trace; `cutrace profile",
        ),
        ("database", b"SQLite format 3\0....", "as SQLite: file is not a database"),
        (
            "future",
            b"\x89CUTRACE\x63\0\0\0\0\0\0\0",
            "format version 99, and this cutrace reads up to 1; install a newer",
        ),
    ];
    files.iter().for_each(|(name, bytes, _)| fs::write(sandbox.path(name), bytes).unwrap());
    let cases = files.map(|(name, _, cause)| (name, cause));
    for (name, cause) in cases.into_iter().chain([
        ("absent", "No such file or directory; check the path"),
        ("/dev/null", "not a regular file"),
        (".", "a directory with no trace"),
    ]) {
        for command in ["info", "stats", "export"] {
            assert_one_line(&sandbox.cutrace(&[command, name]), 1, &[name, cause]);
        }
    }
    assert_eq!(sandbox.files().len(), files.len());
}

#[test]
fn an_export_replaces_nothing_unless_forced_and_never_its_own_input() {
    let run = Sandbox::new().record(Way::Profile, "", &["true"]);
    let export = |options: &[&str]| {
        run.sandbox.cutrace(&[&["export", "-t", "sqlite"], options, &["report1.cutrace"]].concat())
    };
    fs::write(run.sandbox.path("out"), "precious").unwrap();
    assert_one_line(&export(&["-o", "out"]), 1, &["out exists; pass `-f true`"]);
    assert_eq!(fs::read(run.sandbox.path("out")).unwrap(), b"precious");
    assert_one_line(&export(&["-f", "true", "-o", "./report1.cutrace"]), 1, &["is the trace itself"]);
    assert_one_line(
        &export(&["-o", "missing/out"]),
        1,
        &["cannot write missing/out: No such file or directory; choose"],
    );
    assert_one_line(&export(&["-f", "true", "-o", "out"]), 0, &["wrote out"]);
    assert!(fs::read(run.sandbox.path("out")).unwrap().starts_with(b"SQLite format 3"));
    assert_eq!(run.sandbox.files(), ["out", "report1.cutrace"]);
}

#[test]
fn slips_of_typing_get_one_line_with_the_remedy() {
    let sandbox = Sandbox::new();
    sandbox.cutrace(&["profile", "-o", "run", "true"]).succeeded();
    let slips: [(&[&str], &str); 3] = [
        (&["stats", "run"], "type run.cutrace"),
        (&["profile", "--stats", "./app", "argument"], "put true or false after the option"),
        (&["profile", "-o", "/dev/null", "true"], "a trace needs a regular file"),
    ];
    for (arguments, remedy) in slips {
        let ran = sandbox.cutrace(arguments);
        assert_contains(&ran.stderr, remedy);
        assert!(!ran.status.success() && ran.stderr.lines().count() == 1, "{ran:?}");
    }
}
