//! Turning real values back into stand-ins, in a stream that may be cut anywhere.

use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use bytes::Bytes;
use memchr::memmem::Finder;

use super::url_encoded;

/// Whether the end of a chunk is held back depends on no more of a value than this. Otherwise a host that echoes
/// would let a client guess the value byte by byte, by watching for the delay.
const COMPARED_PREFIX: usize = 6;
/// So short a match at the end of a chunk is chance, and must not stall a stream that waits for an answer.
const CHANCE_MATCH: usize = 3;
/// Encoded forms of shorter values would match ordinary data.
const SHORTEST_ENCODED: usize = 8;
/// How much of each pattern's end is in the index. Keys of one kind start alike.
const INDEXED_END: usize = 16;

/// One spelling of a real value, and the same spelling of its stand-in.
pub(crate) struct Pattern {
    /// The secret's name.
    name: String,
    real: Finder<'static>,
    stand_in: Vec<u8>,
}

impl Pattern {
    pub(super) fn new(name: &str, real: &[u8], stand_in: &[u8]) -> Arc<Self> {
        let real = Finder::new(real).into_owned();
        Arc::new(Self { name: name.into(), real, stand_in: stand_in.into() })
    }

    /// The spellings that servers echo: as it is, in a URL, in JSON, and in Base64 at each alignment.
    pub(super) fn spellings(name: &str, real: &str, stand_in: &str) -> Vec<Arc<Self>> {
        let mut pairs = vec![(real.to_owned(), stand_in.to_owned())];
        let mut add =
            |encode: &dyn Fn(&str) -> String| pairs.push((encode(real), encode(stand_in)));
        add(&|text| url_encoded(text).to_string());
        add(&|text| url_encoded(text).to_string().replace("%2F", "/"));
        add(&|text| url_encoded(text).map(lower_case_escape).collect());
        add(&json_escaped);
        add(&|text| json_escaped(text).replace('/', "\\/"));
        if real.len() >= SHORTEST_ENCODED {
            for offset in 0..3 {
                add(&|text| base64_core(&BASE64_STANDARD_NO_PAD, text, offset));
                add(&|text| base64_core(&BASE64_URL_SAFE_NO_PAD, text, offset));
            }
        }
        let mut patterns: Vec<Arc<Self>> = Vec::new();
        for (real, stand_in) in pairs {
            if !real.is_empty()
                && patterns.iter().all(|known| known.real.needle() != real.as_bytes())
            {
                patterns.push(Self::new(name, real.as_bytes(), stand_in.as_bytes()));
            }
        }
        patterns
    }

    fn len(&self) -> usize {
        self.real.needle().len()
    }

    /// The first place from `from` on where the rest of `data` may be the start of this pattern.
    fn unfinished_at(&self, data: &[u8], from: usize) -> Option<usize> {
        let needle = self.real.needle();
        let mut from = from.max((data.len() + 1).saturating_sub(needle.len()));
        if !needle.iter().any(u8::is_ascii_control) {
            from += data
                .get(from..)?
                .iter()
                .rposition(u8::is_ascii_control)
                .map_or(0, |control| control + 1);
        }
        memchr::memchr_iter(*needle.first()?, data.get(from..)?).map(|offset| from + offset).find(
            |&start| {
                data.iter()
                    .skip(start)
                    .zip(needle)
                    .take(COMPARED_PREFIX)
                    .all(|(seen, real)| seen == real)
            },
        )
    }
}

/// Some versions of curl write `%2f`.
fn lower_case_escape(part: &str) -> String {
    if part.starts_with('%') { part.to_ascii_lowercase() } else { part.into() }
}

fn json_escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

/// The characters that encode `text` alone when `offset` other bytes come before it.
fn base64_core(engine: &impl Engine, text: &str, offset: usize) -> String {
    let encoded = engine.encode([&vec![0; offset], text.as_bytes()].concat());
    encoded.get((offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6).unwrap_or_default().into()
}

/// Patterns that are searched for together.
#[derive(Default)]
pub(crate) struct Patterns {
    all: Vec<Arc<Pattern>>,
    /// Tells in one pass that text is clean, however many patterns there are.
    index: Option<AhoCorasick>,
    longest: usize,
}

impl Patterns {
    /// For patterns that serve many requests.
    pub(super) fn indexed(all: Vec<Arc<Pattern>>) -> Arc<Self> {
        let ends = all.iter().filter_map(|it| it.real.needle().rchunks(INDEXED_END).next());
        let index = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .match_kind(MatchKind::LeftmostFirst)
            .build(ends)
            .ok();
        Arc::new(Self { index, ..Self::unindexed(all) })
    }

    pub(super) fn unindexed(all: Vec<Arc<Pattern>>) -> Self {
        let longest = all.iter().map(|pattern| pattern.len()).max().unwrap_or_default();
        Self { all, index: None, longest }
    }

    pub(super) fn all(&self) -> &[Arc<Pattern>] {
        &self.all
    }

    /// Those that may be in `data`.
    fn candidates(&self, data: &[u8]) -> &[Arc<Pattern>] {
        if self.index.as_ref().is_none_or(|index| index.is_match(data)) { &self.all } else { &[] }
    }
}

/// Is told the secret's name for each value that is replaced in a request.
pub(crate) type Witness = Box<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Scrubber {
    sets: Vec<Arc<Patterns>>,
    /// Set for requests.
    witness: Option<Witness>,
    /// Whether stand-ins are cut or padded to the length of what they replace.
    fits_stand_ins: bool,
    held: Vec<u8>,
    /// How much of `held` has been passed on already.
    released: usize,
    found: bool,
}

impl Scrubber {
    /// A request's end is held back whatever is in it. The client chooses that text, and could otherwise learn from the
    /// delay how a value starts.
    pub(super) fn for_requests(patterns: Arc<Patterns>, witness: Witness) -> Self {
        Self { sets: vec![patterns], witness: Some(witness), ..Self::default() }
    }

    pub(super) fn add(&mut self, patterns: Arc<Patterns>) {
        self.sets.push(patterns);
    }

    /// For a stream whose length has been promised.
    pub(crate) fn fitting_stand_ins(self) -> Self {
        Self { fits_stand_ins: true, ..self }
    }

    fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.sets.iter().flat_map(|set| &set.all).map(|pattern| &**pattern)
    }

    pub(crate) fn is_for_requests(&self) -> bool {
        self.witness.is_some()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.patterns().next().is_none()
    }

    pub(crate) fn keeps_length(&self) -> bool {
        self.patterns().all(|pattern| pattern.len() == pattern.stand_in.len())
    }

    pub(crate) fn has_found(&self) -> bool {
        self.found
    }

    pub(crate) fn is_holding(&self) -> bool {
        self.held.len() > self.released
    }

    /// Scrubs something complete, such as a header. `None` if it is clean.
    pub(crate) fn whole(&self, data: &[u8]) -> Option<Vec<u8>> {
        let (mut clean, done, _) = self.replace(data, true, 0);
        (done > 0).then(|| {
            clean.extend_from_slice(data.get(done..).unwrap_or_default());
            clean
        })
    }

    /// Scrubs the next chunk, holding back an end that may be the start of a value.
    pub(crate) fn chunk(&mut self, chunk: Bytes) -> Bytes {
        self.advance(chunk, false)
    }

    /// Scrubs the last chunk. The scrubber is then ready for another stream.
    pub(crate) fn last_chunk(&mut self, chunk: Bytes) -> Bytes {
        self.advance(chunk, true)
    }

    /// Whether the held bytes can go at once: they end a request's line, or a value and its stand-in both start so.
    pub(crate) fn holds_nothing_secret(&self) -> bool {
        if self.is_for_requests() {
            return self.held.last().is_some_and(u8::is_ascii_control);
        }
        self.patterns().any(|it| {
            it.stand_in.starts_with(&self.held) && it.real.needle().starts_with(&self.held)
        })
    }

    /// Gives up the held bytes of a stream that has gone quiet, unless a host has sent enough of a value to tell.
    /// Should a value follow after all, its remainder is still replaced.
    pub(crate) fn release(&mut self) -> Option<Bytes> {
        let may_go = self.is_for_requests()
            || self.held.len() <= CHANCE_MATCH
            || self.holds_nothing_secret();
        if !self.is_holding() || !may_go {
            return None;
        }
        let (mut clean, done, _) = self.replace(&self.held, true, self.released);
        clean.extend_from_slice(self.held.get(done.max(self.released)..).unwrap_or_default());
        self.found |= done > 0;
        self.held.drain(..done);
        self.released = self.held.len();
        Some(clean.into())
    }

    fn advance(&mut self, chunk: Bytes, last: bool) -> Bytes {
        let data = if self.held.is_empty() {
            chunk
        } else {
            [self.held.as_slice(), &chunk].concat().into()
        };
        let (mut clean, done, hold) = self.replace(&data, last, self.released);
        let rest = data.slice(done.max(self.released).min(hold)..hold);
        self.released = self.released.saturating_sub(hold);
        self.held = data.slice(hold..).to_vec();
        if done == 0 {
            return rest;
        }
        self.found = true;
        clean.extend_from_slice(&rest);
        clean.into()
    }

    /// Where the end of `data` that must wait for more starts, at `from` or later.
    fn hold_from(&self, data: &[u8], from: usize) -> usize {
        if self.is_for_requests() {
            let longest = self.sets.iter().map(|set| set.longest).max().unwrap_or_default();
            return data.len().saturating_sub(longest.saturating_sub(1)).max(from);
        }
        self.patterns().filter_map(|it| it.unfinished_at(data, from)).min().unwrap_or(data.len())
    }

    /// Returns the scrubbed text up to the end of the last match, that end, and where holding back starts.
    /// The first `skipped` bytes of `data` give no output.
    fn replace(&self, data: &[u8], last: bool, skipped: usize) -> (Vec<u8>, usize, usize) {
        let hold_from = |from| if last { data.len() } else { self.hold_from(data, from) };
        let find =
            |pattern: &Pattern, from: usize| Some(from + pattern.real.find(data.get(from..)?)?);

        let mut next: Vec<(usize, &Pattern)> = self
            .sets
            .iter()
            .flat_map(|set| set.candidates(data))
            .filter_map(|pattern| Some((find(pattern, 0)?, &**pattern)))
            .collect();
        let mut clean = Vec::new();
        let mut done = 0;
        let mut hold = hold_from(0);
        while let Some(&(start, pattern)) =
            next.iter().min_by_key(|(start, it)| (*start, usize::MAX - it.len()))
        {
            let rest = data.get(start..).unwrap_or_default();
            let may_grow =
                |it: &Pattern| it.len() > rest.len() && it.real.needle().starts_with(rest);
            if start > hold || start == hold && self.patterns().any(may_grow) {
                break;
            }
            clean.extend_from_slice(data.get(done.max(skipped)..start).unwrap_or_default());
            let length = if self.fits_stand_ins { pattern.len() } else { pattern.stand_in.len() };
            let stand_in = pattern.stand_in.iter().chain(std::iter::repeat(&b'0')).take(length);
            clean.extend(stand_in.skip(skipped.saturating_sub(start)));
            if let Some(witness) = &self.witness {
                witness(&pattern.name);
            }
            done = start + pattern.len();
            if done > hold {
                hold = hold_from(done);
            }
            next.retain_mut(|(start, pattern)| {
                *start >= done || find(pattern, done).map(|at| *start = at).is_some()
            });
        }
        (clean, done, hold)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const REAL: &str = "sk-real/va+lue\"0123";
    const STAND_IN: &str = "sk-pinfold-stand-in-0000000";

    fn scrubber(real: &str, stand_in: &str) -> Scrubber {
        let mut scrubber = Scrubber::default();
        scrubber.add(Patterns::indexed(Pattern::spellings("KEY", real, stand_in)));
        scrubber
    }

    fn for_requests(real: &str, stand_in: &str) -> Scrubber {
        let patterns = Patterns::indexed(Pattern::spellings("KEY", real, stand_in));
        Scrubber::for_requests(patterns, Box::new(|_| {}))
    }

    fn chunk(scrubber: &mut Scrubber, text: &'static str) -> Bytes {
        scrubber.chunk(Bytes::from_static(text.as_bytes()))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn where_a_stream_is_cut_makes_no_difference(real in "[ab]{1,7}", pieces in prop::collection::vec("[ab\n]{0,9}", 0..12)) {
            let mut scrubber = scrubber(&real, "<X>");
            let mut output: Vec<u8> = pieces.iter().flat_map(|piece| scrubber.chunk(piece.clone().into())).collect();
            output.extend(scrubber.last_chunk(Bytes::new()));
            prop_assert_eq!(String::from_utf8(output).unwrap(), pieces.concat().replace(&real, "<X>"));
        }

        #[test]
        fn a_request_that_pauses_anywhere_keeps_its_length_and_loses_its_values(real in "[ab]{1,7}", pieces in prop::collection::vec(("[ab\n]{0,9}", any::<bool>()), 0..12)) {
            let mut scrubber = for_requests(&real, "<X>").fitting_stand_ins();
            let mut output = Vec::new();
            for (piece, pauses) in &pieces {
                output.extend(scrubber.chunk(piece.clone().into()));
                if *pauses {
                    output.extend(scrubber.release().unwrap_or_default());
                }
            }
            output.extend(scrubber.last_chunk(Bytes::new()));
            prop_assert_eq!(output.len(), pieces.iter().map(|(piece, _)| piece.len()).sum::<usize>());
            prop_assert!(!String::from_utf8(output).unwrap().contains(&real));
        }
    }

    #[test]
    fn encoded_spellings_are_found() {
        let scrubber = scrubber(REAL, STAND_IN);
        for spelling in [
            REAL,
            "sk-real%2Fva%2Blue%220123",
            "sk-real%2fva%2blue%220123",
            r#"sk-real/va+lue\"0123"#,
            r#"sk-real\/va+lue\"0123"#,
        ] {
            assert_eq!(
                scrubber.whole(format!("<{spelling}>").as_bytes()).unwrap(),
                format!("<{STAND_IN}>").as_bytes()
            );
        }
        for user in ["a:", "ab:", "abc:"] {
            assert!(
                scrubber
                    .whole(BASE64_STANDARD.encode(format!("{user}{REAL}!")).as_bytes())
                    .is_some()
            );
        }
        assert_eq!(scrubber.whole(b"sk-real, but not all of it"), None);
    }

    #[test]
    fn a_finished_line_is_never_held() {
        assert_eq!(chunk(&mut scrubber(REAL, STAND_IN), "data: sk-real\n\n"), "data: sk-real\n\n");
    }

    #[test]
    fn holding_back_does_not_tell_a_right_guess_from_a_wrong_one() {
        assert_eq!(chunk(&mut scrubber(REAL, STAND_IN), "> sk-real/v"), "> ");
        assert_eq!(chunk(&mut scrubber(REAL, STAND_IN), "> sk-real/x"), "> ");
    }

    #[test]
    fn a_request_is_held_back_alike_for_any_guess() {
        assert_eq!(chunk(&mut for_requests(REAL, STAND_IN), "> sk-r"), "");
        assert_eq!(chunk(&mut for_requests(REAL, STAND_IN), "> xxxx"), "");
    }

    #[test]
    fn what_a_value_shares_with_its_stand_in_need_not_wait() {
        let mut scrubber = scrubber("sk-ant-real", "sk-ant-pinfold");
        assert_eq!(chunk(&mut scrubber, "> sk-ant"), "> ");
        assert!(scrubber.holds_nothing_secret());
        assert_eq!(scrubber.release().unwrap(), "sk-ant");
        assert_eq!(chunk(&mut scrubber, "-real\n"), "-pinfold\n");
    }

    #[test]
    fn a_quiet_stream_gives_up_only_a_chance_match() {
        let mut scrubber = scrubber(REAL, STAND_IN);
        assert_eq!(chunk(&mut scrubber, "> sk"), "> ");
        assert_eq!(scrubber.release().unwrap(), "sk");
        assert_eq!(chunk(&mut scrubber, "-real"), "");
        assert_eq!(scrubber.release(), None);
        assert_eq!(chunk(&mut scrubber, "/va+lue\"0123 as"), "-pinfold-stand-in-0000000 a");
        assert_eq!(scrubber.release().unwrap(), "s");
        assert_eq!(chunk(&mut scrubber, " ever\n"), " ever\n");
    }
}
