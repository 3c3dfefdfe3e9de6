//! Takes out of a command line the options that cutrace does not have, so that one written for nsys still runs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail};
use clap::{Arg, Command, CommandFactory};

use super::nsys;
use super::record::RecordOptions;
use super::values::typo_of;
use super::words::{self, Word};

#[derive(Default)]
pub struct Sifted {
    pub options: Vec<OsString>,
    /// The words from the first that is no option.
    rest: Vec<Word>,
    /// One warning for each name.
    pub ignored: Vec<String>,
}

impl Sifted {
    pub fn words(&self) -> impl Iterator<Item = OsString> {
        self.options.iter().chain(self.rest.iter().map(|word| &word.text)).cloned()
    }

    fn ignore(&mut self, warning: String) {
        if !self.ignored.contains(&warning) {
            self.ignored.push(warning);
        }
    }
}

/// The command's option of this name, which is as typed, with its dashes.
fn find<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|argument| match name.strip_prefix("--") {
        Some(long) => {
            argument.get_long() == Some(long)
                || argument.get_all_aliases().is_some_and(|all| all.contains(&long))
        }
        None => argument.get_short() == name.chars().nth(1),
    })
}

/// Sifts the `words` that follow the name of `command`.
pub fn sift(command: Command, words: Vec<OsString>) -> Result<Sifted> {
    sift_words(command, words.into_iter().map(Word::typed).collect())
}

pub(super) fn sift_words(mut command: Command, words: Vec<Word>) -> Result<Sifted> {
    command.build();
    sift_nested(&command, words, false)
}

fn is_option(word: &Word) -> bool {
    word.text.len() > 1 && word.text.as_bytes().starts_with(b"-") && word.text != "--"
}

/// An option's name, and the value that is in the same word.
fn name_and_value(text: &str) -> (&str, Option<&str>) {
    match text.strip_prefix("--") {
        Some(_) => text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value))),
        None => text
            .char_indices()
            .nth(2)
            .map_or((text, None), |(at, _)| (&text[..at], Some(text[at..].trim_start_matches('=')))),
    }
}

/// The error for a word that ends the options, where no program may follow them.
fn stray(word: &Word) -> anyhow::Error {
    let text = word.text.to_string_lossy();
    word.error(if text.starts_with([' ', '\t']) {
        "a space follows a backslash, and so is a word; remove it".into()
    } else {
        format!(
            "`{text}` is neither an option nor the value of one; remove it, or quote a value that has spaces"
        )
    })
}

fn sift_nested(command: &Command, words: Vec<Word>, is_from_file: bool) -> Result<Sifted> {
    let (mut words, mut sifted, mut files) = (words.into_iter().peekable(), Sifted::default(), Vec::new());
    // Only a program ends the options. A trace's name may stand among them.
    let has_program = command.get_positionals().any(Arg::is_trailing_var_arg_set);
    let is_operand = |word: &Word| !has_program && word.text != "--" && word.place.is_none();
    while let Some(word) = words.next_if(|word| is_option(word) || is_operand(word)) {
        word.check_dashes()?;
        if !is_option(&word) {
            sifted.options.push(word.text);
            continue;
        }
        let text = word.text.to_string_lossy().into_owned();
        let (name, attached) = name_and_value(&text);
        let is_last = words.peek().is_none();
        let mut next_value = || {
            words
                .next_if(|word| attached.is_none() && !is_option(word) && word.text != "--")
                .map(|word| word.text)
        };
        match find(command, name) {
            Some(_) if name == "--command-file" && !is_from_file => {
                let path = next_value()
                    .or(attached.map(OsString::from))
                    .ok_or_else(|| word.error("put a file's path after --command-file"))?;
                files.push(sift_nested(command, words::read(path.as_ref())?, true)?);
            }
            Some(_) if name == "--command-file" => {
                return Err(word.error("a command file cannot name another; put its options in the first"));
            }
            Some(ours) => {
                let takes_next = ours.get_action().takes_values() && !ours.is_require_equals_set();
                let needs_value = ours.get_num_args().is_some_and(|count| count.min_values() > 0);
                // Otherwise its value would be a word of the command line.
                if is_from_file && is_last && needs_value && attached.is_none() {
                    return Err(word.error(format!("put a value after {name}")));
                }
                let value = takes_next.then(next_value).flatten();
                sifted.options.extend([word.text].into_iter().chain(value));
            }
            None => {
                let (long, reason) =
                    why_ignored(command, name, attached.is_some()).map_err(|problem| word.error(problem))?;
                let value = next_value().map_or(attached.unwrap_or_default().into(), |value| {
                    value.to_string_lossy().into_owned()
                });
                if !nsys::asks_for_nothing(&long, &value) {
                    sifted.ignore(format!("--{long} is ignored: {reason}"));
                }
            }
        }
    }
    sifted.rest = words.collect();
    if let Some(first) = sifted.rest.first() {
        first.check_dashes()?;
        if !has_program && first.place.is_some() {
            return Err(stray(first));
        }
    }
    // What comes later wins, and what is typed comes last.
    for file in files.into_iter().rev() {
        sifted.options.splice(..0, file.options);
        match &file.rest[..] {
            _ if sifted.rest.is_empty() => sifted.rest = file.rest,
            // Only after `--` is it plain that the file names a program, which the command line then replaces.
            [first, ..] if first.text != "--" => return Err(stray(first)),
            [dashes, program @ ..] if hides_options(command, program) => return Err(stray(dashes)),
            [_, first, ..] => sifted.ignore(format!(
                "{}the program `{}` and all after it is ignored, since the command line names another",
                first.place.as_deref().unwrap_or_default(),
                first.text.display()
            )),
            _ => {}
        }
        for warning in file.ignored {
            sifted.ignore(warning);
        }
    }
    Ok(sifted)
}

/// Whether the words after a file's `--` are options and no program: `-- kill none`, or a later line that starts with one.
fn hides_options(command: &Command, words: &[Word]) -> bool {
    let is_ours = |name: &str| find(command, name_and_value(name).0).is_some();
    let starts_a_line = |pair: &[Word]| {
        pair[0].place != pair[1].place && is_option(&pair[1]) && is_ours(&pair[1].text.to_string_lossy())
    };
    words.first().is_some_and(|first| is_option(first) || is_ours(&format!("--{}", first.text.display())))
        || words.windows(2).any(starts_a_line)
}

/// The long name of an option that the command lacks, and why it is ignored. A likely typo is an error.
fn why_ignored(command: &Command, name: &str, has_value: bool) -> Result<(String, String)> {
    let (profile, help) =
        (RecordOptions::command(), format!("`cutrace {} --help` lists the options", command.get_name()));
    let long = name
        .strip_prefix("--")
        .or(nsys::SHORT_OPTIONS.iter().find(|short| name.ends_with(short.0)).map(|short| short.1));
    if let Some(long) = long.filter(|&long| nsys::options().any(|known| known == long)) {
        return Ok((long.into(), "cutrace does not have this option of nsys".into()));
    }
    if let Some(long) = find(&profile, name).and_then(Arg::get_long) {
        return Ok((
            long.into(),
            format!(
                "it is an option of `cutrace profile` and `launch`, not of `{0}`; `cutrace {0} --help` lists its own",
                command.get_name()
            ),
        ));
    }
    let ours = command.get_arguments().filter(|argument| !argument.is_hide_set()).filter_map(Arg::get_long);
    match long.map(|long| (long, typo_of(long, ours.chain(nsys::options().map(|known| known as &str))))) {
        Some((_, Some(meant))) => bail!("there is no option {name}; did you mean --{meant}?"),
        Some((long, None)) if has_value => Ok((long.into(), format!("there is no such option; {help}"))),
        Some(_) => bail!(
            "there is no option {name}, and what follows may be its value; remove it, or write {name}=VALUE to have it ignored"
        ),
        None => bail!("there is no option {name}; {help}"),
    }
}
