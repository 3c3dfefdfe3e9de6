//! Shortens names that stand together, so that none reads like another.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};

use super::shorten::{clip, outline, plain_words, shorten, width_of};

/// How often names that still read alike get one more of their differences. Those left are numbered.
const MOST_ROUNDS: usize = 6;
const MOST_RARE_WORDS: usize = 4;
/// These say nothing of what a kernel does, however few of its family have them.
const FILLERS: [&str; 4] = ["cuda", "impl", "kernel", "lambda"];

/// The short form of each name, in order, at most `width` columns wide. Equal names get equal forms. Distinct names
/// get distinct ones, if the width has room for a number.
///
/// Each form has the start of its name, and the words that set it apart from those that it resembles.
pub fn shorten_apart<S: AsRef<str>>(names: &[S], width: usize) -> Vec<String> {
    if names.iter().all(|name| width_of(name.as_ref()) <= width) {
        return names.iter().map(|name| name.as_ref().into()).collect();
    }
    let (mut places, mut entries) = (HashMap::<&str, usize>::new(), Vec::new());
    for name in names.iter().map(S::as_ref) {
        places.entry(name).or_insert_with(|| {
            entries.push(Entry::new(name, width));
            entries.len() - 1
        });
    }
    for family in alike(&entries, |entry| &entry.outline) {
        for (&index, kept) in family.iter().zip(rare_words(&entries, &family)) {
            entries[index].kept.extend(kept);
            entries[index].cut(width);
        }
    }
    for _ in 0..MOST_ROUNDS {
        for group in alike(&entries, |entry| &entry.short) {
            keep_first_difference(&mut entries, &group, width);
        }
    }
    number_the_rest(&mut entries, width);
    names.iter().map(|name| entries[places[name.as_ref()]].short.clone()).collect()
}

struct Entry<'a> {
    name: &'a str,
    fits: bool,
    /// The least that `shorten` would keep. Names that share it are a family, such as the instances of a template.
    outline: String,
    /// What the short form is cut from: the name, or its plain words.
    text: String,
    /// The parts of `text` to keep, the most needed first.
    kept: Vec<Range<usize>>,
    short: String,
}

impl<'a> Entry<'a> {
    fn new(name: &'a str, width: usize) -> Self {
        let mut entry = Self {
            name,
            fits: width_of(name) <= width,
            outline: outline(name, width),
            text: plain_words(name),
            kept: Vec::new(),
            short: shorten(name, width),
        };
        // A line of Python says most at the end of its path, which has the file and the number.
        let file = entry.text.rfind('/').filter(|&at| entry.text[at..].contains(".py"));
        entry.kept.extend(file.map(|at| at..entry.text.len()));
        // Many kernels are only a wrapper, such as `Kernel2<…>`, whose first arguments say what it runs.
        if entry.short.contains("<…>") || !entry.kept.is_empty() {
            entry.cut(width);
        }
        entry
    }

    /// Makes the short form anew. The start of the text has at least a quarter of the width.
    fn cut(&mut self, width: usize) {
        if self.fits {
            return;
        }
        let mut parts: Vec<Range<usize>> = Vec::new();
        for part in &self.kept {
            let mut more = [&parts[..], std::slice::from_ref(part)].concat();
            more.sort_by_key(|part| part.start);
            if width_of(&joined(&self.text, &more)) < width - width / 4 {
                parts = more;
            }
        }
        // The start takes all the room that is left, and may so reach some of the parts.
        let with_start_over = |reached: usize| {
            let rest = joined(&self.text, &parts[reached..]);
            let before = &self.text[..parts.get(reached).map_or(self.text.len(), |part| part.start)];
            let room = width.saturating_sub(width_of(&rest));
            let start = if width_of(before) <= room { before.into() } else { clip(before, room) };
            let needed = parts[..reached].iter().map(|part| part.end).max().unwrap_or(0);
            start.starts_with(&self.text[..needed]).then(|| start + &rest)
        };
        self.short = (0..=parts.len()).rev().find_map(with_start_over).unwrap_or_default();
    }
}

/// The sorted parts of a text, with an ellipsis for what lies between them and after the last.
fn joined(text: &str, parts: &[Range<usize>]) -> String {
    let Some(first) = parts.first() else { return String::new() };
    let (mut joined, mut end) = (String::new(), first.start);
    for part in parts.iter().chain([&(text.len()..text.len())]) {
        if part.start > end {
            joined += if part.start - end <= 2 { &text[end..part.start] } else { "…" };
        }
        joined += &text[part.start.max(end)..part.end.max(end)];
        end = end.max(part.end);
    }
    joined
}

/// Each group of two or more entries with the same key, in the order of the names.
fn alike<'e, 'a>(entries: &'e [Entry<'a>], key: impl Fn(&'e Entry<'a>) -> &'e String) -> Vec<Vec<usize>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
    for (index, entry) in entries.iter().enumerate() {
        let place = *places.entry(key(entry)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(index);
    }
    groups.retain(|group| group.len() > 1);
    groups
}

/// Where each word of a text first stands. A number alone says too little to count as a word.
fn words(text: &str) -> HashMap<&str, usize> {
    let (mut words, mut at) = (HashMap::new(), 0);
    for piece in text.split_inclusive(|letter: char| !letter.is_alphanumeric()) {
        let word = piece.trim_end_matches(|letter: char| !letter.is_alphanumeric());
        if word.starts_with(char::is_alphabetic) && !FILLERS.contains(&word) {
            words.entry(word).or_insert(at);
        }
        at += piece.len();
    }
    words
}

/// The words that at most half of a family has are those that say what each member does.
fn rare_words(entries: &[Entry], family: &[usize]) -> Vec<Vec<Range<usize>>> {
    let all: Vec<_> = family.iter().map(|&index| words(&entries[index].text)).collect();
    let mut counts = HashMap::<&str, usize>::new();
    for word in all.iter().flat_map(HashMap::keys) {
        *counts.entry(word).or_default() += 1;
    }
    let rarest = |words: &HashMap<&str, usize>| {
        let mut rare: Vec<_> = words.iter().map(|(word, &at)| (counts[word], at, word.len())).collect();
        rare.retain(|&(count, ..)| 2 * count <= family.len());
        rare.sort_unstable();
        rare.iter().take(MOST_RARE_WORDS).map(|&(_, at, length)| at..at + length).collect()
    };
    all.iter().map(rarest).collect()
}

fn keep_first_difference(entries: &mut [Entry], group: &[usize], width: usize) {
    // Such names differ only in what their plain words leave out: a namespace, or a parameter.
    if group.iter().all(|&index| entries[index].text == entries[group[0]].text) {
        for &index in group {
            (entries[index].text, entries[index].kept) = (entries[index].name.into(), Vec::new());
        }
    }
    let first = &entries[group[0]].text;
    let shared = |&index: &usize| {
        first.bytes().zip(entries[index].text.bytes()).take_while(|(one, other)| one == other).count()
    };
    let at = first.floor_char_boundary(group.iter().map(shared).min().unwrap_or(0));
    for &index in group {
        let entry = &mut entries[index];
        entry.kept.insert(0, word_around(&entry.text, at, width));
        entry.cut(width);
    }
}

/// The word at a place, or as much of it as suits the width. A number keeps the sign before it, as in `<4` or `#2`.
fn word_around(text: &str, at: usize, width: usize) -> Range<usize> {
    let reach = |letters: &mut dyn Iterator<Item = char>| -> usize {
        letters.take_while(|letter| letter.is_alphanumeric()).take(width / 4).map(char::len_utf8).sum()
    };
    let start = at - reach(&mut text[..at].chars().rev());
    let after = text.ceil_char_boundary((at + 1).min(text.len()));
    let has_sign =
        text[start..].starts_with(char::is_numeric) && text[..start].ends_with(['<', '#', '-', '.']);
    start - usize::from(has_sign)..after + reach(&mut text[after..].chars())
}

fn number_the_rest(entries: &mut [Entry], width: usize) {
    let mut taken: HashSet<String> = entries.iter().map(|entry| entry.short.clone()).collect();
    let mut suffixes = (1..).map(|number| format!(" ({number})")).take_while(|suffix| suffix.len() < width);
    for index in alike(entries, |entry| &entry.short).concat() {
        let entry = &mut entries[index];
        if entry.fits {
            continue;
        }
        let start = entry.short.trim_end_matches('…');
        let mut forms = suffixes.by_ref().map(|suffix| clip(start, width - suffix.len()) + &suffix);
        if let Some(form) = forms.find(|form| taken.insert(form.clone())) {
            entry.short = form;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_apart(names: &[String], width: usize) {
        let short = shorten_apart(names, width);
        assert_eq!(HashSet::<&String>::from_iter(&short).len(), names.len(), "{width}: {short:#?}");
        assert!(short.iter().all(|short| width_of(short) <= width), "{width}: {short:#?}");
    }

    fn elementwise(size: u32, functor: &str) -> String {
        format!(
            "void at::native::vectorized_elementwise_kernel<(int){size}, at::native::{functor}, std::array<char *, (unsigned long)2>>(int, T2, T3)"
        )
    }

    #[test]
    fn instances_of_a_template_keep_what_each_does() {
        let lambda = "(at::TensorIteratorBase &)::[lambda() (instance 2)]::operator ()() const::[lambda(float) (instance 1)]";
        let names = [
            elementwise(4, "BinaryFunctor<float, float, float, at::native::MulFunctor<float>>"),
            elementwise(4, "BinaryFunctor<float, float, float, at::native::DivFunctor<float>>"),
            elementwise(4, &format!("tanh_kernel_cuda{lambda}")),
            elementwise(4, "FillFunctor<float>"),
            elementwise(2, "FillFunctor<float>"),
        ];
        let wanted = [
            "vectorized_ele…BinaryFunctor…MulFunctor…",
            "vectorized_ele…BinaryFunctor…DivFunctor…",
            "vectorized_elementwise_kernel<4, tanh_k…",
            "vectorized_elementwise_…<4, FillFunctor…",
            "vectorized_elementwise_…<2, FillFunctor…",
        ];
        assert_eq!(shorten_apart(&names, 40), wanted);
        assert_eq!(
            shorten_apart(&names, 90)[2],
            "vectorized_elementwise_kernel<4, tanh_kernel_cuda::[lambda(float)#1], array<char *, 2>>(…)"
        );
        for width in 8..120 {
            assert_apart(&names, width);
        }
    }

    #[test]
    fn a_name_that_resembles_none_keeps_its_start() {
        let gemm = "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm_64x64>(Params)";
        let names = ["copy", gemm, "a_long_name_with_no_relatives_here", "copy"];
        let wanted = ["copy", "Kernel2<cutlass_80_tensorop_s…", "a_long_name_with_no_relatives…", "copy"];
        assert_eq!(shorten_apart(&names, 30), wanted);
    }

    #[test]
    fn a_namespace_or_a_parameter_is_kept_if_nothing_else_differs() {
        let names =
            ["void a_long_namespace::scale(float *, int)", "void a_long_namespace::scale(double *, int)"];
        assert_eq!(
            shorten_apart(&names, 30),
            ["void a_long_namespace::…float…", "void a_long_namespace:…double…"]
        );
        assert_eq!(shorten_apart(&["forward::inner::scale", "scale"], 12)[1], "scale");
        assert_apart(&["forward::inner::scale".into(), "scale".into()], 12);
    }

    #[test]
    fn a_line_of_python_keeps_its_file_and_its_number() {
        let name = "run_on_input (library/model_hub/adapters/text_model.py:28)";
        assert_eq!(shorten_apart(&[name], 40), ["run_on_input (library…/text_model.py:28)"]);
    }

    #[test]
    fn wide_characters_count_twice() {
        let names = ["训练训练训练训练训练训练 前向", "训练训练训练训练训练训练 反向"];
        assert_eq!(shorten_apart(&names, 14), ["训练训练…前向", "训练训练…反向"]);
    }

    #[test]
    fn names_with_more_differences_than_fit_are_numbered() {
        let name = |bits: u32| (0..12).map(|bit| format!("stage_{}_", bits >> bit & 1)).collect::<String>();
        let names: Vec<String> = (0..1 << 12).map(name).collect();
        assert_apart(&names, 16);
    }

    #[test]
    fn no_width_and_no_text_is_too_odd() {
        let names =
            ["", "…", "a…", "aaaa", "aaaaa", "é::é<é>(é)", "é::é<è>(é)", "<<<<<<", ")))::(", "((((1", "训练"];
        for width in 1..12 {
            assert!(shorten_apart(&names, width).iter().all(|short| width_of(short) <= width), "{width}");
        }
    }
}
