//! Options that come as text: in a command file, or in CUTRACE_OPTIONS.

use crate::support::live::puppet;
use crate::support::*;

#[test]
fn a_command_file_works_however_it_was_saved_and_the_command_line_overrides_it() {
    let text = "# For the nightly run\n-o 'café run' \\\n  -t osrt\n\n--sample=none\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in
        [text.into(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        let sandbox = Sandbox::new();
        std::fs::write::<_, Vec<u8>>(sandbox.path("options"), bytes).unwrap();
        let run = sandbox.record(Way::Profile, "-t nvtx --command-file=options", &puppet("ranges step 2"));
        run.sandbox.recorded("café run").assert_counts("nvtx_sum", &[(":step", 2)]);
    }
}

/// The second line of a file, and what is said about it.
const MISTAKES: [(&str, &str); 11] = [
    ("-o my run", "`run` is neither an option nor the value of one"),
    ("-o run \\ ", "a space follows a backslash"),
    ("-- -o run", "`--` is neither an option"),
    ("–kill none", "`–kill` has a typographic dash"),
    ("-—kill none", "`-—kill` has a typographic dash"),
    ("--stop‑on‑range‑end=false", "`--stop‑on‑range‑end=false` has a typographic dash"),
    ("-o “my run”", "`“my` has a curly quote"),
    ("--output=‘run’", "`--output=‘run’` has a curly quote"),
    ("-o run\u{a0}--kill\u{a0}none", "`run\u{a0}--kill\u{a0}none` has a no-break or invisible space"),
    ("-o Bob's", "missing closing quote in `-o Bob's`"),
    ("--kil none", "there is no option --kil; did you mean --kill?"),
];

fn with_file(text: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("options"), text).unwrap();
    sandbox
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, command: &[&str], wanted: &str) {
    let ran = sandbox.cutrace(command);
    assert_contains(&ran.stderr, wanted);
    assert_eq!((ran.status.code(), sandbox.files()), (Some(2), vec!["options".to_owned()]));
}

#[test]
fn a_mistake_in_a_command_file_is_named_with_its_line_and_nothing_runs() {
    for (line, said) in MISTAKES {
        let sandbox = with_file(format!("-t nvtx \\\n{line}\n--kill none\n"));
        let command = ["profile", "--command-file", "options", "touch", "ran"];
        assert_refused(&sandbox, &command, &format!("cutrace: options, line 2: {said}"));
    }
    let command = ["launch", "--command-file=options", "touch", "ran"];
    for text in ["-t nvtx\n-- kill none", "-t nvtx\n-o z -- foo\n--kill none"] {
        assert_refused(&with_file(text), &command, "options, line 2: `--` is neither an option");
    }
    assert_refused(&with_file("-t nvtx\n\n-o\n"), &command, "options, line 3: put a value after -o");
    assert_refused(&with_file(b"-e 'A=1\n2'\n-o caf\xe9\n"), &command, "line 3: `caf\u{fffd}` is not UTF-8");
    assert_refused(
        &with_file("-o my run"),
        &["collect", "--command-file=options"],
        "line 1: `run` is neither",
    );
    assert_refused(&with_file(""), &["profile", "–o", "run", "touch", "ran"], "`–o` has a typographic dash");
}

#[test]
fn under_a_bare_preload_a_mistake_is_a_warning_and_the_program_runs() {
    for (line, said) in MISTAKES {
        let text = format!("-t nvtx\n{line}\n--kill none\n");
        for (options, place) in [(&*text, ""), ("--command-file options", "options, ")] {
            let sandbox = with_file(&text);
            let ran = run(sandbox.traced(Way::Preload, options, &["sh", "-c", "echo ran; exit 3"]));
            assert_contains(&ran.stderr, &format!("cutrace: CUTRACE_OPTIONS: {place}line 2: {said}"));
            assert_eq!((ran.status.code(), &*ran.stdout, ran.stderr.lines().count()), (Some(3), "ran\n", 1));
        }
    }
}

#[test]
fn typographic_characters_are_kept_inside_a_word_or_straight_quotes_and_skipped_in_a_comment() {
    let sandbox =
        with_file("# “Nightly” – by Bob\u{a0}B.\n-e A=Bob’s–run -e 'B=“x”\u{a0}y' -e C=one\\\nword\n");
    let ran = sandbox.cutrace(&["profile", "--command-file=options", "printenv", "A", "B", "C"]);
    assert_eq!(ran.succeeded().stdout, "Bob’s–run\n“x”\u{a0}y\noneword\n");
}

#[test]
fn several_command_files_add_up_and_one_may_name_the_program() {
    let sandbox = with_file("-e A=1 -e B=1");
    std::fs::write(sandbox.path("more"), "-e B=2\n-- printenv A B").unwrap();
    let files = ["profile", "--command-file=options", "--command-file=more"];
    assert_eq!(sandbox.cutrace(&files).succeeded().stdout, "1\n2\n");
    let replaced = sandbox.cutrace(&[&files[..], &["printenv", "B"]].concat()).succeeded();
    assert_eq!(replaced.stdout, "2\n");
    assert_contains(&replaced.stderr, "more, line 2: the program `printenv` and all after it is ignored");
}
